// Finds the parents that a producer could not record, from times and from correlation ids. It is
// used both for a device tracer's records and for traces that are read from files.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_LINKING_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_LINKING_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

// Calls `found(index, parent)` for each result in `sorted` that is on a thread and is not async.
// `parent` is the innermost result that encloses it on the same thread, or kNone. `sorted` must be
// in SortByStart's order.
//
// The rules are PyTorch's. An event of zero duration at the very end of another is outside it. If B
// starts inside A but ends after A, then A is closed, and encloses neither B nor any later event.
// Returns how many events were closed early in this way.
template <class Found>
std::size_t NestByTime(const ProfileData& data, absl::Span<const Index> sorted, Found found) {
  std::vector<std::vector<Index>> open_by_track(data.tracks.size());
  std::size_t overlaps = 0;
  for (const Index index : sorted) {
    const Result& result = data.results[index];
    if (result.is_async || result.kind() == EventKind::kDeviceActivity) continue;
    std::vector<Index>& open = open_by_track[result.track];
    while (!open.empty() && (result.start_ns >= data.results[open.back()].end_ns ||
                             result.end_ns > data.results[open.back()].end_ns)) {
      if (result.start_ns < data.results[open.back()].end_ns) ++overlaps;
      open.pop_back();
    }
    found(index, open.empty() ? kNone : open.back());
    if (result.is_cpu_time()) open.push_back(index);
  }
  return overlaps;
}

// Divides each track's time among the results in `sorted`, which may overlap. Each moment goes to
// the open result that started last. Calls `found(index, start_ns, end_ns)` for each interval that
// a result is given.
template <class Found>
void AttributeSelfTime(const ProfileData& data, absl::Span<const Index> sorted, Found found) {
  struct Progress {
    std::vector<Index> open;
    std::int64_t now = 0;
  };
  std::vector<Progress> by_track(data.tracks.size());
  const auto advance = [&](Progress& track, std::int64_t until) {
    while (!track.open.empty() && track.now < until) {
      const std::int64_t end = std::min(data.results[track.open.back()].end_ns, until);
      if (end <= track.now) {
        track.open.pop_back();
      } else {
        found(track.open.back(), std::exchange(track.now, end), end);
      }
    }
    track.now = until;
  };
  for (const Index index : sorted) {
    advance(by_track[data.results[index].track], data.results[index].start_ns);
    by_track[data.results[index].track].open.push_back(index);
  }
  for (Progress& track : by_track) advance(track, INT64_MAX);
}

// Returns each result's self CPU time, as AttributeSelfTime divides it. If the profile has no
// partly overlapping events, it returns an empty vector, because a self time is then simply the
// event's duration minus its children's.
std::vector<std::int64_t> SelfTimesIfOverlapping(const ProfileData& data);

// Counts of the cases in which Link had to guess. The trace reader turns them into warnings.
struct LinkAmbiguities {
  // Events that partly overlap a later one, as NestByTime counts them.
  std::size_t overlaps = 0;
  // Device activities whose correlation id was used by several processes of one rank.
  std::size_t shared_correlations = 0;
};

// Sets the parents of the results from index `first` on, in two steps:
//   1. Each runtime call that has no parent gets the event that encloses it in time. With
//      `nest_all`, so does every other event on a thread.
//   2. Each device activity finds its launch by correlation id, within its rank, and becomes the
//      child of the operator or scope that made the launch.
LinkAmbiguities Link(ProfileData& data, Index first, bool nest_all);

// Traces that were merged may use the same correlation id for different launches, or the same pid
// and tid for different threads that ran at the same time. This function assigns new ids to tell
// them apart, so that an exported trace reads back with the same links.
void SeparateSharedIds(ProfileData& data);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_LINKING_H_
