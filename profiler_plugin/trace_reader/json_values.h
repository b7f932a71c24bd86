// Converts parsed JSON values to numbers, times and attributes. The conversions are lenient, since
// producers of traces differ: some write numbers as strings, for example.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_VALUES_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_VALUES_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/model/argument_table.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

// A JSON null, to stand for a member that is absent. A default-constructed element will not do,
// because asking for its type is not allowed.
simdjson::dom::element Null();

// The value's text if it is a string, and otherwise empty.
inline std::string_view TextOf(simdjson::dom::element value) {
  return value.is_string() ? value.get_string().value_unsafe() : std::string_view();
}

// Takes any JSON number, or a string that holds an integer.
std::optional<std::int64_t> ConvertToInteger(simdjson::dom::element value);

// The same, with the usual case inline.
[[gnu::always_inline]] inline std::optional<std::int64_t> IntegerOf(simdjson::dom::element value) {
  if (value.type() != simdjson::dom::element_type::INT64) return ConvertToInteger(value);
  return value.get_int64().value_unsafe();
}

// Returns a timestamp's original text. It is called only for a value too large for a double to keep
// its nanoseconds.
using ExactTime = absl::FunctionRef<std::string_view()>;

// The largest time in microseconds that a double holds with nanosecond precision.
inline constexpr double kExactMicroseconds = 0x1p43;

// Converts microseconds to nanoseconds. Takes any JSON number, or a string that holds one. Returns
// nullopt for anything else, and for a time that is out of range.
std::optional<std::int64_t> ConvertToTime(simdjson::dom::element value, ExactTime exact_text);

// The same, with the usual case inline.
[[gnu::always_inline]] inline std::optional<std::int64_t> TimeOf(simdjson::dom::element value,
                                                                 ExactTime exact_text) {
  double us = 0;
  if (value.get(us) != simdjson::SUCCESS || us < 0 || us > kExactMicroseconds)
    return ConvertToTime(value, exact_text);
  const auto whole = static_cast<std::int64_t>(us);
  const double rest_ns = (us - static_cast<double>(whole)) * 1000;
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is not negative, and llround is a slow call.
  return (whole * 1000) + static_cast<std::int64_t>(rest_ns + 0.5);
}

// A scope's argument. A trace stores a number that is not finite as null.
ArgumentTable::Value ArgumentOf(simdjson::dom::element value, TextTable& strings);

AttributeValue ValueOf(simdjson::dom::element value);
Attributes AttributesOf(simdjson::dom::object object);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_VALUES_H_
