// A quick pass over a thread's records, which finds what cannot be told from an event's start, and
// what the profile must warn of.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_SURVEY_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_SURVEY_H_

#include <cstdint>
#include <vector>

#include "keyway/profiler_plugin/assemble/flops.h"
#include "keyway/profiler_plugin/assemble/host_stacks.h"
#include "keyway/profiler_plugin/assemble/loss_warnings.h"
#include "keyway/profiler_plugin/recorder/committed.h"

namespace keyway::profiler::internal {

struct LogSurvey {
  struct AsyncEvent {
    std::uint64_t number;
    std::uint64_t end_ticks;
  };

  std::vector<AsyncEvent> async_events;  // Sorted by number.
  std::uint64_t unfinished_async_events = 0;
  std::uint64_t events = 0;  // With steps and counters' samples.
};

// `last_ticks` is when the log was taken. Adds to `oddities`. Unless `flops` is null, shows it
// every operator. Unless `stacks` is null, keeps the host's stacks there.
LogSurvey Survey(const Committed::Log& log, std::uint64_t last_ticks, FlopCounts* flops,
                 HostStacks* stacks, Oddities& oddities);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_SURVEY_H_
