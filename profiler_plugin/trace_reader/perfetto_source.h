#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_PERFETTO_SOURCE_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_PERFETTO_SOURCE_H_

#include <memory>

#include "keyway/profiler_plugin/trace_reader/byte_source.h"

namespace keyway::profiler::internal {

// Gives one of keyway's Perfetto traces as JSON text, so that one reader gives both formats their
// meaning. `file` must be just past the signature, and outlive the result.
std::unique_ptr<ByteSource> PerfettoAsJson(FileSource& file);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_PERFETTO_SOURCE_H_
