// The steps of EventReader that join events to each other, once all have been read.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/event_reader.h"
#include "keyway/profiler_plugin/trace_reader/file_events.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

void EventReader::PairHalves() {
  if (halves_.empty()) return;
  std::stable_sort(halves_.begin(), halves_.end(),
                   [](const Half& a, const Half& b) { return a.ns < b.ns; });
  std::int64_t last_ns = halves_.back().ns;
  for (Index i = file_.first; i < data_.results.size(); ++i) {
    last_ns = std::max(last_ns, data_.results[i].end_ns);
  }
  std::vector<std::vector<Index>> open_by_group(groups_.size());
  for (const Half& half : halves_) {
    std::vector<Index>& open = open_by_group[half.group];
    if (!half.is_end) {
      open.push_back(half.result);
    } else if (open.empty()) {
      ++malformed_count_;
    } else {
      // An end normally closes the newest open slice. But async slices that share an id need not
      // nest, so a named end closes the newest one of that name. The search is limited, to avoid
      // quadratic time.
      const auto limit = open.rbegin() + std::min<std::ptrdiff_t>(half.name != 0 ? 1024 : 0,
                                                                  open.end() - open.begin());
      auto ended = std::find_if(open.rbegin(), limit, [&](Index index) {
        return index != kNone && data_.results[index].name == half.name;
      });
      if (ended == limit) ended = open.rbegin();
      if (*ended != kNone) data_.results[*ended].end_ns = half.ns;
      open.erase(std::next(ended).base());
    }
  }
  for (const std::vector<Index>& open : open_by_group) {
    for (const Index index : open) {
      if (index == kNone) continue;
      data_.results[index].end_ns = last_ns;
      data_.results[index].finished = false;
    }
  }
  halves_ = std::vector<Half>();
}

void EventReader::FindOwners() {
  // Intel's tracer gives some calls the thread 0, and others give a thread another id than PyTorch
  // does.
  std::vector<bool> has_owners(data_.tracks.size());
  for (Index i = file_.first; i < data_.results.size() && !callers_ids_.empty(); ++i) {
    if (data_.results[i].can_own()) has_owners[data_.results[i].track] = true;
  }
  const auto is_placed = [&](const auto& call) {
    return has_owners[data_.results[call.first].track];
  };
  callers_ids_.erase(std::remove_if(callers_ids_.begin(), callers_ids_.end(), is_placed),
                     callers_ids_.end());
  if (owner_ids_.empty() && callers_ids_.empty()) return;
  const auto rank_of = [this](Index index) {
    return data_.tracks[data_.results[index].track].rank;
  };
  support::HashMap<std::pair<int, std::uint64_t>, Index> owners;
  for (Index i = file_.first; i < data_.results.size(); ++i) {
    if (data_.results[i].can_own() && !data_.results[i].is_python_frame)
      owners.try_emplace({rank_of(i), data_.results[i].correlation_id}, i);
  }
  for (const auto& [work, id] : owner_ids_) {
    if (const auto owner = owners.find({rank_of(work), id}); owner != owners.end())
      data_.results[work].parent = owner->second;
  }
  for (const auto& [index, id] : callers_ids_) {
    const auto found = owners.find({rank_of(index), id});
    if (id == 0 || found == owners.end()) continue;
    const Result& owner = data_.results[found->second];
    Result& call = data_.results[index];
    if (!owner.is_async && owner.start_ns <= call.start_ns && call.end_ns <= owner.end_ns &&
        data_.tracks[owner.track].pid == data_.tracks[call.track].pid)
      call.track = owner.track;
  }
}

void EventReader::FindAdopters() {
  const auto first =
      std::partition_point(data_.adoptions.begin(), data_.adoptions.end(),
                           [this](const Adoption& each) { return each.child < file_.first; });
  if (first == data_.adoptions.end()) return;
  const auto key_of = [this](Index index, std::uint64_t id) {
    const Track& track = data_.tracks[data_.results[index].track];
    return std::tuple(track.rank, track.pid, id);
  };
  support::HashMap<std::tuple<int, std::int64_t, std::uint64_t>, Index> parents;
  for (auto each = first; each != data_.adoptions.end(); ++each)
    parents[key_of(each->child, each->parent_id)] = kNone;
  for (Index i = file_.first; i < data_.results.size(); ++i) {
    const auto found = parents.find(key_of(i, data_.results[i].correlation_id));
    if (found != parents.end() && data_.results[i].can_own() && !data_.results[i].is_python_frame)
      found->second = i;
  }
  for (auto each = first; each != data_.adoptions.end(); ++each) {
    const Index parent = parents[key_of(each->child, each->parent_id)];
    // A parent must begin first, so that no file can make an event its own ancestor.
    if (parent != kNone && data_.results[parent].start_ns < data_.results[each->child].start_ns)
      each->parent = parent;
  }
}

void EventReader::SeparateSequences() {
  if (backward_flows_.empty()) return;
  // A file of merged ranks repeats the ids of flows and of threads.
  const auto in_process = [this](Index track, std::int64_t id) {
    return std::tuple(data_.tracks[track].rank, data_.tracks[track].pid, id);
  };
  using ByProcess = std::map<std::tuple<int, std::int64_t, std::int64_t>, Index>;

  // A forward event does not give PyTorch's id of its thread. Any one arrow shows it.
  ByProcess sources;  // The track that each flow starts on.
  for (const FileEvents::FlowEnd& end : backward_flows_) {
    if (end.is_start) sources[in_process(end.track, end.flow)] = end.track;
  }
  support::HashMap<std::pair<Index, std::int64_t>, Index> source_at;
  for (const FileEvents::FlowEnd& end : backward_flows_) {
    const auto source = sources.find(in_process(end.track, end.flow));
    if (!end.is_start && source != sources.end()) source_at[{end.track, end.ns}] = source->second;
  }
  ByProcess tracks;  // By PyTorch's id.
  for (const auto& [index, thread] : forward_threads_) {
    const Result& result = data_.results[index];
    if (const auto source = source_at.find({result.track, result.start_ns});
        source != source_at.end())
      tracks.try_emplace(in_process(result.track, thread), source->second);
  }

  // Only a process that has an arrow is numbered anew. Its threads with none follow the others.
  ByProcess counts;
  support::HashMap<Index, std::int64_t> uppers;  // By track.
  const auto upper_of = [&](Index track) {
    const auto [known, is_new] = uppers.try_emplace(track);
    if (is_new) known->second = std::int64_t{counts[in_process(track, 0)]++} << 32;
    return known->second;
  };
  for (const auto& [thread, track] : tracks) upper_of(track);
  for (Index i = file_.first; i < data_.results.size(); ++i) {
    const Result& result = data_.results[i];
    if (AutogradSequence& sequence = data_.sequences[result.sequence()];
        result.sequence() != 0 && !sequence.is_backward &&
        counts.count(in_process(result.track, 0)) != 0)
      sequence.number |= upper_of(result.track);
  }
  for (const auto& [index, thread] : forward_threads_) {
    const Result& result = data_.results[index];
    if (const auto track = tracks.find(in_process(result.track, thread));
        result.sequence() != 0 && track != tracks.end())
      data_.sequences[result.sequence()].number |= upper_of(track->second);
  }
}

void EventReader::Finish() {
  PairHalves();
  FindOwners();
  FindAdopters();
  SeparateSequences();
}

}  // namespace keyway::profiler::internal
