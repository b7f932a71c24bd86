// Finds the parents that a producer could not record: by time, and by correlation id. Device
// tracers and the trace reader both go through here.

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

// Calls `found(index, parent)` for each result of `sorted` that is on a thread and not async, with
// the innermost one around it there, or kNone. This is PyTorch's rule: an empty event at another's
// end is outside it, and an event that another partly overlaps encloses nothing after that.
// Returns how many were overlapped so.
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

// Shares out each track's time among the results of `sorted`: a moment goes to the one that began
// last of those that are open. Calls `found(index, start_ns, end_ns)` for each stretch.
template <class Found>
void ShareOutTime(const ProfileData& data, absl::Span<const Index> sorted, Found found) {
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

// For each result, the CPU time that ShareOutTime gives it. It is empty unless the profile has
// overlaps, since otherwise that is simply what its children leave.
std::vector<std::int64_t> SelfTimesIfOverlapping(const ProfileData& data);

// What made Link's work doubtful.
struct LinkDoubts {
  std::size_t overlaps = 0;  // As NestByTime counts them.
  std::size_t shared_correlations =
      0;  // Activities whose id several processes of a rank have used.
};

// For the results from `first` on. Each runtime call that has no parent gets the one around it in
// time; with `nest_all`, so does every other event on a thread. Then each device activity finds its
// launch by correlation id, within its rank, and becomes the child of the operator or scope that
// made that call.
LinkDoubts Link(ProfileData& data, Index first, bool nest_all);

// Runs that were merged may have used one id for different launches, or one for different threads
// at one time. This gives the later ones others, so that an export reads back with the same links.
void SeparateSharedIds(ProfileData& data);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_LINKING_H_
