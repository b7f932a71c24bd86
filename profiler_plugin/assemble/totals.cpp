#include "keyway/profiler_plugin/assemble/totals.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <tuple>
#include <vector>

#include "keyway/profiler_plugin/model/buckets.h"
#include "keyway/profiler_plugin/recorder/counted_names.h"
#include "keyway/profiler_plugin/recorder/tally.h"
#include "keyway/profiler_plugin/recorder/thread_statistics.h"

namespace keyway::profiler::internal {
namespace {

void Add(const Tally& tally, Total& total) {
  total.self += tally.self.get();
  total.total += tally.total.get();
  total.sum += tally.sum.get();
  total.min = std::min(total.min, tally.min.get());
  total.max = std::max(total.max, tally.max.get());
  tally.ForEachBucket([&](std::size_t bucket, std::uint64_t n) { total.buckets[bucket] += n; });
}

using Running = ThreadStatistics::Running;

bool BeganEarlier(const Running& a, const Running& b) {
  return std::tie(a.start_ticks, a.name) < std::tie(b.start_ticks, b.name);
}

// `a - b`, or 0 if that is negative, as a stale reading can make it.
std::uint64_t Less(std::uint64_t a, std::uint64_t b) { return a - std::min(a, b); }

// Takes out of `totals` the earlier time of one thread's events that have ended since `before`.
void RemoveEarlierTime(const std::vector<Running>& before, const std::vector<Running>& now,
                       Totals& totals) {
  std::set<NameNumber> seen;  // Only the outermost event of a name is in its total.
  for (const Running& event : before) {
    if (event.is_async || std::binary_search(now.begin(), now.end(), event, &BeganEarlier) ||
        !seen.insert(event.name).second)
      continue;
    Total& total = totals[{event.name, false}];
    total.total = std::max(total.self,
                           Less(total.total, Less(event.ticks_in_ended, event.ticks_in_namesakes)));
  }
}

}  // namespace

Counts ReadCounts() {
  ThreadStatistics::DecideAll();
  Counts counts;
  for (const ThreadStatistics* thread = ThreadStatistics::Newest(); thread != nullptr;
       thread = thread->older()) {
    for (const bool is_async : {false, true}) {
      for (NameNumber name = kOtherNames; name < kNameNumberLimit; ++name) {
        if (const Tally* const tally = thread->FindTally(name, is_async))
          Add(*tally, counts.totals[{name, is_async}]);
      }
    }
    std::vector<Running>& running = counts.running[thread] = thread->ReadRunning();
    std::sort(running.begin(), running.end(), &BeganEarlier);
  }
  return counts;
}

std::uint64_t EndRunning(Counts& counts, std::uint64_t ticks) {
  std::uint64_t count = 0;
  for (auto& [thread, running] : counts.running) {
    // By name, what the events handled so far have added to the total.
    std::map<NameNumber, std::uint64_t> added;
    std::uint64_t self_inside = 0;  // The self time of those events.
    for (; !running.empty(); running.pop_back(), ++count) {
      const Running& event = running.back();
      const std::uint64_t elapsed = Less(ticks, event.start_ticks);
      Total& total = counts.totals[{event.name, event.is_async}];
      total.sum += elapsed;
      total.min = std::min(total.min, elapsed);
      total.max = std::max(total.max, elapsed);
      ++total.buckets[BucketOf(elapsed)];
      if (event.is_async) {
        total.total += elapsed;
        continue;
      }
      const std::uint64_t self = Less(elapsed, event.ticks_in_ended + self_inside);
      const std::uint64_t more = Less(elapsed, event.ticks_in_namesakes + added[event.name]);
      total.self += self;
      total.total += more;
      self_inside += self;
      added[event.name] += more;
    }
  }
  return count;
}

Totals Since(const Counts& earlier, const Counts& now) {
  Totals totals = now.totals;
  for (const auto& [key, before] : earlier.totals) {
    Total& total = totals[key];
    total.self -= before.self;
    total.total -= before.total;
    total.sum -= before.sum;
    for (const auto& [bucket, count] : before.buckets) {
      total.buckets[bucket] -= count;
      if (total.buckets[bucket] == 0) total.buckets.erase(bucket);
    }
  }
  for (const auto& [thread, running] : earlier.running)
    RemoveEarlierTime(running, now.running.at(thread), totals);
  return totals;
}

}  // namespace keyway::profiler::internal
