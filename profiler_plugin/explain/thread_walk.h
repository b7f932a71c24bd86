// Makes the account of one thread of a profile.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_THREAD_WALK_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_THREAD_WALK_H_

#include <cstdint>
#include <vector>

#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

struct WalkedThread {
  Account account;         // It has the memory of the whole process, and nothing of a device.
  std::int64_t steady_ns;  // When the steady steps begin, or INT64_MIN if there are none.
  // How much of the device's idleness since then was the driver's start, which is set-up.
  double starting_us;
};

// `forward` and `at_failure` are as for MemoryOf.
WalkedThread WalkThread(const ProfileData& data, const std::vector<Index>& forward, Index track,
                        bool at_failure = false);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_THREAD_WALK_H_
