#include "keyway/profiler_plugin/output/json.h"

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

struct ToJson {
  std::string operator()(std::monostate /*nothing*/) const { return "null"; }
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(std::int64_t value) const { return absl::StrCat(value); }
  std::string operator()(std::uint64_t value) const { return absl::StrCat(value); }
  std::string operator()(double value) const {
    return std::isfinite(value) ? support::FormatDouble(value) : "null";
  }
  std::string operator()(const std::string& text) const { return JsonString(text); }
  std::string operator()(const AttributeValue::List& list) const {
    const auto element = [this](std::string* out, const AttributeValue& value) {
      *out += std::visit(*this, value.held);
    };
    return absl::StrCat("[", absl::StrJoin(list, ", ", element), "]");
  }
  std::string operator()(const Attributes& attributes) const {
    return absl::StrCat("{", JsonMembersOf(attributes), "}");
  }
};

}  // namespace

std::string JsonOf(const AttributeValue& value) { return std::visit(ToJson(), value.held); }

std::string JsonMembersOf(const Attributes& attributes) {
  std::string members;
  for (const auto& [key, value] : attributes) {
    JsonMembers(members).AddWithEscapedKey(key, std::visit(ToJson(), value.held));
  }
  return members;
}

}  // namespace keyway::profiler::internal
