// The start of a trace: its top-level metadata, and the names of its processes and threads.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_PREAMBLE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_PREAMBLE_H_

#include <cstdint>
#include <string>

#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/timeline/trace_layout.h"

namespace keyway::profiler::internal {

// Produces the JSON text that precedes a trace's events, and the pids, tids and names that identify
// its lanes. A Perfetto trace embeds the same text, so that both formats read back the same.
class TracePreamble {
 public:
  // Throws Error if the options are invalid. All three arguments must outlive this object.
  TracePreamble(const ProfileData& data, const TraceLayout& layout, const TraceOptions& options);

  // Returns the top-level keys, and the metadata events that name the processes and threads. The
  // text ends inside the "traceEvents" array, which the caller continues and closes.
  std::string Text(std::int64_t base_ns) const;
  // Those metadata events alone, each after a comma.
  std::string Names() const;

  // The JSON members that put an event on a lane or a track, such as `"pid": 1, "tid": 2`.
  std::string PlaceOf(Index lane) const;
  std::string PlaceOf(const Track& track) const;

  // A lane's name, such as "stream 7" or "thread 12 (worker), Python".
  std::string NameOf(Index lane) const;
  std::string ProcessNameOf(const Track& track) const;

  bool has_several_ranks() const { return has_several_ranks_; }

 private:
  std::string TopLevel(std::int64_t base_ns) const;
  std::string PidOf(const Track& track) const;
  std::int64_t TidOf(Index lane) const;

  const ProfileData& data_;
  const TraceLayout& layout_;
  const TraceOptions& options_;
  bool has_several_ranks_ = false;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_PREAMBLE_H_
