#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_PERFETTO_SOURCE_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_PERFETTO_SOURCE_H_

#include <memory>

#include "keyway/profiler_plugin/trace_reader/byte_source.h"

namespace keyway::profiler::internal {

// Converts a Perfetto trace that keyway wrote to JSON text as it is read, so that one reader can
// interpret both formats. `file` must be positioned just past the signature, and must outlive the
// result.
std::unique_ptr<ByteSource> PerfettoAsJson(FileSource& file);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_PERFETTO_SOURCE_H_
