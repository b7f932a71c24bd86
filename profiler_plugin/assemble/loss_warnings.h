// Says in sentences what a profile lacks, and why.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOSS_WARNINGS_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOSS_WARNINGS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/losses.h"

namespace keyway::profiler::internal {

// The warning for `count` events that were lost for one reason.
std::string ExplainLoss(Loss loss, std::uint64_t count);

// The warning for `count` operators that overlapped on a thread.
std::string ExplainInterleaving(std::uint64_t count);

// Counts of the problems that only decoding can find.
struct Oddities {
  std::uint64_t interleaved_operators = 0;  // See Nesting.
  std::uint64_t unusable_counters = 0;      // Counter values that were not finite.
};

// Adds a warning for each kind of loss in the recording, and for each kind of oddity.
void ExplainRecording(const Committed& committed, Oddities oddities,
                      std::vector<std::string>& warnings);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOSS_WARNINGS_H_
