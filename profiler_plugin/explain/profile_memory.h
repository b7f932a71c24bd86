// Feeds a MemoryLedger from the allocations of a profile.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_PROFILE_MEMORY_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_PROFILE_MEMORY_H_

#include <cstdint>
#include <vector>

#include "keyway/profiler_plugin/explain/memory_ledger.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

struct StepEnd {
  std::int64_t ns;
  StepSource source;
  int count;
  bool follows_a_gap = false;  // Whether steps were skipped, and so not recorded, before this time.
};

// The memory of the process that `track` is in. `steps` are in order, and `forward` is what
// FindForwardEvents gives. With `at_failure`, the last allocation that failed counts as the peak,
// and its device comes first.
MemoryLedger::Description MemoryOf(const ProfileData& data, Index track,
                                   const std::vector<StepEnd>& steps,
                                   const std::vector<Index>& forward, bool at_failure = false);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_PROFILE_MEMORY_H_
