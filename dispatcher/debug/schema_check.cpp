#include "keyway/dispatcher/debug/schema_check.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/core/diagnosis.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/types/signature.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/support/concat.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

using support::Printable;

bool IsInteger(const KeptType& type) {
  return type.number == NumberKind::kSigned || type.number == NumberKind::kUnsigned;
}

// Whether the schema type `plain`, which has no annotations, could stand for the C++ type `type`.
bool CanMean(std::string_view plain, const KeptType& type) {
  const auto element_can_mean = [&](const KeptType& element) { return CanMean(plain, element); };
  if (type.kind == TypeKind::kVariant || type.kind == TypeKind::kReference) {
    return std::any_of(type.elements.begin(), type.elements.end(), element_can_mean);
  }
  const bool is_primitive = plain == "int" || plain == "float" || plain == "bool" || plain == "str";
  if (type.kind == TypeKind::kDeclared) {
    // A framework's class could stand for almost anything, even an optional or a list. Only two
    // cases are surely wrong: a class T for "T[]" or "T?", and a class that carries keys for a
    // primitive type.
    return plain != support::Concat(type.name, "[]") && plain != support::Concat(type.name, "?") &&
           !(is_primitive && type.carries_keys);
  }
  const bool is_pointer = absl::EndsWith(type.name, "*");
  const bool is_optional = absl::ConsumeSuffix(&plain, "?");
  if (type.kind == TypeKind::kNullable) {
    // Unlike an optional, a pointer may stand for a schema type that has no '?'.
    return (is_optional || !absl::StrContains(type.name, "optional<")) &&
           element_can_mean(type.elements[0]);
  }
  if (is_pointer && type.kind == TypeKind::kScalar) return true;
  if (is_optional && !is_pointer) return false;
  if (absl::ConsumeSuffix(&plain, "[]")) {
    return type.kind >= TypeKind::kRange &&
           std::all_of(type.elements.begin(), type.elements.end(), element_can_mean);
  }
  if (plain == "int" || plain == "SymInt") return IsInteger(type);
  if (plain == "float") return type.number == NumberKind::kFloat;
  if (plain == "bool") return type.number == NumberKind::kBool;
  if (plain == "str")
    return type.kind == TypeKind::kString || IsInteger(type);  // It may name an enum.
  return plain != "Tensor" || (type.number == NumberKind::kNone && type.kind != TypeKind::kString &&
                               !(type.kind >= TypeKind::kRange && type.carries_keys));
}

// Whether `value` could be the default of an argument whose schema type is `plain`. A name, such as
// that of an enumerator, is a string here, and suits any type.
bool CanBeDefaultOf(std::string_view plain, const LooseValue& value) {
  using Kind = LooseValue::Kind;
  const bool is_optional = absl::ConsumeSuffix(&plain, "?");
  if (value.kind == Kind::kString || (value.kind == Kind::kNone && is_optional)) return true;
  if (absl::ConsumeSuffix(&plain, "[]")) {
    return (value.kind == Kind::kList || value.kind == Kind::kTuple) &&
           std::all_of(value.elements.begin(), value.elements.end(),
                       [plain](const LooseValue& each) { return CanBeDefaultOf(plain, each); });
  }
  if (plain == "int" || plain == "SymInt") return value.kind == Kind::kInt;
  if (plain == "float") return value.kind == Kind::kInt || value.kind == Kind::kFloat;
  if (plain == "bool") return value.kind == Kind::kBool;
  return plain != "str" && plain != "Tensor";
}

bool HasFittingDefault(const Schema::Argument& argument) {
  try {
    const std::optional<LooseValue> value = argument.Default();
    return !value || CanBeDefaultOf(argument.PlainType(), *value);
  } catch (const Error&) {
    return false;
  }
}

bool CanMeanAll(const std::vector<Schema::Argument>& returns, const KeptType& type) {
  if (returns.empty() || type.is_void()) return returns.empty() && type.is_void();
  if (returns.size() == 1) return CanMean(returns[0].PlainType(), type);
  if (type.kind == TypeKind::kDeclared) return returns[0].PlainType() != type.name;
  if (type.kind == TypeKind::kRange) return true;
  return type.kind == TypeKind::kTuple &&
         std::equal(returns.begin(), returns.end(), type.elements.begin(), type.elements.end(),
                    [](const auto& one, const KeptType& element) {
                      return CanMean(one.PlainType(), element);
                    });
}

}  // namespace

void CheckSchema(const Entry& entry, std::vector<std::string>& problems) {
  const Schema& schema = entry.schema.Parsed(entry.full_name);
  if (!schema.has_signature) return;
  const auto report = [&](const auto&... parts) {
    problems.push_back(
        support::Concat(Printable(entry.full_name), " contradicts its schema: ", parts..., "."));
  };
  for (std::size_t i = 0; i < schema.arguments.size(); ++i) {
    const Schema::Argument& argument = schema.arguments[i];
    const KeptParameter& parameter = entry.signature->parameters[i];
    if (!CanMean(argument.PlainType(), parameter.type)) {
      report(ShowArgument(entry, i), " is ", Show(parameter), ", not ", Printable(argument.type));
    } else if (!HasFittingDefault(argument)) {
      report(ShowArgument(entry, i), " is ", Printable(argument.type), ", but its default is ",
             Printable(argument.default_value));
    } else if (parameter.is_written() && !parameter.is_address() && !argument.IsWritten()) {
      report(ShowArgument(entry, i), " is ", Show(parameter),
             ", but has no write mark such as (a!)");
    }
  }
  if (!schema.variadic_returns && !CanMeanAll(schema.returns, entry.signature->result.type)) {
    const std::string text = schema.ToString();
    report("it returns ", Show(entry.signature->result), ", not ",
           Printable(text.substr(text.rfind(") -> ") + 5)));
  }
}

}  // namespace keyway::internal
