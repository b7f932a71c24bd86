#include "keyway/profiler_plugin/assemble/decoder.h"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/assemble/loss_warnings.h"
#include "keyway/profiler_plugin/assemble/names.h"
#include "keyway/profiler_plugin/assemble/steps.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {
namespace {

// On a fiber, an operator is taken to be inside another only if its frame is this close below. The
// stacks of two fibers are at least as far apart.
constexpr std::uintptr_t kLargestFrameGap = std::uintptr_t{16} << 10;

// Replays one thread's records against a stack of its open events, in time that is linear however
// the events overlap.
//
// An event that does not nest is async: it stands outside the tree, and has no self time. A scope
// is async if it ends out of order or on another thread. Operators overlap when one yields to
// another fiber. Then there is no telling whose time was whose, so every operator that is open on
// the thread is async, and is called interleaved here.
class LogDecoder {
 public:
  LogDecoder(const Committed& committed, const Committed::Log& log, Index track, Names& names,
             ProfileData& data, TokenIndices& wanted)
      : log_(log),
        clock_(committed.first, committed.last),
        stop_ns_(committed.last.unix_ns),
        track_(track),
        names_(names),
        data_(data),
        results_(data.results),
        wanted_(wanted),
        first_(static_cast<Index>(results_.size())),
        // Earlier events are cut to this, or their overwritten children would become their self
        // time.
        now_ns_(clock_.TicksToUnixNs(std::max(committed.first.ticks, log.complete_since))),
        first_mark_{first_, kNone, now_ns_, 0} {
    for (const ForeignEnd& end : log.foreign_ends) foreign_ends_[end.number] = end.ticks;
  }

  // Returns how many operators were interleaved.
  std::uint64_t Decode() {
    for (Committed::Segment& segment : log_.segments) {
      ReadRecords(segment.words, segment.first_number, *this);
      // The next results can have these pages, which lowers the peak and spares fresh ones.
      Committed::Release(segment);
    }
    now_ns_ = std::max(now_ns_, stop_ns_);
    for (const auto& [number, open] : detached_) LeaveUnfinished(open);
    for (const Open& open : open_) {
      if (!HasEnded(open)) LeaveUnfinished(open);
    }
    if (!marks_.empty()) Mark(marks_.back().finished_step + 1);
    if (any_async_) LiftChildrenOfAsyncEvents();
    if (!marks_.empty()) AddSteps(marks_, track_, data_);
    return interleaved_count_;
  }

  void OnStart(const Start& start) {
    Open open{start.number, 0, static_cast<Index>(results_.size())};
    Result& result = Add(start.record.ticks());
    result.correlation_id = open.index + 1;
    const bool has_details = start.end != start.record.end();
    if (start.record.tag() == Tag::kOperator) {
      const Names::OperatorName name = names_.OfOperator(start.record.operator_id());
      result.name = name.name;
      result.payload = OperatorPayload{
          name.overload, name.is_external ? 0 : names_.OfKey(start.record.key_name_id()),
          has_details ? data_.inputs.Add(start.Detail(Tag::kInputs)) : 0};
      open.is_operator = true;
      open.must_nest = !name.is_external;
    } else {
      const RepeatedScope scope = start.Scope();
      result.name = names_.OfScope(start.record.data(), scope.name);
      result.payload = ScopePayload{};
      if (scope.graph_id) result.payload = GraphPayload{*scope.graph_id};
    }
    if (has_details) result.stack = names_.OfStack(start);
    if (has_details || (!open_.empty() && open_.back().fiber_frame != 0)) FollowFibers(start, open);

    const auto low_bits = static_cast<Word>(start.number & kDataMask);
    if (!wanted_.empty()) {
      if (const auto found = wanted_.find(log_.tag | low_bits); found != wanted_.end())
        found->second = open.index;
    }
    if (!foreign_ends_.empty() && foreign_ends_.count(low_bits) != 0) {
      result.end_ns = std::max(now_ns_, clock_.TicksToUnixNs(foreign_ends_[low_bits]));
      MakeAsync(open.index);
      if (open.must_nest) {
        InterleaveAllOpen();
        Interleave(open);
      }
      return Forget(open);
    }
    open_.push_back(open);
  }

  void OnEnd(Record record) {
    Advance(record.ticks());
    if (!open_.empty() && (open_.back().number & kDataMask) == record.data()) {
      End(open_.back());
    } else {
      EndOutOfOrder(record.data());
    }
    while (!open_.empty() && HasEnded(open_.back())) open_.pop_back();
    already_interleaved_ = std::min(already_interleaved_, open_.size());
  }

  void OnOther(Record record) {
    if (record.tag() == Tag::kAllocation) {
      const auto allocation = record.As<AllocationRecord>();
      Result& result = Add(allocation.ticks);
      result.name = data_.strings.Add(kAllocationName);
      result.payload = AllocationPayload{allocation.address, allocation.bytes,
                                         static_cast<int>(allocation.device)};
    } else if (record.tag() == Tag::kStep) {
      const auto step = record.As<StepRecord>();
      Advance(step.ticks);
      if (marks_.empty()) marks_.push_back(first_mark_);
      Mark(step.finished_step);
    } else if (record.tag() != Tag::kNumber && !open_.empty()) {
      results_[open_.back().index].set_sequence(static_cast<Id>(data_.sequences.size()));
      data_.sequences.push_back({record.As<std::int64_t>(), record.tag() == Tag::kBackward});
    }
  }

 private:
  struct Open {
    std::uint64_t number;
    // The stack pointer of this operator, or of the one around this scope, if that is on a fiber.
    std::uintptr_t fiber_frame;
    Index index;  // kNone once it has ended, until the events above it have too.
    bool is_operator = false;
    bool must_nest = false;  // An external operator may end in any order.
    bool is_interleaved = false;
  };

  static bool HasEnded(const Open& open) { return open.index == kNone; }

  // Time never runs backwards on a thread, even if it moves between cores.
  void Advance(std::uint64_t ticks) { now_ns_ = std::max(now_ns_, clock_.TicksToUnixNs(ticks)); }

  Index Innermost() const { return open_.empty() ? kNone : open_.back().index; }

  Result& Add(std::uint64_t ticks) {
    Advance(ticks);
    Result& result = results_.emplace_back();
    result.start_ns = result.end_ns = now_ns_;
    result.track = track_;
    result.parent = Innermost();
    return result;
  }

  void Mark(std::int64_t finished_step) {
    marks_.push_back({static_cast<Index>(results_.size()), Innermost(), now_ns_, finished_step});
  }

  void End(Open& open) {
    results_[open.index].end_ns = now_ns_;
    Forget(open);
  }
  void Forget(Open& open) {
    suspended_ -= open.is_interleaved ? 1 : 0;
    open.index = kNone;
  }
  void LeaveUnfinished(const Open& open) {
    results_[open.index].end_ns = now_ns_;
    results_[open.index].finished = false;
  }

  void MakeAsync(Index index) { any_async_ = results_[index].is_async = true; }

  void Interleave(Open& open) {
    if (!open.is_operator || open.is_interleaved || HasEnded(open)) return;
    open.is_interleaved = true;
    MakeAsync(open.index);
    ++suspended_;
    ++interleaved_count_;
  }
  void InterleaveAllOpen() {
    for (; already_interleaved_ < open_.size(); ++already_interleaved_)
      Interleave(open_[already_interleaved_]);
  }

  // Two fibers' operators can also end in an order that looks like nesting, so their stacks are
  // compared too. While one is suspended, it may have run during any other operator on a fiber.
  void FollowFibers(const Start& start, Open& open) {
    const std::uintptr_t outer = open_.empty() ? 0 : open_.back().fiber_frame;
    if (!open.is_operator) return static_cast<void>(open.fiber_frame = outer);
    if (const std::string_view frame = start.Detail(Tag::kFiber); !frame.empty()) {
      std::memcpy(&open.fiber_frame, frame.data(), frame.size());
    }
    // An external operator may have begun in a function that has returned since.
    const bool is_inside = outer - open.fiber_frame < kLargestFrameGap ||
                           (!open.must_nest && open.fiber_frame - outer < kLargestFrameGap);
    if (outer != 0 && !is_inside) InterleaveAllOpen();
    if (open.fiber_frame != 0 && suspended_ > 0) Interleave(open);
  }

  void EndOutOfOrder(Word low_bits) {
    if (const auto found = detached_.find(low_bits); found != detached_.end()) {
      End(found->second);
      detached_.erase(found);
      return;
    }
    Open* const ending = FindOpen(absl::MakeSpan(open_), low_bits, &HasEnded);
    if (ending == nullptr) return;  // A ring has overwritten its start.
    if (!ending->is_operator) {
      MakeAsync(ending->index);
      return End(*ending);
    }
    // What an operator leaves open is async. The operator itself keeps its place in the tree,
    // unless another operator ran meanwhile, whose time it would then be given.
    const auto is_operator = [](const Open& inner) {
      return inner.is_operator && !HasEnded(inner);
    };
    if (std::any_of(ending + 1, open_.data() + open_.size(), is_operator)) InterleaveAllOpen();
    for (; &open_.back() != ending; open_.pop_back()) {
      if (HasEnded(open_.back())) continue;
      MakeAsync(open_.back().index);
      detached_.emplace(static_cast<Word>(open_.back().number & kDataMask), open_.back());
    }
    End(*ending);
  }

  // A parent comes before its children, so one pass finds each event's nearest ancestor in the
  // tree.
  void LiftChildrenOfAsyncEvents() {
    const auto lift = [this](Index& parent) {
      if (parent != kNone && results_[parent].is_async) parent = results_[parent].parent;
    };
    for (Index index = first_; index < results_.size(); ++index) lift(results_[index].parent);
    for (StepMark& mark : marks_) lift(mark.innermost);
    for (Index index = first_; index < results_.size(); ++index) {
      if (results_[index].is_async) results_[index].parent = kNone;
    }
  }

  const Committed::Log& log_;
  const TickConverter clock_;
  const std::int64_t stop_ns_;
  const Index track_;
  Names& names_;
  ProfileData& data_;
  support::BigVector<Result>& results_;
  TokenIndices& wanted_;
  const Index first_;
  support::HashMap<Word, std::uint64_t> foreign_ends_;  // Ticks, by the low bits of a number.

  std::int64_t now_ns_;
  const StepMark first_mark_;
  std::vector<StepMark> marks_;
  std::vector<Open> open_;
  support::HashMap<Word, Open>
      detached_;  // Async events that have outlived an operator around them.
  bool any_async_ = false;
  std::size_t already_interleaved_ = 0;  // This many at the bottom of `open_` need no second look.
  std::size_t suspended_ = 0;            // Interleaved operators that have not ended.
  std::uint64_t interleaved_count_ = 0;
};

}  // namespace

void Decode(Committed& committed, ProfileData& data, TokenIndices& wanted) {
  Names names(data);
  support::HashMap<std::int64_t, Index> tracks;
  AddLosses(committed, data);
  std::uint64_t interleaved = 0;
  for (const Committed::Log& log : committed.logs) {
    if (log.most_events == 0) continue;
    const auto [track, is_new] = tracks.emplace(log.thread.id, data.tracks.size());
    if (is_new) data.tracks.push_back({getpid(), log.thread.id, false, log.thread.name.data()});
    interleaved += LogDecoder(committed, log, track->second, names, data, wanted).Decode();
  }
  if (interleaved > 0) {
    data.warnings.push_back(absl::StrCat(
        interleaved,
        " operator(s) overlapped on one thread, as they do on fibers that yield. They are async: ",
        "each has its time from start to end, and no self time."));
  }
  LinkSequences(data, 0);
}

}  // namespace keyway::profiler::internal
