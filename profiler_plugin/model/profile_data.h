// ProfileData, which holds a Profile's Results and the tables that they refer to. A producer fills
// in the data and then calls Finish.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_PROFILE_DATA_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_PROFILE_DATA_H_

#include <cstddef>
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
#include "absl/strings/numbers.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/argument_table.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/forest.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/recorded.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/big_vector.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

inline constexpr std::string_view kStepPrefix = "ProfilerStep#";
inline constexpr std::string_view kStepsName = "ProfilerStep*";  // Of the row for all steps.
inline constexpr std::string_view kAllocationName = "[memory]";

// The most frames that a stack keeps. A deeper one has kCutFrame as its outermost.
inline constexpr std::size_t kMaxNativeFrames = 64;
inline constexpr std::size_t kMaxTextFrames = 256;
inline constexpr std::string_view kCutFrame = "...";

// In a trace, a scope's argument names get this prefix, so that they cannot clash with the format's
// own arguments.
inline constexpr std::string_view kScopeArgumentPrefix = "arg:";
// The trace categories of counter samples, and of the arrows that show adoptions.
inline constexpr std::string_view kCounterCategory = "user_counter";
inline constexpr std::string_view kHandOverCategory = "hand_over";

inline bool IsStep(std::string_view name) { return absl::StartsWith(name, kStepPrefix); }

// The number in a step's name. Any other name has none.
inline std::optional<std::int64_t> StepNumberOf(std::string_view name) {
  std::int64_t number = 0;
  if (!IsStep(name) || !absl::SimpleAtoi(name.substr(kStepPrefix.size()), &number)) return {};
  return number;
}

// Whether it is a range of PyTorch's autograd engine, such as the one around each node.
inline bool IsEngineRange(std::string_view name) {
  return absl::StartsWith(name, "autograd::engine::");
}

// The name of the summary row for an event. It is the event's own name, except that all steps share
// one row.
inline std::string_view GroupName(std::string_view name) {
  return IsStep(name) ? kStepsName : name;
}

// A thread of a process, or a stream of a device.
struct Track {
  std::int64_t pid = 0;
  std::int64_t tid = 0;
  bool is_device = false;
  std::string name;
  // The rank of the process in a distributed job. Pids, tids and correlation ids from different
  // ranks are unrelated.
  int rank = 0;
  std::string process_name = {};  // If empty, ProfileData::process_name applies.
};

// An autograd sequence number, which links a backward event to its forward event.
struct AutogradSequence {
  std::int64_t number = 0;
  bool is_backward = false;
  Index forward = kNone;  // A backward event's forward event, if the profile has it.
};

// How an operator was called. Each field is an id in ProfileData::strings.
struct Dispatch {
  Id overload = 0;
  Id key = 0;
  Id backend = 0;
  Id fell_back_from = 0;
};

// Stores each distinct Dispatch once, and gives out consecutive ids. Id 0 is the empty Dispatch.
class DispatchTable {
 public:
  DispatchTable() { Add({}); }
  Id Add(Dispatch dispatch);
  Dispatch operator[](Id id) const { return values_[id]; }

 private:
  std::vector<Dispatch> values_;
  support::HashMap<std::tuple<Id, Id, Id, Id>, Id> ids_;
};

// Links a worker's event to the event that handed it the work through a ThreadState. Users see the
// second event as the parent, and the child inherits its graph id. The link is kept separate from
// Result::parent because times are added up only within a thread.
struct Adoption {
  Index child;
  Index parent;             // kNone in a stream, or if the parent is missing from a trace.
  std::uint64_t parent_id;  // The parent's correlation id.
  // The thread on which the work was handed over, and the time. Only a stream uses these.
  Index track = 0;
  std::int64_t ns = 0;
};

struct CounterValue {
  Id name;  // In ProfileData::strings.
  Index track;
  std::int64_t ns;
  double value;
};

// What an event takes once it is a Result, with its place in the order and in a trace's layout.
inline constexpr std::size_t kBytesForAResult = 80;

struct ProfileData {
  // The data behind `profile`. A default-constructed Profile gives empty data. If the profile has
  // `recordings`, the first call decodes them, and throws Error if memory runs out.
  static const ProfileData& Of(const Profile& profile);
  // The same without decoding. If it has `recordings`, it has no events.
  static const ProfileData& Undecoded(const Profile& profile);
  // New data with the events of `recordings`, which can be changed before Finish.
  std::unique_ptr<ProfileData> Decode() const;

  // Whether its records and their Results together would pass the session's cap. It is never so
  // with a device's records, which can be linked to their launches only when all are at hand.
  bool IsTooLargeToDecode() const;

  // Computes the derived members: `order`, `frame_order`, `is_order_depth_first` and `graphs`. It
  // also sorts `counters`.
  void Derive();
  // An operator that is dispatched again inside itself, as under autocast, has FLOPs at each level.
  // This leaves them on the outermost operator that has any: its own, or those inside it if they
  // are more. Call it after Derive.
  void CountFlopsOnce();
  // Calls both and wraps the data in a Profile, after which the data never changes.
  static Profile Finish(std::unique_ptr<ProfileData> data);

  // Takes over what `other` says of the whole profile: its names, devices, losses and warnings.
  void CopyHeader(const ProfileData& other);
  // Removes the events, and all that only they refer to. The tracks stay.
  void ClearEvents();

  KinetoEvent View(Index index) const { return {this, &results[index]}; }

  // The innermost operator, scope or graph above `result`, or kNone.
  Index OwnerOf(const Result& result) const;

  Index IndexOf(const Result& result) const { return static_cast<Index>(&result - results.data()); }

  // Null unless the result is adopted.
  const Adoption* AdoptionOf(const Result& result) const;
  // The parent that users see: the event that adopted `result`, or else Result::parent.
  Index ParentOf(const Result& result) const;
  // The results whose ParentOf is `parent`. The first call builds an index, which takes time and
  // memory in proportion to the number of results. Safe on any thread.
  std::vector<Index> ChildrenOf(Index parent) const;

  // The id of `result` if it is a graph, and otherwise that of the innermost graph above it.
  std::optional<std::int64_t> GraphIdOf(const Result& result) const {
    const Index graph = graphs.empty() ? kNone : graphs[IndexOf(result)];
    if (graph == kNone) return std::nullopt;
    return results[graph].As<GraphPayload>()->id;
  }

  // Whether it is a node of a backward pass, or the range around one.
  bool IsBackward(const Result& result) const {
    // PyTorch gives its engine's ranges, and the nodes that accumulate gradients, no number.
    return sequences[result.sequence()].is_backward || IsEngineRange(strings[result.name]) ||
           absl::StartsWith(strings[result.name], "torch::autograd::");
  }

  // Returns an empty Dispatch if `result` is not an operator.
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

  // Interns a C++ stack and returns its id. `addresses` is the bytes of an array of return
  // addresses, innermost first, whose last element is the support::CodeVersion() at the time of
  // capture.
  Id AddNativeStack(std::string_view addresses);
  // Interns a stack of text frames, innermost first, and returns its id. Empty frames are left out.
  Id AddTextStack(absl::Span<const std::string_view> frames);

  bool IsNativeStack(Id stack) const;

  // A stack's frames as text, innermost first.
  std::vector<std::string> Frames(Id stack) const;
  // The same, except that a C++ stack has none.
  std::vector<std::string> PythonFrames(Id stack) const {
    return stack != 0 && !IsNativeStack(stack) ? Frames(stack) : std::vector<std::string>();
  }

  // The members that a producer fills in.
  std::vector<std::shared_ptr<const Recorded>> recordings;  // In place of events. See Of.
  support::BigVector<Result> results;
  std::vector<Track> tracks;
  TextTable strings;
  TextTable inputs;  // As InputEncoder writes them.
  TextTable stacks;  // As AddNativeStack and AddTextStack write them.
  AttributeTable attributes;
  ArgumentTable arguments;
  DispatchTable dispatches;
  std::vector<AutogradSequence> sequences{1};  // Element 0 stands for no sequence number.
  std::vector<Adoption> adoptions;             // Sorted by child.
  std::vector<CounterValue> counters;          // Finish sorts them by time.
  std::string process_name;
  std::string device_name;
  std::vector<Attributes> device_properties;
  std::uint64_t dropped_events = 0;
  std::vector<std::string> warnings;
  bool with_flops = false;  // Whether FLOPs were asked for.
  // Whether any two events on a thread overlap without one being inside the other.
  bool has_overlaps = false;
  // The `distributedInfo` of a trace that was read, without the rank.
  Attributes job;
  // The top-level keys of a trace that keyway does not interpret. An export writes them back.
  Attributes metadata;

  // The members that Derive computes.

  // All results except Python frames, sorted by start and then longest first.
  support::BigVector<Index> order;
  std::vector<Index> frame_order;  // The Python frames, sorted in the same way.
  // Whether `order` is already a depth-first order, as it usually is for a single thread. Walk then
  // does not need to build a Forest.
  bool is_order_depth_first = true;
  // For each result, the index of its graph or kNone. Empty if the profile has no graphs.
  support::BigVector<Index> graphs;

 private:
  // These two are made under the mutex on first use, and then never changed.
  mutable std::mutex mutex_;
  mutable std::unique_ptr<const ProfileData> decoded_;
  mutable std::optional<Forest> children_;
};

// Sorts results by start and then longest first, keeping the order of those that tie.
void SortByStart(const ProfileData& data, absl::Span<Index> indices);

// Removes each result from index `first` on for which `keep` returns false. The rest are
// renumbered, and links to a removed result become kNone.
void KeepResults(ProfileData& data, Index first, absl::FunctionRef<bool(Index)> keep);

// Copies an operator, scope or graph of the profile `from` onto `track` of the profile `to`. Its
// name, stack and other table entries are copied too, but its links to other results are dropped.
Result& CopyResult(const ProfileData& from, const Result& result, Index track, ProfileData& to);

// Links each backward event from index `first` on to its forward event: the latest earlier one that
// has the same sequence number and rank.
void LinkSequences(ProfileData& data, Index first);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_PROFILE_DATA_H_
