#include "keyway/profiler_plugin/analysis/backward.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {
namespace {

// An outermost event of a backward pass.
struct BackwardRoot {
  Index root;
  Index forward_track = kNone;  // If the profile has its forward event.
  // The other outermost events that come before the next node. Autograd's thread runs callbacks at
  // the end of a pass, as when DistributedDataParallel copies its gradients back.
  std::vector<Index> followers = {};
};

struct Thread {
  std::vector<Index> events;  // Its operators and scopes that nest, by start.
  std::vector<BackwardRoot> nodes;
  // Whether it has a forward event or a step outside any backward pass. It then runs the program,
  // and is not autograd's own.
  bool drives = false;
  bool is_differentiated = false;  // Whether some node's forward event is on it.
};

std::vector<Thread> ReadThreads(const ProfileData& data) {
  std::vector<Thread> threads(data.tracks.size());
  bool is_in_node = false;
  const auto enter = [&](Index index) {
    const Result& event = data.results[index];
    if (!event.can_own() || event.is_async) return;
    Thread& thread = threads[event.track];
    thread.events.push_back(index);
    if (event.parent == kNone) {
      is_in_node = data.IsBackward(event);
      if (is_in_node) thread.nodes.push_back({index});
      if (!is_in_node && !thread.nodes.empty()) thread.nodes.back().followers.push_back(index);
    }
    const AutogradSequence& sequence = data.sequences[event.sequence()];
    if (!is_in_node || thread.nodes.empty()) {
      thread.drives |=
          (event.sequence() != 0 && !sequence.is_backward) || IsStep(data.strings[event.name]);
    } else if (sequence.forward != kNone && thread.nodes.back().forward_track == kNone) {
      thread.nodes.back().forward_track = data.results[sequence.forward].track;
      threads[thread.nodes.back().forward_track].is_differentiated = true;
    }
  };
  data.Walk(enter, [&](Index index) { is_in_node &= data.results[index].parent != kNone; });
  return threads;
}

// The innermost event of `thread` that lasts for all of `inner`, or kNone.
Index Around(const ProfileData& data, const Thread& thread, const Result& inner) {
  const auto after = std::partition_point(
      thread.events.begin(), thread.events.end(),
      [&](Index event) { return data.results[event].start_ns < inner.start_ns; });
  Index event = after == thread.events.begin() ? kNone : after[-1];
  while (event != kNone && data.results[event].end_ns < inner.end_ns)
    event = data.OwnerOf(data.results[event]);
  return event;
}

}  // namespace

support::HashMap<Index, Index> FindWaitersForBackward(const ProfileData& data) {
  support::HashMap<Index, Index> waiters;
  if (std::none_of(data.tracks.begin(), data.tracks.end(),
                   [](const Track& track) { return track.is_device; }))
    return waiters;
  const std::vector<Thread> threads = ReadThreads(data);
  const auto process_of = [&](Index track) {
    return std::pair(data.tracks[track].rank, data.tracks[track].pid);
  };
  // For each process, the threads that may call backward().
  std::map<std::pair<int, std::int64_t>, std::vector<Index>> callers;
  for (const bool drives : {true, false}) {
    for (Index track = 0; track < threads.size(); ++track) {
      std::vector<Index>& known = callers[process_of(track)];
      if (drives ? threads[track].drives
                 : !threads[track].events.empty() && threads[track].nodes.empty() &&
                       (known.empty() || !threads[known[0]].drives))
        known.push_back(track);
    }
  }

  for (Index track = 0; track < threads.size(); ++track) {
    // The thread of the forward pass usually calls backward() too. A node that has no forward event
    // is of the same pass as the node before it.
    Index caller = kNone;
    for (const BackwardRoot& node : threads[track].nodes) {
      const Result& root = data.results[node.root];
      if (node.forward_track != kNone) caller = node.forward_track;
      Index waiter =
          caller != kNone && caller != track ? Around(data, threads[caller], root) : kNone;
      if (waiter == kNone && !threads[track].drives) {
        // Otherwise it is the one thread that can have been waiting, if there is only one. Where
        // forward events are known, it has some, as DataParallel's caller does.
        int count = 0;
        for (const Index other : callers[process_of(track)]) {
          if (caller != kNone && !threads[other].is_differentiated) continue;
          const Index event = Around(data, threads[other], root);
          if (event != kNone) waiter = count++ == 0 ? event : kNone;
        }
      }
      if (waiter == kNone) continue;
      waiters[node.root] = waiter;
      for (const Index follower : node.followers) {
        if (!threads[track].drives && data.results[follower].end_ns <= data.results[waiter].end_ns)
          waiters[follower] = waiter;
      }
    }
  }
  return waiters;
}

}  // namespace keyway::profiler::internal
