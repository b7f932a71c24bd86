#include "keyway/profiler_plugin/assemble/totals.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "keyway/profiler_plugin/recorder/counted_names.h"
#include "keyway/profiler_plugin/recorder/tally.h"
#include "keyway/profiler_plugin/recorder/thread_statistics.h"

namespace keyway::profiler::internal {
namespace {

void Add(const Tally& tally, Total& total) {
  const std::uint64_t min = ~tally.inverted_min.get();
  const std::uint64_t max = tally.max.get();
  total.self += tally.self.get();
  total.total += tally.total.get();
  total.sum += tally.sum.get();
  total.min = std::min(total.min, min);
  total.max = std::max(total.max, max);
  // Read only the buckets between the extremes. The others are empty, and reading them would fault
  // in pages that the thread has never touched.
  for (std::size_t bucket = Tally::BucketOf(std::min(min, max)); bucket <= Tally::BucketOf(max);
       ++bucket) {
    if (const std::uint64_t count = tally.buckets[bucket].get(); count > 0)
      total.buckets[bucket] += count;
  }
}

}  // namespace

Totals ReadTotals() {
  Totals totals;
  for (const ThreadStatistics* thread = ThreadStatistics::Newest(); thread != nullptr;
       thread = thread->older()) {
    for (const bool is_async : {false, true}) {
      for (NameNumber name = kOtherNames; name < kNameNumberLimit; ++name) {
        if (const Tally* const tally = thread->FindTally(name, is_async))
          Add(*tally, totals[{name, is_async}]);
      }
    }
  }
  return totals;
}

Totals Since(const Totals& earlier, Totals now) {
  for (const auto& [key, before] : earlier) {
    Total& total = now[key];
    total.self -= before.self;
    total.total -= before.total;
    total.sum -= before.sum;
    for (const auto& [bucket, count] : before.buckets) {
      total.buckets[bucket] -= count;
      if (total.buckets[bucket] == 0) total.buckets.erase(bucket);
    }
  }
  return now;
}

}  // namespace keyway::profiler::internal
