// Adds up the tallies of all threads in statistics mode.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_TOTALS_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_TOTALS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/recorder/counted_names.h"
#include "keyway/profiler_plugin/recorder/thread_statistics.h"

namespace keyway::profiler::internal {

// The sum of all threads' tallies for one name. The fields are as in Tally.
struct Total {
  std::uint64_t self = 0;
  std::uint64_t total = 0;
  std::uint64_t sum = 0;
  std::uint64_t min = UINT64_MAX;
  std::uint64_t max = 0;
  std::map<std::size_t, std::uint64_t> buckets;  // Only those that are not empty.
};

// By name, and by whether the events are async.
using Totals = std::map<std::pair<NameNumber, bool>, Total>;

// What statistics mode has counted since the process began.
struct Counts {
  Totals totals;
  // For each thread, the events that have begun and not ended, outermost first.
  std::map<const ThreadStatistics*, std::vector<ThreadStatistics::Running>> running;
};

// Threads go on counting meanwhile, so an event that is just ending may be in some of its name's
// figures and not yet in others.
Counts ReadCounts();

// Adds the running events to the totals, as if they had ended at `ticks`, and returns their number.
std::uint64_t EndRunning(Counts& counts, std::uint64_t ticks);

// What has been added since `earlier`. The `total` of an event that was running then leaves out the
// events inside it that had already ended, because they are not in these totals either. A minimum
// or maximum cannot be subtracted, so those two still cover the whole life of the process.
Totals Since(const Counts& earlier, const Counts& now);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_TOTALS_H_
