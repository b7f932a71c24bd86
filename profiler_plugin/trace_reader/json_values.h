// Reads parsed JSON values as producers really write them.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_VALUES_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_VALUES_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

// For a member that is absent, since a default element may not be asked for its type.
simdjson::dom::element Null();

// Empty unless it is a string.
std::string_view TextOf(simdjson::dom::element value);

// Each takes a JSON number, or a string that holds one.
std::optional<double> NumberOf(simdjson::dom::element value);
std::optional<std::int64_t> IntegerOf(simdjson::dom::element value);

// Gives the text of a number, for when a double cannot hold its nanoseconds.
using ExactTime = absl::FunctionRef<std::string_view()>;

// Microseconds as nanoseconds.
std::optional<std::int64_t> TimeOf(simdjson::dom::element value, ExactTime exact_text);

AttributeValue ValueOf(simdjson::dom::element value);
Attributes AttributesOf(simdjson::dom::object object);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_VALUES_H_
