// Helpers for writing JSON. They accept any bytes, and produce strict JSON in every locale.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_JSON_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_JSON_H_

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {

using support::JsonString;

// An array of string literals.
template <class Range>
std::string JsonStrings(const Range& texts) {
  std::string array = "[";
  for (const auto& text : texts) {
    absl::StrAppend(&array, array.size() > 1 ? ", " : "", JsonString(text));
  }
  return array + "]";
}

// Formats a value as JSON. A number that is not finite becomes null.
std::string JsonOf(const AttributeValue& value);

// The members of an object, without its braces.
std::string JsonMembersOf(const Attributes& attributes);

// Appends members to an object, with a comma first unless `out` is empty or ends in '{'.
class JsonMembers {
 public:
  explicit JsonMembers(std::string& out) : out_(out) {}

  // `value` must be JSON text or an integer. `key` must not need escaping.
  JsonMembers& Add(std::string_view key, const absl::AlphaNum& value) {
    absl::StrAppend(&out_, Comma(), "\"", key, "\": ", value);
    return *this;
  }
  JsonMembers& AddString(std::string_view key, std::string_view text) {
    return Add(key, JsonString(text));
  }
  // Like Add, but escapes the key. `value` must be JSON text.
  JsonMembers& AddWithEscapedKey(std::string_view key, std::string_view value) {
    return Splice(absl::StrCat(JsonString(key), ": ", value));
  }
  // Appends members that another JsonMembers has written.
  JsonMembers& Splice(std::string_view members) {
    if (!members.empty()) out_.append(Comma()).append(members);
    return *this;
  }

 private:
  std::string_view Comma() const { return out_.empty() || out_.back() == '{' ? "" : ", "; }

  std::string& out_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_JSON_H_
