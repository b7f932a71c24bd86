// The writers of the two trace formats, which docs/trace-format.md describes.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_WRITERS_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_WRITERS_H_

#include <cstddef>

#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/timeline/trace_layout.h"
#include "keyway/profiler_plugin/output/timeline/trace_preamble.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

// How many bytes a writer buffers before it writes them to the file.
inline constexpr std::size_t kFlushBytes = std::size_t{1} << 18;

// Writes the format that the file's name asks for. The caller commits the file.
void WriteTrace(const Profile& profile, const TraceOptions& options, OutputFile& file);

void WriteJsonTrace(const ProfileData& data, const TraceLayout& layout,
                    const TracePreamble& preamble, OutputFile& file);
void WritePerfettoTrace(const ProfileData& data, const TraceLayout& layout,
                        const TracePreamble& preamble, OutputFile& file);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_WRITERS_H_
