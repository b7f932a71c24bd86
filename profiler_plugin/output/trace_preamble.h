#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TRACE_PREAMBLE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TRACE_PREAMBLE_H_

#include <cstdint>
#include <string>

#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/trace_layout.h"

namespace keyway::profiler::internal {

// What a trace says of itself, and how it names its lanes in JSON. A Perfetto trace holds the same
// text, so that it reads back alike.
class TracePreamble {
 public:
  // Throws for bad options.
  TracePreamble(const ProfileData& data, const TraceLayout& layout, const TraceOptions& options);

  // The top-level keys, and the events that name the processes and threads. It ends inside the
  // array.
  std::string Text(std::int64_t base_ns) const;

  // The members that put an event on a lane, such as `"pid": 1, "tid": 2`.
  std::string PlaceOf(Index lane) const;
  std::string PlaceOf(const Track& track) const;

  // Such as "stream 7" or "thread 12 (worker), Python".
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

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TRACE_PREAMBLE_H_
