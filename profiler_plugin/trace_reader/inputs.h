// Converts the "Input Dims" and related arguments of Kineto's operators to keyway's encoding.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_INPUTS_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_INPUTS_H_

#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/result.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

// Encodes the inputs that an operator's `args` describe, adds the encoding to `table`, and returns
// its id. `dimensions` is the value of the "Input Dims" argument.
Id ReadInputs(simdjson::dom::object args, simdjson::dom::element dimensions, TextTable& table);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_INPUTS_H_
