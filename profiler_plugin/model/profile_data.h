// The inside of a Profile. A producer fills in the first group of members, and calls Finish.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_PROFILE_DATA_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_PROFILE_DATA_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/forest.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/big_vector.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

inline constexpr std::string_view kStepPrefix = "ProfilerStep#";
inline constexpr std::string_view kAllocationName = "[memory]";

// In a trace, this keeps the names of a scope's arguments apart from the format's own.
inline constexpr std::string_view kScopeArgumentPrefix = "arg:";
inline constexpr std::string_view kCounterCategory = "user_counter";
inline constexpr std::string_view kHandOverCategory = "hand_over";

inline bool IsStep(std::string_view name) { return absl::StartsWith(name, kStepPrefix); }

// The name under which an event is added up: its own, except that all steps share one.
inline std::string_view GroupName(std::string_view name) {
  return IsStep(name) ? "ProfilerStep*" : name;
}

// A thread of a process, or a stream of a device.
struct Track {
  std::int64_t pid = 0;
  std::int64_t tid = 0;
  bool is_device = false;
  std::string name;
  // In the job. Ids and correlations mean nothing across ranks.
  int rank = 0;
  std::string process_name = {};  // If empty, the profile's.
};

struct Sequence {
  std::int64_t number = 0;
  bool is_backward = false;
  Index forward = kNone;  // For a backward event, if its forward one is in the profile.
};

// How an operator was called. Each is one of ProfileData::strings.
struct Dispatch {
  Id overload = 0;
  Id key = 0;
  Id backend = 0;
};

// Holds each distinct one once, and numbers them in order from 0, which is the empty one.
class DispatchTable {
 public:
  DispatchTable() { Add({}); }
  Id Add(Dispatch dispatch);
  Dispatch operator[](Id id) const { return values_[id]; }

 private:
  std::vector<Dispatch> values_;
  support::HashMap<std::tuple<Id, Id, Id>, Id> ids_;
};

// A worker's event, and the event that handed the work over through a ThreadState. That is its
// parent for users, and gives it its graph. It is apart from Result::parent because times add up
// within a thread alone.
struct Adoption {
  Index child;
  Index parent;             // kNone in a stream, or if a trace does not hold it.
  std::uint64_t parent_id;  // Its correlation id.
  // In a stream, where and when the work was handed over.
  Index track = 0;
  std::int64_t ns = 0;
};

struct CounterValue {
  Id name;  // strings
  Index track;
  std::int64_t ns;
  double value;
};

struct ProfileData {
  static const ProfileData& Of(const Profile& profile);

  // Derives the last group of members. Finish does that too, after which the data never changes.
  void Derive();
  static Profile Finish(std::unique_ptr<ProfileData> data);

  KinetoEvent View(Index index) const { return {this, &results[index]}; }

  // The innermost operator, scope or graph above `result`, or kNone.
  Index OwnerOf(const Result& result) const;

  Index IndexOf(const Result& result) const { return static_cast<Index>(&result - results.data()); }

  // Null unless the result is adopted.
  const Adoption* AdoptionOf(const Result& result) const;
  // The event that adopted it, or else its Result::parent.
  Index ParentOf(const Result& result) const;
  // Those whose ParentOf is this one. The first call takes time and memory for every result.
  std::vector<Index> ChildrenOf(Index parent) const;

  // Of the result itself or of its innermost ancestor that is a graph.
  std::optional<std::int64_t> GraphIdOf(const Result& result) const {
    const Index graph = graphs.empty() ? kNone : graphs[IndexOf(result)];
    if (graph == kNone) return std::nullopt;
    return results[graph].As<GraphPayload>()->id;
  }

  // Empty for all but an operator.
  Dispatch DispatchOf(const Result& result) const {
    const auto* const op = result.As<OperatorPayload>();
    return dispatches[op != nullptr ? op->dispatch : 0];
  }

  // Depth first by Result::parent: `enter(index)`, then its children, then `leave(index)`.
  template <class Enter, class Leave>
  void Walk(Enter enter, Leave leave) const {
    if (!is_order_depth_first) {
      return Forest(results.size(), order, [this](Index index) { return results[index].parent; })
          .Walk(enter, leave);
    }
    Index current = kNone;
    const auto leave_up_to = [&](Index ancestor) {
      for (; current != ancestor; current = results[current].parent) leave(current);
    };
    for (const Index index : order) {
      leave_up_to(results[index].parent);
      enter(current = index);
    }
    leave_up_to(kNone);
  }

  // Each gives the id of a stack, whose innermost frame comes first: from the bytes of an array of
  // return addresses that ends in their support::CodeVersion(), or from its frames' texts. Empty
  // frames are left out.
  Id AddNativeStack(std::string_view addresses);
  Id AddTextStack(absl::Span<const std::string_view> frames);

  bool IsNativeStack(Id stack) const;

  // A stack's frames as text, innermost first.
  std::vector<std::string> Frames(Id stack) const;

  support::BigVector<Result> results;
  std::vector<Track> tracks;
  TextTable strings;
  TextTable inputs;  // As InputEncoder writes them.
  TextTable stacks;  // As the two functions above write them.
  AttributeTable attributes;
  DispatchTable dispatches;
  std::vector<Sequence> sequences{1};
  std::vector<Adoption> adoptions;     // Sorted by child.
  std::vector<CounterValue> counters;  // Finish sorts them by time.
  std::string process_name;
  std::string device_name;
  std::vector<Attributes> device_properties;
  std::uint64_t dropped_events = 0;
  std::vector<std::string> warnings;
  // Whether any two events on a thread overlap without one being inside the other.
  bool has_overlaps = false;
  // From a trace: its `distributedInfo` less the rank, and the top-level keys that keyway ignores.
  Attributes job;
  Attributes metadata;

  support::BigVector<Index> order;  // By start, and then longest first.
  std::vector<Index> frame_order;   // The Python frames, in the same order.
  // Whether Walk can simply follow `order`, as it can for one thread.
  bool is_order_depth_first = true;
  support::BigVector<Index>
      graphs;  // For each result, its graph or kNone. Empty if there are none.

 private:
  mutable std::mutex children_mutex_;
  mutable std::optional<Forest> children_;  // Made on first use, and then never changed.
};

// Sorts results by start and then longest first, keeping the order of those that tie.
void SortByStart(const ProfileData& data, absl::Span<Index> indices);

// Removes the results from `first` on that `keep` refuses, and any links to them.
void KeepResults(ProfileData& data, Index first, absl::FunctionRef<bool(Index)> keep);

// Adds an operator, a scope or a graph of another profile to `to`, on `track`, with all that it
// refers to but other results.
Result& CopyResult(const ProfileData& from, const Result& result, Index track, ProfileData& to);

// Gives each backward event of these its forward one: the latest before it with its number.
void LinkSequences(ProfileData& data, Index first);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_PROFILE_DATA_H_
