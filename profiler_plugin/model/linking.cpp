#include "keyway/profiler_plugin/model/linking.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

std::vector<std::int64_t> SelfTimesIfOverlapping(const ProfileData& data) {
  if (!data.has_overlaps) return {};
  std::vector<Index> on_threads;
  for (const Index index : data.order) {
    if (data.results[index].is_cpu_time() && !data.results[index].is_async)
      on_threads.push_back(index);
  }
  std::vector<std::int64_t> self_ns(data.results.size());
  AttributeSelfTime(data, on_threads, [&](Index index, std::int64_t start, std::int64_t end) {
    self_ns[index] += end - start;
  });
  return self_ns;
}

LinkAmbiguities Link(ProfileData& data, Index first, bool nest_all) {
  auto& results = data.results;
  std::vector<Index> sorted;
  sorted.reserve(results.size() - first);
  for (Index index = first; index < results.size(); ++index) {
    if (!results[index].is_python_frame) sorted.push_back(index);
  }
  SortByStart(data, absl::MakeSpan(sorted));

  const auto key_of = [&](const Result& result) {
    return std::pair(data.tracks[result.track].rank, result.correlation_id);
  };
  const auto process_of = [&](Index index) { return data.tracks[results[index].track].pid; };
  // For each rank and correlation id, the first runtime call with that id in each process.
  support::HashMap<std::pair<int, std::uint64_t>, absl::InlinedVector<Index, 2>> launches;
  LinkAmbiguities doubts;
  doubts.overlaps = NestByTime(data, sorted, [&](Index index, Index enclosing) {
    Result& result = results[index];
    const bool is_call = result.kind() == EventKind::kRuntimeCall;
    // A driver call inside a runtime call is that call's child, if both belong to one operator.
    const bool inside_call = enclosing != kNone && !results[enclosing].can_own() &&
                             data.OwnerOf(results[enclosing]) == result.parent;
    // A step does not push a correlation id to the device tracer. A call made directly inside a
    // step was therefore given the step's parent, and must be moved under the step.
    const bool inside_step = is_call && enclosing != kNone &&
                             results[enclosing].parent == result.parent &&
                             IsStep(data.strings[results[enclosing].name]);
    if (nest_all || (is_call && (result.parent == kNone || inside_call || inside_step))) {
      result.parent = enclosing;
    }
    if (!is_call || result.correlation_id == 0) return;
    auto& calls = launches[key_of(result)];
    if (std::none_of(calls.begin(), calls.end(),
                     [&](Index call) { return process_of(call) == process_of(index); })) {
      calls.push_back(index);
    }
  });

  for (Index index = first; index < results.size() && !launches.empty(); ++index) {
    auto* const activity = results[index].As<DevicePayload>();
    if (activity == nullptr) continue;
    const auto found = launches.find(key_of(results[index]));
    if (found == launches.end()) continue;
    // There are several candidates if ranks were merged into one file without labels. The call that
    // is nearest in the file is the most likely to be the launch.
    const auto distance = [index](Index call) {
      return call > index ? call - index : index - call;
    };
    activity->launch =
        *std::min_element(found->second.begin(), found->second.end(),
                          [&](Index a, Index b) { return distance(a) < distance(b); });
    if (found->second.size() > 1) ++doubts.shared_correlations;
    results[index].parent = data.OwnerOf(results[activity->launch]);
  }
  return doubts;
}

namespace {

// If several launches share a correlation id, gives a new id to each of them that has device work,
// and to that work. Work that has no launch loses its id if some call has the same one, because a
// reader would link the two.
void SeparateCorrelations(ProfileData& data) {
  // New ids start above any that a producer uses.
  constexpr std::uint64_t kFirstNewId = std::uint64_t{1} << 41;
  const auto key_of = [&](const Result& result) {
    return std::pair(data.tracks[result.track].rank, result.correlation_id);
  };
  support::HashMap<std::pair<int, std::uint64_t>, int> calls;
  for (const Result& result : data.results) {
    if (result.kind() == EventKind::kRuntimeCall && data.OwnerOf(result) == result.parent)
      ++calls[key_of(result)];
  }
  for (Result& result : data.results) {
    const auto* const activity = result.As<DevicePayload>();
    const auto found = activity != nullptr && result.correlation_id != 0
                           ? calls.find(key_of(result))
                           : calls.end();
    if (found == calls.end()) continue;
    if (activity->launch == kNone) {
      result.correlation_id = 0;
    } else if (found->second > 1) {
      result.correlation_id = data.results[activity->launch].correlation_id =
          kFirstNewId + activity->launch;
    }
  }
}

// If tracks with the same rank, pid and tid overlap in time, gives the later tracks new pids above
// the system's range. A reader would otherwise take them for one thread.
void SeparateThreads(ProfileData& data) {
  constexpr std::int64_t kMaxSystemPid = 1 << 22;
  std::map<std::tuple<int, std::int64_t, std::int64_t>, std::vector<Index>> tracks_by_id;
  for (Index index = 0; index < data.tracks.size(); ++index) {
    const Track& track = data.tracks[index];
    if (!track.is_device) tracks_by_id[{track.rank, track.pid, track.tid}].push_back(index);
  }
  if (std::all_of(tracks_by_id.begin(), tracks_by_id.end(),
                  [](const auto& same) { return same.second.size() == 1; }))
    return;
  std::vector<std::pair<std::int64_t, std::int64_t>> spans(data.tracks.size(),
                                                           {INT64_MAX, INT64_MIN});
  for (const Result& result : data.results) {
    auto& [start, end] = spans[result.track];
    start = std::min(start, result.start_ns);
    end = std::max(end, result.end_ns);
  }
  for (auto& [id, tracks] : tracks_by_id) {
    std::stable_sort(tracks.begin(), tracks.end(),
                     [&](Index a, Index b) { return spans[a] < spans[b]; });
    std::int64_t busy_until = INT64_MIN;
    std::int64_t moved = 0;
    for (const Index track : tracks) {
      if (spans[track].first < busy_until)
        data.tracks[track].pid =
            (data.tracks[track].pid % kMaxSystemPid) + (++moved * kMaxSystemPid);
      busy_until = std::max(busy_until, spans[track].second);
    }
  }
}

}  // namespace

void SeparateSharedIds(ProfileData& data) {
  SeparateCorrelations(data);
  SeparateThreads(data);
}

}  // namespace keyway::profiler::internal
