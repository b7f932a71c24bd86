#include "keyway/dispatcher/keys/strings.h"

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "keyway/dispatcher/base/locks.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/source_location.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/support/concat.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/mutex.h"
#include "keyway/support/text.h"

namespace keyway::internal {

const char* Intern(std::string_view text) {
  const support::MutexLock lock(StringsMutex());
  static absl::NoDestructor<support::HashSet<std::string>> strings;
  return strings->insert(std::string(text)).first->c_str();
}

SourceLocation Intern(SourceLocation where) {
  return {Intern(StringRef(where.file).data()), where.line};
}

std::string Show(Key key) { return support::Printable(key.name()); }

std::string Show(KeySet keys) {
  std::string names;
  for (const Key key : keys) names += support::Concat(names.empty() ? "" : ", ", Show(key));
  return support::Concat("{", names, "}");
}

std::string Show(SourceLocation where) {
  std::string_view file = StringRef(where.file).data();
  // An object that std::optional or std::make_unique constructs gets a line of the standard library
  // as its location, which would only mislead.
  if (absl::StrContains(file, "/c++/") &&
      (absl::StrContains(file, "/bits/") || absl::StrContains(file, "/c++/v1/")))
    return "an unknown line (make the guard directly, with a condition if need be)";
  // Bazel shows a header under "bazel-out/.../_virtual_includes/<target>/" and its include path.
  constexpr std::string_view kVirtual = "/_virtual_includes/";
  if (const std::size_t found = file.find(kVirtual); found != std::string_view::npos) {
    file.remove_prefix(file.find('/', found + kVirtual.size()) + 1);
  }
  return support::Concat(support::Printable(file), ":", where.line);
}

}  // namespace keyway::internal
