#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_INPUTS_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_INPUTS_H_

#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/result.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

// Encodes what an operator's `args` say of its inputs, and returns the id of that in `table`.
// `dimensions` is the one of them that has the shapes.
Id ReadInputs(simdjson::dom::object args, simdjson::dom::element dimensions, TextTable& table);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_INPUTS_H_
