#include "keyway/profiler_plugin/trace_reader/json_values.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "simdjson.h"

namespace keyway::profiler::internal {
namespace {

using simdjson::dom::element;

// These limits let a time, a duration and the file's base time be added as nanoseconds without
// overflow. As a Unix time, 3e15 microseconds is in 2065.
constexpr double kMaxMicroseconds = 3e15;
constexpr double kLeastMicroseconds = -1e14;

std::optional<double> NumberOf(element value) {
  double number = 0;
  if (value.get(number) == simdjson::SUCCESS || absl::SimpleAtod(TextOf(value), &number)) {
    return number;
  }
  return std::nullopt;
}

}  // namespace

element Null() {
  static simdjson::dom::parser* const kParser = new simdjson::dom::parser;
  static const element kNull = kParser->parse(std::string("null")).value_unsafe();
  return kNull;
}

std::optional<std::int64_t> ConvertToTime(element value, ExactTime exact_text) {
  const std::optional<double> us = NumberOf(value);
  if (!us || !(*us > kLeastMicroseconds && *us < kMaxMicroseconds)) return std::nullopt;
  auto whole = static_cast<std::int64_t>(*us);
  double fraction = *us - static_cast<double>(whole);
  // The double has lost precision, so parse the whole part and the fraction from the text.
  if (*us > kExactMicroseconds && !value.is_int64()) {
    const std::string_view text = value.is_string() ? TextOf(value) : exact_text();
    const std::size_t point = text.find('.');
    std::int64_t digits = 0;
    if (point != std::string_view::npos && text.find_first_of("eE") == std::string_view::npos &&
        absl::SimpleAtoi(text.substr(0, point), &digits) && std::abs(digits - whole) <= 1 &&
        absl::SimpleAtod(text.substr(point), &fraction)) {
      whole = digits;
    }
  }
  return (whole * 1000) +
         static_cast<std::int64_t>((fraction * 1000) + (fraction < 0 ? -0.5 : 0.5));
}

ArgumentTable::Value ArgumentOf(element value, TextTable& strings) {
  if (value.is_int64()) return value.get_int64().value_unsafe();
  if (value.is_uint64()) return value.get_uint64().value_unsafe();
  if (value.is_string()) return strings.Add(TextOf(value));
  return NumberOf(value).value_or(std::numeric_limits<double>::quiet_NaN());
}

// The parser limits how deep this recurses.
AttributeValue ValueOf(element value) {
  if (value.is_bool()) return {value.get_bool().value_unsafe()};
  if (value.is_int64()) return {value.get_int64().value_unsafe()};
  if (value.is_uint64()) return {value.get_uint64().value_unsafe()};
  if (value.is_number()) return {value.get_double().value_unsafe()};
  if (value.is_string()) return {std::string(TextOf(value))};
  if (value.is_object()) return {AttributesOf(value.get_object().value_unsafe())};
  simdjson::dom::array array;
  if (value.get(array) != simdjson::SUCCESS) return {};
  AttributeValue::List list;
  for (const element each : array) list.push_back(ValueOf(each));
  return {std::move(list)};
}

Attributes AttributesOf(simdjson::dom::object object) {
  Attributes attributes;
  for (const auto [key, value] : object) attributes.push_back({std::string(key), ValueOf(value)});
  return attributes;
}

std::optional<std::int64_t> ConvertToInteger(element value) {
  std::int64_t integer = 0;
  if (value.get(integer) == simdjson::SUCCESS || absl::SimpleAtoi(TextOf(value), &integer)) {
    return integer;
  }
  if (value.is_uint64()) return static_cast<std::int64_t>(value.get_uint64().value_unsafe());
  const std::optional<double> number = value.is_number() ? NumberOf(value) : std::nullopt;
  if (number && std::abs(*number) < 9e18) return static_cast<std::int64_t>(*number);
  return std::nullopt;
}

}  // namespace keyway::profiler::internal
