// Reads the JSON of AMD's rocprofv3, which has tables of records and not Chrome's events.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_ROCPROF_READER_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_ROCPROF_READER_H_

#include <string_view>

#include "keyway/profiler_plugin/trace_reader/file_reader.h"
#include "keyway/profiler_plugin/trace_reader/json_stream.h"

namespace keyway::profiler::internal {

// The one top-level key of such a file.
inline constexpr std::string_view kRocprofKey = "rocprofiler-sdk-tool";

// Reads that key's value, a record at a time: kernels, copies, API calls and ROCTx ranges.
void ReadRocprof(JsonStream& stream, FileReader& reader);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_ROCPROF_READER_H_
