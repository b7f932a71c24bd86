// Says in sentences what a profile lacks, and why.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOSS_WARNINGS_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOSS_WARNINGS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/losses.h"

namespace keyway::profiler::internal {

// For `count` events that were lost in one way.
std::string ExplainLoss(Loss loss, std::uint64_t count);

// What decoding has found.
struct Oddities {
  std::uint64_t interleaved_operators = 0;
  std::uint64_t unusable_counters = 0;
};

// Adds a warning for each kind of loss in the recording, and for each kind of oddity.
void ExplainRecording(const Committed& committed, Oddities oddities,
                      std::vector<std::string>& warnings);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOSS_WARNINGS_H_
