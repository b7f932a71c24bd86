// Finds the parents that a producer could not record: by time, and by correlation id. Device
// tracers and the trace reader both go through here.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_LINKING_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_LINKING_H_

#include <vector>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

// Calls `found(index, parent)` for each result of `sorted` that is on a thread and not async, with
// the innermost one around it there, or kNone. This is PyTorch's rule: an empty event at another's
// end is outside it, and an event that another partly overlaps encloses nothing after that.
template <class Found>
void NestByTime(const ProfileData& data, absl::Span<const Index> sorted, Found found) {
  std::vector<std::vector<Index>> open_by_track(data.tracks.size());
  for (const Index index : sorted) {
    const Result& result = data.results[index];
    if (result.is_async || result.kind() == EventKind::kDeviceActivity) continue;
    std::vector<Index>& open = open_by_track[result.track];
    while (!open.empty() && (result.start_ns >= data.results[open.back()].end_ns ||
                             result.end_ns > data.results[open.back()].end_ns)) {
      open.pop_back();
    }
    found(index, open.empty() ? kNone : open.back());
    if (result.is_cpu_time()) open.push_back(index);
  }
}

// For the results from `first` on. Each runtime call that has no parent gets the one around it in
// time; with `nest_all`, so does every other event on a thread. Then each device activity finds its
// launch by correlation id, and becomes the child of the operator or scope that made that call.
void Link(ProfileData& data, Index first, bool nest_all);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_LINKING_H_
