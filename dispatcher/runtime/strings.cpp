#include "keyway/dispatcher/runtime/strings.h"

#include <string>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/container/node_hash_set.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/locks.h"
#include "keyway/dispatcher/source_location.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/support/text.h"

namespace keyway::internal {

const char* Intern(std::string_view text) {
  const auto lock = Lock(Mutex::kStrings);
  static absl::NoDestructor<absl::node_hash_set<std::string>> strings;
  const auto found = strings->find(text);
  return (found != strings->end() ? found : strings->emplace(text).first)->c_str();
}

SourceLocation Intern(SourceLocation where) {
  return {Intern(StringRef(where.file).data()), where.line};
}

std::string Show(Key key) { return support::Printable(key.name()); }

std::string Show(KeySet keys) {
  std::string names;
  for (const Key key : keys) absl::StrAppend(&names, names.empty() ? "" : ", ", Show(key));
  return absl::StrCat("{", names, "}");
}

std::string Show(SourceLocation where) {
  return absl::StrCat(support::Printable(StringRef(where.file).data()), ":", where.line);
}

}  // namespace keyway::internal
