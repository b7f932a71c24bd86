#include "keyway/dispatcher/generator/cpp_types.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/support/text.h"

namespace keyway::generator {
namespace {

using Kind = LooseValue::Kind;

// The parts of a type such as "(int, (Tensor, int))". Empty if it is no tuple.
std::vector<std::string_view> PartsOfTuple(std::string_view plain) {
  std::vector<std::string_view> parts;
  if (!absl::ConsumePrefix(&plain, "(") || !absl::ConsumeSuffix(&plain, ")")) return parts;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t at = 0; at <= plain.size(); ++at) {
    if (at == plain.size() || (plain[at] == ',' && depth == 0)) {
      parts.push_back(absl::StripPrefix(plain.substr(start, at - start), " "));
      start = at + 1;
    } else {
      depth += static_cast<int>(plain[at] == '(') - static_cast<int>(plain[at] == ')');
    }
  }
  return parts;
}

std::string Literal(const LooseValue& value) {
  if (value.kind == Kind::kBool) return value.integer != 0 ? "true" : "false";
  if (value.kind == Kind::kInt)
    return value.integer == INT64_MIN ? "INT64_MIN" : absl::StrCat(value.integer);
  if (value.kind == Kind::kString) return absl::StrCat("\"", absl::CEscape(value.text), "\"");
  if (std::isnan(value.real)) return "__builtin_nan(\"\")";
  if (std::isinf(value.real)) return value.real < 0 ? "-__builtin_inf()" : "__builtin_inf()";
  std::array<char, 32> digits{};
  const std::string text(digits.data(),
                         std::to_chars(digits.begin(), digits.end(), value.real).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

}  // namespace

bool IsBuiltInNumber(std::string_view type) {
  return type == "std::int64_t" || type == "double" || type == "bool";
}

bool CppTypes::IsSpan(std::string_view plain, bool is_argument) const {
  return is_argument && !span.empty() && absl::EndsWith(plain, "[]") && types.count(plain) == 0;
}

std::string CppTypes::Type(std::string_view plain, bool is_argument) const {
  if (const auto mapped = types.find(plain); mapped != types.end()) return mapped->second;
  const bool is_span = IsSpan(plain, is_argument);
  if (absl::ConsumeSuffix(&plain, "?"))
    return absl::StrCat("std::optional<", Type(plain, is_argument), ">");
  if (absl::ConsumeSuffix(&plain, "[]"))
    return absl::StrCat(is_span ? span + "<const " : "std::vector<", Type(plain, false), ">");
  std::vector<std::string> parts;
  for (const std::string_view part : PartsOfTuple(plain)) parts.push_back(Type(part, false));
  if (!parts.empty()) return absl::StrCat("std::tuple<", absl::StrJoin(parts, ", "), ">");
  const std::string name = support::Printable(plain);
  throw Error(absl::StrCat("no C++ type is mapped to '", name, "'. Add --type=", name, "=TYPE."));
}

std::string CppTypes::MarkedType(const Schema::Argument& argument, bool is_argument) const {
  const std::string plain = argument.PlainType();
  if (!argument.IsWritten()) return Type(plain, is_argument);
  if (const auto mapped = types.find(plain + "!"); mapped != types.end()) return mapped->second;
  // A kernel writes through a span's elements, and not to the span.
  return Type(plain, is_argument) + (IsSpan(absl::StripSuffix(plain, "?"), is_argument) ? "" : "&");
}

std::string CppTypes::Parameter(const Schema::Argument& argument) const {
  std::string type = MarkedType(argument, /*is_argument=*/true);
  if (IsBuiltInNumber(type) || absl::EndsWith(type, "&")) return type;
  const bool is_large = type == "std::string" || absl::StartsWith(type, "std::vector<");
  return is_large ? "const " + type + "&" : "keyway::In<" + type + ">";
}

std::string CppTypes::Result(const Schema& schema) const {
  std::vector<std::string> parts;
  parts.reserve(schema.returns.size());
  for (const Schema::Argument& each : schema.returns) parts.push_back(MarkedType(each, false));
  if (schema.variadic_returns) parts.push_back(Type("...", false));
  if (parts.size() < 2) return parts.empty() ? "void" : parts[0];
  return absl::StrCat("std::tuple<", absl::StrJoin(parts, ", "), ">");
}

std::string CppTypes::Default(const Schema::Argument& argument) const {
  const bool is_quoted = argument.default_value.find_first_of("\"'") != std::string::npos;
  return Value(argument.PlainType(), argument.Default().value_or(LooseValue()), true, is_quoted);
}

std::string CppTypes::Value(std::string_view plain, const LooseValue& value, bool is_argument,
                            bool is_quoted) const {
  const std::string type = Type(plain, is_argument);
  if (value.kind == Kind::kString && !is_quoted) {
    if (const auto mapped = values.find(value.text); mapped != values.end()) return mapped->second;
    const std::string name = support::Printable(value.text);
    throw Error(absl::StrCat("the default '", name, "' has no C++ value. Add --value=", name,
                             "=EXPRESSION."));
  }
  if (const auto mapped = values.find(absl::StrCat(plain, ".", value.integer));
      value.kind == Kind::kInt && mapped != values.end())
    return mapped->second;
  const bool is_span = IsSpan(plain, is_argument);
  if (absl::ConsumeSuffix(&plain, "?"))
    return value.kind == Kind::kNone ? "{}" : Value(plain, value, is_argument, is_quoted);
  const bool is_list = absl::ConsumeSuffix(&plain, "[]");
  const std::vector<std::string_view> part_types =
      is_list ? std::vector(value.elements.size(), plain) : PartsOfTuple(plain);
  const bool has_parts = value.kind == Kind::kList || value.kind == Kind::kTuple;
  const bool is_wrong_scalar = (IsBuiltInNumber(type) && value.kind == Kind::kString) ||
                               (type == "std::int64_t" && value.kind != Kind::kInt);
  if (value.kind == Kind::kNone || has_parts != (is_list || !part_types.empty()) ||
      part_types.size() != value.elements.size() || is_wrong_scalar)
    throw Error(absl::StrCat("a default does not fit the type ", support::Printable(plain),
                             is_list ? "[]." : "."));
  if (has_parts) {
    std::vector<std::string> parts;
    parts.reserve(part_types.size());
    for (std::size_t i = 0; i < part_types.size(); ++i)
      parts.push_back(Value(part_types[i], value.elements[i], false, is_quoted));
    // A span refers to a temporary array, which lasts until the call has returned.
    const std::string holder =
        is_span && !parts.empty()
            ? absl::StrCat("std::array<", Type(plain, false), ", ", parts.size(), ">")
            : type;
    return absl::StrCat(holder, "{", absl::StrJoin(parts, ", "), "}");
  }
  if (IsBuiltInNumber(type) || type == "std::string") return Literal(value);
  // A class may have a constructor for each kind of number, so an integer has its exact type.
  return absl::StrCat(
      "static_cast<", type, ">(",
      value.kind == Kind::kInt ? "std::int64_t{" + Literal(value) + "}" : Literal(value), ")");
}

}  // namespace keyway::generator
