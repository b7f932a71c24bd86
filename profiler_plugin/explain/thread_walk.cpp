#include "keyway/profiler_plugin/explain/thread_walk.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "keyway/profiler_plugin/analysis/cut.h"
#include "keyway/profiler_plugin/analysis/frames.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/accountant.h"
#include "keyway/profiler_plugin/explain/memory_ledger.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/explain/profile_memory.h"
#include "keyway/profiler_plugin/explain/step_picker.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

namespace {

// A gap between two operators that is longer than this is more than the cost of calling them.
constexpr std::int64_t kLongGapNs = 250'000;
// A driver takes at least this long to make a context, or to load a library of kernels.
constexpr std::int64_t kDeviceStartNs = 50'000'000;

// Times at which something goes on, for questions that come in the order of time.
class Spans {
 public:
  // By their starts.
  void Add(const Result& result) {
    if (spans_.empty() || result.start_ns > spans_.back().to) spans_.emplace_back();
    spans_.back().Widen(result.start_ns, result.end_ns);
  }
  // Also joins spans that are less than `ns` apart.
  void Bridge(std::int64_t ns) {
    for (std::size_t i = 1; i < spans_.size(); ++i) {
      if (spans_[i].from - spans_[i - 1].to < ns) spans_[i - 1].to = spans_[i].from;
    }
  }
  // Whether `ns` is in a span. It lowers `until` to when that next changes.
  bool Contain(std::int64_t ns, std::int64_t& until) {
    while (next_ < spans_.size() && spans_[next_].to <= ns) ++next_;
    if (next_ == spans_.size()) return false;
    const bool is_inside = spans_[next_].Contains(ns);
    until = std::min(until, is_inside ? spans_[next_].to : spans_[next_].from);
    return is_inside;
  }
  // Whether the time last given to Contain is after the first span and before the end of the last.
  bool is_between() const { return next_ > 0 && next_ < spans_.size(); }

 private:
  std::vector<Range> spans_;
  std::size_t next_ = 0;
};

// Goes through the time of one thread, and gives each stretch between two of its events to an
// Accountant.
class ThreadWalk {
 public:
  ThreadWalk(const ProfileData& data, const std::vector<Index>& forward, Index track)
      : data_(data), forward_(forward), track_(track) {
    const Track& own = data.tracks[track];
    for (const Index index : data.order) {
      const Result& result = data.results[index];
      const Track& other = data.tracks[result.track];
      if (other.rank != own.rank) continue;
      if (result.kind() == EventKind::kDeviceActivity) device_work_.Add(result);
      if (!result.is_cpu_time() || other.pid != own.pid) continue;
      has_operators_ |= result.kind() == EventKind::kOperator || result.kind() == EventKind::kGraph;
      if (result.track == track && !result.is_async) {
        events_.push_back(index);
      } else if (IsCollectiveEvent(OpenEventOf(data, result))) {
        collectives_.Add(result);
      }
      if (data_.IsBackward(result)) backward_.Add(result);
    }
    backward_.Bridge(kLongGapNs);
    for (const Index index : data.frame_order) {
      if (data.results[index].track == track) frames_.push_back(index);
    }
  }

  WalkedThread Run(bool at_failure) && {
    accountant_.NoteFirstOperator();
    if (!events_.empty()) now_ns_ = data_.results[events_[0]].start_ns;
    for (const Index index : events_) {
      const Result& result = data_.results[index];
      while (!open_.empty() && data_.results[open_.back().event].end_ns <= result.start_ns) Leave();
      Enter(index);
    }
    while (!open_.empty()) Leave();
    Account account = accountant_.Finish();
    MemoryLedger::Description memory = MemoryOf(data_, track_, step_ends_, forward_, at_failure);
    account.memory = std::move(memory.uses);
    account.notes = std::move(memory.notes);
    if (!has_operators_)
      account.notes.emplace_back("There are no operators, so the time outside them is not judged.");
    const std::int64_t steady_ns = accountant_.steady_steps() > 0 ? first_step_ns_ : INT64_MIN;
    double starting_us = 0;
    for (const auto& [ns, us] : device_starts_) starting_us += ns >= steady_ns ? us : 0;
    return {std::move(account), steady_ns, starting_us};
  }

 private:
  struct Open {
    Index event;
    Id path;   // Equal for equal names of all the open events.
    Index op;  // The outermost open operator, or kNone.
    bool is_step;
  };

  void EndSteps(StepSource source, int count) {
    if (source > source_) source_ = source, first_step_ns_ = now_ns_;
    accountant_.EndSteps(source, count);
    step_ends_.push_back({now_ns_, source, count});
  }

  void Enter(Index index) {
    const Result& result = data_.results[index];
    const std::optional<std::int64_t> step = StepNumberOf(data_.strings[result.name]);
    const bool is_step = step.has_value();
    // What a schedule skipped was not recorded, and nor was the time before a fresh start.
    const bool follows_a_gap =
        step && latest_step_ && (*step < *latest_step_ || *step - 1 > *latest_step_);
    if (follows_a_gap && open_.empty()) now_ns_ = result.start_ns;
    if (follows_a_gap) step_ends_.push_back({result.start_ns, StepSource::kProgram, 0, true});
    AdvanceTo(result.start_ns, index);
    if (is_step) EndSteps(StepSource::kProgram, 0), latest_step_ = step;
    NoteCall(result);
    if (result.kind() == EventKind::kScope && IsOptimizerStep(data_.strings[result.name]))
      optimizer_end_ns_ = result.end_ns;

    const Open outer = open_.empty() ? Open{kNone, 0, kNone, false} : open_.back();
    const Id path =
        is_step ? outer.path
                : paths_.try_emplace({outer.path, result.name}, paths_.size() + 1).first->second;
    open_.push_back({index, path,
                     outer.op == kNone && result.kind() != EventKind::kScope ? index : outer.op,
                     is_step});
  }

  // Without Python, an outermost scope stands for a model's call.
  void NoteCall(const Result& result) {
    const bool is_scope = result.kind() == EventKind::kScope || result.kind() == EventKind::kGraph;
    if (!is_scope || !open_.empty() || !frames_.empty()) return;
    EndSteps(StepSource::kOutermostCall, outermost_calls_.Note(result.name + 1));
  }

  // Two optimizers of one class have one name, so they are told apart by the user's line.
  std::uint64_t OptimizerOf(const Result& result) const {
    const std::vector<std::string> texts = data_.PythonFrames(result.stack);
    const std::vector<std::string_view> frames(texts.begin(), texts.end());
    return absl::HashOf(result.name, UsersLine(frames)) | 1;
  }

  void Leave() {
    const Result& result = data_.results[open_.back().event];
    AdvanceTo(result.end_ns, kNone);
    if (open_.back().is_step && result.finished) EndSteps(StepSource::kProgram, 1);
    if (result.kind() == EventKind::kScope && IsOptimizerStep(data_.strings[result.name]))
      EndSteps(StepSource::kOptimizer, optimizers_.Note(OptimizerOf(result)));
    open_.pop_back();
  }

  // `next` is the event that begins at `ns`, if one does.
  void AdvanceTo(std::int64_t ns, Index next) {
    const Open open = open_.empty() ? Open{kNone, 0, kNone, false} : open_.back();
    const bool is_long_gap = open.op == kNone && ns - now_ns_ > kLongGapNs;
    const Cause gap = !has_operators_ ? Cause::kUnknownGap
                      : is_long_gap   ? Cause::kLongGap
                                      : Cause::kShortGap;
    // A gap has no stack of its own, and is charged to the event after it unless the trace has
    // Python's calls.
    const Index source = open.op != kNone ? forward_[open.op] : next != kNone ? next : open.event;
    while (now_ns_ < ns) {
      std::int64_t backward_changes_ns = INT64_MAX;
      const bool is_backward = backward_.Contain(now_ns_, backward_changes_ns);
      const bool is_in_closure = !is_backward && backward_changes_ns < optimizer_end_ns_;
      std::int64_t until = std::min(ns, backward_changes_ns);
      const bool is_collective = is_long_gap && collectives_.Contain(now_ns_, until);
      const Index frame = is_long_gap ? FrameAt(now_ns_, until) : kNone;
      const Id stack = frame != kNone    ? PathOfFrames()
                       : source != kNone ? data_.results[source].stack
                                         : 0;
      const bool is_tiny =
          open.op != kNone && data_.results[open.op].duration_ns() <= kTinyOperatorNs;
      const bool starts_device = StartsDevice(open, until);
      const double us = static_cast<double>(until - now_ns_) / 1000;
      if (starts_device && device_work_.is_between()) device_starts_.emplace_back(now_ns_, us);
      const auto [key, is_new] =
          keys_.try_emplace({open.path, stack, frame != kNone, gap, is_backward, is_collective,
                             is_tiny, is_in_closure, starts_device});
      if (is_new)
        key->second = MakeKey(
            frame != kNone ? 0 : stack,
            {{}, {}, gap, is_backward, is_collective, is_tiny, is_in_closure, starts_device},
            frame != kNone);
      accountant_.Add(key->second, us);
      now_ns_ = until;
    }
  }

  // Whether the thread is now in a call that starts the GPU's driver or loads a library. Such a
  // call is long, comes before the first step has ended, and runs while the device has no work. It
  // lowers `until` to when the device's work next starts or stops.
  bool StartsDevice(const Open& open, std::int64_t& until) {
    if (open.event == kNone || accountant_.steady_steps() > 0) return false;
    const Result& call = data_.results[open.event];
    return call.kind() == EventKind::kRuntimeCall && call.duration_ns() >= kDeviceStartNs &&
           !WaitsForDevice(OpenEventOf(data_, call)) && !device_work_.Contain(now_ns_, until);
  }

  // The innermost Python call at `ns`, or kNone. It lowers `until` to when that changes.
  Index FrameAt(std::int64_t ns, std::int64_t& until) {
    const auto close = [&](std::int64_t at) {
      while (!open_frames_.empty() && data_.results[open_frames_.back().first].end_ns <= at)
        open_frames_.pop_back();
    };
    for (; next_frame_ < frames_.size() && data_.results[frames_[next_frame_]].start_ns <= ns;
         ++next_frame_) {
      const Result& frame = data_.results[frames_[next_frame_]];
      close(frame.start_ns);
      if (frame.end_ns <= ns) continue;
      const Id outer = open_frames_.empty() ? 0 : PathOfFrames();
      open_frames_.emplace_back(
          frames_[next_frame_],
          paths_.try_emplace({outer, frame.name}, paths_.size() + 1).first->second);
    }
    close(ns);
    if (next_frame_ < frames_.size())
      until = std::min(until, data_.results[frames_[next_frame_]].start_ns);
    if (open_frames_.empty()) return kNone;
    until = std::min(until, data_.results[open_frames_.back().first].end_ns);
    return open_frames_.back().first;
  }
  Id PathOfFrames() const { return open_frames_.back().second; }

  Accountant::Key MakeKey(Id stack, Moment moment, bool uses_frames) {
    // Deeper events and frames than these add nothing, and would make the work grow with the square
    // of the depth.
    constexpr std::size_t kMostEvents = 64;
    std::vector<OpenEvent> events;
    for (std::size_t i = 0; i < std::min(open_.size(), kMostEvents); ++i)
      events.push_back(OpenEventOf(data_, data_.results[open_[i].event]));
    const std::vector<std::string> texts = data_.PythonFrames(stack);
    std::vector<std::string_view> frames(texts.begin(), texts.end());
    for (auto each = open_frames_.rbegin();
         uses_frames && each != open_frames_.rend() && frames.size() < kMaxTextFrames; ++each)
      frames.emplace_back(data_.strings[data_.results[each->first].name]);
    moment.events = events;
    moment.stack = frames;
    return accountant_.KeyOf(moment);
  }

  const ProfileData& data_;
  const std::vector<Index>& forward_;
  const Index track_;
  std::vector<Index> events_;
  std::vector<Index> frames_;
  Spans backward_;     // On any thread of the process.
  Spans collectives_;  // On its other threads.
  Spans device_work_;
  bool has_operators_ = false;

  Accountant accountant_;
  std::int64_t now_ns_ = 0;
  StepSource source_ = StepSource::kNoSteps;
  std::int64_t first_step_ns_ = 0;
  std::vector<std::pair<std::int64_t, double>> device_starts_;  // When, and how long in us.
  std::int64_t optimizer_end_ns_ = INT64_MIN;  // When the latest optimizer step ends.
  std::vector<StepEnd> step_ends_;
  std::vector<Open> open_;
  std::vector<std::pair<Index, Id>> open_frames_;  // Each with the path to it.
  std::size_t next_frame_ = 0;
  support::HashMap<std::pair<Id, Id>, Id> paths_;
  support::HashMap<std::tuple<Id, Id, bool, Cause, bool, bool, bool, bool, bool>, Accountant::Key>
      keys_;
  std::optional<std::int64_t> latest_step_;
  StepPicker optimizers_{StepPicker::kEnd};
  StepPicker outermost_calls_{StepPicker::kStart};
};

}  // namespace

WalkedThread WalkThread(const ProfileData& data, const std::vector<Index>& forward, Index track,
                        bool at_failure) {
  return ThreadWalk(data, forward, track).Run(at_failure);
}

}  // namespace keyway::profiler::internal
