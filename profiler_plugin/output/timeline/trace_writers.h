// The writers of the two trace formats, which docs/trace-format.md describes.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_WRITERS_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_WRITERS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/timeline/trace_args.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

// How many bytes a writer buffers before it writes them to the file.
inline constexpr std::size_t kFlushBytes = std::size_t{1} << 18;

// Writes the format that the file's name asks for. The caller commits the file.
void WriteTrace(const Profile& profile, const TraceOptions& options, OutputFile& file);
void WriteTraceAs(bool is_perfetto, const Profile& profile, const TraceOptions& options,
                  OutputFile& file);

// Writes JSON, for a whole profile at once or for one piece from StreamDecoder after another.
class JsonTrace {
 public:
  // No event may begin before `first_ns`, if that is given. It must be, for pieces.
  JsonTrace(const TraceOptions& options, OutputFile& file,
            std::optional<std::int64_t> first_ns = {})
      : options_(options), file_(file), first_ns_(first_ns) {}

  // An unfinished event is written only with `is_last`. The first call's data gives the top-level
  // keys.
  void Write(const ProfileData& data, bool is_last = true);
  void Close() { file_.Write("\n]}\n"); }

 private:
  friend class JsonWriter;

  const TraceOptions& options_;
  OutputFile& file_;
  const std::optional<std::int64_t> first_ns_;
  std::uint64_t piece_count_ = 0;
  bool has_events_ = false;
  TraceArgs::Allocated allocated_;
};

void WritePerfettoTrace(const ProfileData& data, const TraceOptions& options, OutputFile& file);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_WRITERS_H_
