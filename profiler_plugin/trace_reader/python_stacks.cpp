// Builds stacks for the events of a trace. Kineto records each Python call as a slice, so an
// event's stack is the chain of those slices that enclose it on its thread.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/file_events.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {
namespace {

// Every distinct chain of callers, held once.
class CallTree {
 public:
  explicit CallTree(ProfileData& data) : data_(data) {}

  // `caller` is another node, or kNone.
  Index NodeOf(Index caller, Id name) {
    const auto [entry, is_new] = by_caller_.try_emplace({caller, name}, nodes_.size());
    if (is_new) nodes_.push_back({caller, name, 0});
    return entry->second;
  }

  Id StackOf(Index node) {
    // Each stack repeats its callers, so without a limit memory would grow with the depth squared.
    if (nodes_[node].stack != 0) return nodes_[node].stack;
    std::vector<std::string_view> frames;
    for (Index i = node; i != kNone && frames.size() < kMaxTextFrames; i = nodes_[i].caller) {
      const bool is_cut = frames.size() + 1 == kMaxTextFrames && nodes_[i].caller != kNone;
      frames.push_back(is_cut ? kCutFrame : data_.strings[nodes_[i].name]);
    }
    return nodes_[node].stack = data_.AddTextStack(frames);
  }

 private:
  struct Node {
    Index caller;
    Id name;
    Id stack;
  };

  ProfileData& data_;
  std::vector<Node> nodes_;
  support::HashMap<std::pair<Index, Id>, Index> by_caller_;
};

}  // namespace

void AddPythonStacks(ProfileData& data, Index first) {
  auto& results = data.results;
  std::vector<Index> sorted;
  // Frames are listed first and the sort is stable, so a frame with exactly the same start and end
  // as an operator encloses that operator.
  for (const bool frames : {true, false}) {
    for (Index index = first; index < results.size(); ++index) {
      if (results[index].can_own() && results[index].is_python_frame == frames)
        sorted.push_back(index);
    }
    if (sorted.empty()) return;
  }
  SortByStart(data, absl::MakeSpan(sorted));

  struct Open {
    std::int64_t end_ns;
    Index node;
  };
  std::vector<std::vector<Open>> open_by_track(data.tracks.size());
  CallTree tree(data);
  for (const Index index : sorted) {
    Result& result = results[index];
    std::vector<Open>& open = open_by_track[result.track];
    while (!open.empty() && open.back().end_ns <= result.start_ns) open.pop_back();
    if (result.is_python_frame) {
      const Index node = tree.NodeOf(open.empty() ? kNone : open.back().node, result.name);
      open.push_back(
          {std::min(result.end_ns, open.empty() ? INT64_MAX : open.back().end_ns), node});
    } else if (result.stack == 0) {
      // Leave out the frames that end before the event does. For example, the scope of a `with`
      // block begins inside __enter__, which is not part of its stack.
      const auto past = std::partition_point(open.begin(), open.end(), [&](const Open& frame) {
        return frame.end_ns >= result.end_ns;
      });
      if (past == open.begin()) continue;
      result.stack = tree.StackOf(past[-1].node);
      result.has_derived_stack = true;
    }
  }
}

}  // namespace keyway::profiler::internal
