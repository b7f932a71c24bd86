#include "keyway/profiler_plugin/assemble/log_decoder.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/base/casts.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/profiler_plugin/assemble/hand_overs.h"
#include "keyway/profiler_plugin/assemble/names.h"
#include "keyway/profiler_plugin/assemble/steps.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {
namespace {

// On a fiber, an operator is taken to be inside another only if its stack pointer is less than this
// far below the other's. The stacks of two fibers are assumed to be at least this far apart.
constexpr std::uintptr_t kLargestFrameGap = std::uintptr_t{16} << 10;

}  // namespace

Index Decoding::TrackOf(std::int64_t thread_id) {
  const auto [track, is_new] = tracks.try_emplace(thread_id, data.tracks.size());
  if (is_new) data.tracks.push_back({getpid(), thread_id, false, ""});
  return track->second;
}

// Moves `now_ns_` on. It never goes backwards, even if the thread moves between cores. In a stream
// it also grows by at least 1 ns each time: an event may be written long after its children, and
// only the timestamps then say which began first.
[[gnu::always_inline]] inline void LogDecoder::Advance(std::uint64_t ticks) {
  now_ns_ =
      std::max(now_ns_ + (decoding_->is_stream ? 1 : 0), decoding_->clock.TicksToUnixNs(ticks));
}

[[gnu::always_inline, gnu::flatten]] inline Result& LogDecoder::Add(std::uint64_t ticks) {
  Advance(ticks);
  Result& result = decoding_->data.results.emplace_back();
  result.start_ns = result.end_ns = now_ns_;
  result.track = track_;
  result.parent = Innermost();
  return result;
}

[[gnu::always_inline]] inline void LogDecoder::Forget(Open& open) {
  suspended_ -= open.is_interleaved ? 1 : 0;
  open.index = kNone;
}

[[gnu::always_inline]] inline void LogDecoder::End(Open& open) {
  Result& result = At(open.index);
  result.end_ns = now_ns_;
  if (open.number < first_start_of_step_ && !result.is_async) step_start_ns_ = now_ns_;
  Forget(open);
}

[[gnu::always_inline]] inline void LogDecoder::PopEnded() {
  while (!open_.empty() && HasEnded(open_.back())) open_.pop_back();
  already_interleaved_ = std::min(already_interleaved_, open_.size());
}

[[gnu::always_inline]] inline void LogDecoder::OnStart(const Start& start) {
  ProfileData& data = decoding_->data;
  Names& names = decoding_->names;
  const auto index = static_cast<Index>(data.results.size());
  Result& result = Add(start.ticks);
  result.correlation_id = decoding_->first_id + index;
  next_start_ = start.number + 1;
  const bool has_details = start.end != start.details;
  bool must_nest = false;
  if (start.subject.is_operator) {
    const Names::OperatorName name = names.OfOperator(start.subject);
    result.name = name.name;
    result.Set(OperatorPayload{name.dispatch,
                               has_details ? data.inputs.Add(start.Detail(Tag::kInputs)) : 0});
    must_nest = !name.is_external;
  } else {
    const RepeatedScope scope = start.Scope();
    result.name = names.OfScope(start.subject.id, scope.name);
    scope.graph_id ? result.Set(GraphPayload{*scope.graph_id}) : result.Set(ScopePayload{});
    if (has_details) result.set_arguments(names.OfArguments(start));
  }
  if (has_details) result.stack = names.OfStack(start);
  // An event that is outermost within a take-over is adopted by the hand-over's origin.
  if (!take_overs_.empty() &&
      (open_.empty() || open_.back().number < take_overs_.back().first_start))
    decoding_->hand_overs.AddChild(take_overs_.back().hand_over, index);

  const auto low_bits = static_cast<Word>(start.number & kNumberMask);
  if (TokenIndices* const wanted = decoding_->wanted) {
    if (const auto found = wanted->find(log_->token_prefix | low_bits); found != wanted->end())
      found->second = index;
  }
  // The usual case, with no fiber and no end on another thread to consider.
  if (!has_details && foreign_ends_.empty() && (open_.empty() || open_.back().fiber_frame == 0)) {
    Open& open = open_.emplace_back();
    open.number = start.number;
    open.index = index;
    open.is_operator = start.subject.is_operator;
    open.must_nest = must_nest;
    return;
  }
  Open open{start.number, 0, index, start.subject.is_operator, must_nest};
  FollowFibers(start, open);
  const auto foreign_end = foreign_ends_.find(low_bits);
  if (foreign_end == foreign_ends_.end()) return open_.push_back(open);
  EndElsewhere(open, foreign_end->second);
}

[[gnu::always_inline]] inline void LogDecoder::OnEnd(Word number, std::uint64_t ticks) {
  Advance(ticks);
  if (!open_.empty() && (open_.back().number & kNumberMask) == number) {
    End(open_.back());
  } else {
    EndOutOfOrder(number);
  }
  PopEnded();
}

void LogDecoder::OnOther(Record record) {
  ProfileData& data = decoding_->data;
  if (record.tag() == Tag::kAllocation) {
    const auto allocation = record.As<AllocationRecord>();
    Result& result = Add(allocation.ticks);
    result.name = data.strings.Add(kAllocationName);
    result.Set(AllocationPayload{allocation.address, allocation.bytes,
                                 static_cast<int>(allocation.device)});
  } else if (record.tag() == Tag::kCounter) {
    const auto counter = record.As<CounterRecord>();
    const auto value = absl::bit_cast<double>(counter.value_bits);
    if (!std::isfinite(value)) return static_cast<void>(++decoding_->unusable_counters);
    Advance(counter.ticks);
    data.counters.push_back(
        {data.strings.Add(record.TextAfter<CounterRecord>()), track_, now_ns_, value});
  } else if (record.tag() == Tag::kStep) {
    Advance(record.As<StepRecord>().ticks);
    OnStep(record.As<StepRecord>().finished_step);
  } else if (record.tag() == Tag::kHandOver) {
    OnHandOver(record.As<HandOverRecord>());
  } else if (record.tag() == Tag::kReroute) {
    OnReroute(record.As<RerouteRecord>());
  } else if (record.tag() == Tag::kTakeOver) {
    // The record gives the depth, and not a push or a pop, so that the stack comes right again
    // after records have been lost.
    const auto take_over = record.As<TakeOverRecord>();
    take_overs_.resize(take_over.depth);
    if (take_over.id != 0) take_overs_.back() = {take_over.id, next_start_};
  } else if (const Index marked = InnermostRunning().index; marked != kNone) {
    // The only tags left are kForward and kBackward.
    At(marked).set_sequence(static_cast<Id>(data.sequences.size()));
    data.sequences.push_back({record.As<std::int64_t>(), record.tag() == Tag::kBackward});
  }
}

void LogDecoder::OnReroute(RerouteRecord record) {
  ProfileData& data = decoding_->data;
  const auto open = std::find_if(open_.rbegin(), open_.rend(), [](const Open& each) {
    return each.is_operator && !HasEnded(each);
  });
  if (open == open_.rend()) return;
  Result& result = At(open->index);
  Dispatch dispatch = data.DispatchOf(result);
  // A kernel may redispatch some other operator, which then has no event to correct.
  const std::optional<Operator> op = FindOperatorById(record.operator_id);
  if (!op || op->name() != data.strings[result.name] ||
      op->overload() != data.strings[dispatch.overload])
    return;
  dispatch.backend =
      data.strings.Add(FindKeyNameById(static_cast<std::uint8_t>(record.backend_name_id)));
  if (record.falls_back != 0 && dispatch.fell_back_from == 0)
    dispatch.fell_back_from = dispatch.backend;
  result.As<OperatorPayload>()->dispatch = data.dispatches.Add(dispatch);
}

void LogDecoder::OnStep(std::int64_t finished_step) {
  ProfileData& data = decoding_->data;
  next_step_ = finished_step + 1;
  if (!decoding_->is_stream) {
    marks_.push_back(
        {static_cast<Index>(data.results.size()), Innermost(), now_ns_, finished_step});
    return;
  }
  const std::int64_t start_ns =
      std::max(step_start_ns_, open_.empty() ? 0 : At(Innermost()).start_ns + 1);
  AddStep(finished_step, {std::min(start_ns, now_ns_), now_ns_}, track_, Innermost(), data)
      .correlation_id += decoding_->first_id - 1;
  step_start_ns_ = now_ns_;
  first_start_of_step_ = next_start_;
}

// The innermost event that is running now, even if it will end on another thread.
LogDecoder::Moved LogDecoder::InnermostRunning() {
  while (!moved_.empty() && At(moved_.back().index).end_ns < now_ns_) moved_.pop_back();
  const Moved open =
      open_.empty() ? Moved{0, kNone} : Moved{open_.back().number, open_.back().index};
  return !moved_.empty() && moved_.back().number >= open.number ? moved_.back() : open;
}

void LogDecoder::OnHandOver(HandOverRecord record) {
  Advance(record.ticks);
  const Moved innermost = InnermostRunning();
  HandOvers::Origin origin{0, kNone, 0, log_->thread.id, now_ns_};
  if (!take_overs_.empty() &&
      (innermost.index == kNone || innermost.number < take_overs_.back().first_start)) {
    origin.inherited = take_overs_.back().hand_over;
  } else if (innermost.index != kNone) {
    origin.correlation_id = At(innermost.index).correlation_id;
    // A stream's results do not outlast their batch.
    if (!decoding_->is_stream) origin.result = innermost.index;
  }
  decoding_->hand_overs.AddOrigin(record.id, origin);
}

void LogDecoder::MakeAsync(Index index) { any_async_ = At(index).is_async = true; }

void LogDecoder::Interleave(Open& open) {
  if (!open.is_operator || open.is_interleaved || HasEnded(open)) return;
  open.is_interleaved = true;
  MakeAsync(open.index);
  ++suspended_;
  ++decoding_->interleaved_count;
}

void LogDecoder::InterleaveAllOpen() {
  for (; already_interleaved_ < open_.size(); ++already_interleaved_)
    Interleave(open_[already_interleaved_]);
}

// Detects a switch between fibers. Two fibers' operators can end in an order that looks like
// nesting, so their stack pointers are compared too. An interleaved operator that has not ended may
// resume unseen, so any operator that starts on a fiber meanwhile is interleaved as well.
void LogDecoder::FollowFibers(const Start& start, Open& open) {
  const std::uintptr_t outer = open_.empty() ? 0 : open_.back().fiber_frame;
  if (!open.is_operator) return static_cast<void>(open.fiber_frame = outer);
  if (const std::string_view frame = start.Detail(Tag::kFiber); !frame.empty()) {
    std::memcpy(&open.fiber_frame, frame.data(), frame.size());
  }
  // An external operator may start higher on the stack than the operator around it, since that one
  // may have begun in a function that has since returned.
  const bool is_inside = outer - open.fiber_frame < kLargestFrameGap ||
                         (!open.must_nest && open.fiber_frame - outer < kLargestFrameGap);
  if (outer != 0 && !is_inside) InterleaveAllOpen();
  if (open.fiber_frame != 0 && suspended_ > 0) Interleave(open);
}

void LogDecoder::EndOutOfOrder(Word number) {
  if (const auto found = detached_.find(number); found != detached_.end()) {
    End(found->second);
    detached_.erase(found);
    return;
  }
  Open* const ending = FindOpen(absl::MakeSpan(open_), number, &HasEnded);
  if (ending == nullptr) return;  // A ring has overwritten its start.
  if (!ending->is_operator) {
    MakeAsync(ending->index);
    return End(*ending);
  }
  // Events that are still open when the operator around them ends become async. The operator itself
  // keeps its place in the tree, unless one of those events is another operator, whose time it
  // would then be charged with.
  const auto is_operator = [](const Open& inner) { return inner.is_operator && !HasEnded(inner); };
  if (std::any_of(ending + 1, open_.data() + open_.size(), is_operator)) InterleaveAllOpen();
  for (; &open_.back() != ending; open_.pop_back()) {
    if (HasEnded(open_.back())) continue;
    MakeAsync(open_.back().index);
    detached_.emplace(static_cast<Word>(open_.back().number & kNumberMask), open_.back());
  }
  End(*ending);
}

void LogDecoder::EndElsewhere(Open& open, std::uint64_t ticks) {
  At(open.index).end_ns = std::max(At(open.index).start_ns, decoding_->clock.TicksToUnixNs(ticks));
  MakeAsync(open.index);
  if (open.must_nest) {
    InterleaveAllOpen();
    Interleave(open);
  }
  moved_.push_back({open.number, open.index});
  Forget(open);
}

// Gives each child of an async event its nearest ancestor that is not async as its parent. A parent
// comes before its children, so one pass is enough.
void LogDecoder::LiftChildrenOfAsyncEvents(Index first) {
  auto& results = decoding_->data.results;
  const auto lift = [&results](Index& parent) {
    if (parent != kNone && results[parent].is_async) parent = results[parent].parent;
  };
  for (Index index = first; index < results.size(); ++index) lift(results[index].parent);
  for (StepMark& mark : marks_) lift(mark.innermost);
  for (Index index = first; index < results.size(); ++index) {
    if (results[index].is_async) results[index].parent = kNone;
  }
}

// Copies the events that a stream's previous batch left open into the current batch.
void LogDecoder::Reopen(const ProfileData& previous) {
  ProfileData& data = decoding_->data;
  const auto reopen = [&](Open& open, Index parent) {
    const Result& old = previous.results[open.index];
    open.index = static_cast<Index>(data.results.size());
    Result& result = CopyResult(previous, old, track_, data);
    result.finished = true;
    result.parent = parent;
    any_async_ |= result.is_async;
    if (const Adoption* const adoption = previous.AdoptionOf(old)) {
      result.is_adopted = true;
      data.adoptions.push_back({open.index, kNone, adoption->parent_id,
                                decoding_->TrackOf(previous.tracks[adoption->track].tid),
                                adoption->ns});
    }
  };
  const auto end_if_moved = [this](Open& open) {
    const auto found = foreign_ends_.find(static_cast<Word>(open.number & kNumberMask));
    if (found != foreign_ends_.end() && !HasEnded(open)) EndElsewhere(open, found->second);
  };

  open_.erase(std::remove_if(open_.begin(), open_.end(), &HasEnded), open_.end());
  already_interleaved_ = 0;
  Index parent = kNone;
  for (Open& open : open_) {
    reopen(open, parent);
    parent = open.index;
  }
  for (auto each = detached_.begin(); each != detached_.end();) {
    reopen(each->second, kNone);
    end_if_moved(each->second);
    each = HasEnded(each->second) ? detached_.erase(each) : std::next(each);
  }
  for (Open& open : open_) end_if_moved(open);
  PopEnded();
}

void LogDecoder::Decode(const Committed::Log& log, std::int64_t last_ns, Decoding& decoding,
                        const ProfileData* previous, bool is_last) {
  ProfileData& data = decoding.data;
  decoding_ = &decoding;
  log_ = &log;
  track_ = decoding.TrackOf(log.thread.id);
  data.tracks[track_].name = log.thread.name.data();
  const auto first = static_cast<Index>(data.results.size());
  any_async_ = false;
  marks_ = {{first, kNone, now_ns_, 0}};
  moved_.clear();
  foreign_ends_.clear();
  for (const ForeignEnd& end : log.foreign_ends) foreign_ends_[end.number] = end.ticks;
  if (has_open_events()) Reopen(*previous);

  for (Committed::Segment& segment : log.segments) {
    if (segment.first) position_ = segment.first;
    // After a stream has run out of memory, it has no position until a new chunk begins.
    if (position_) position_ = ReadRecords(segment.words, *position_, *this);
    // Releasing each chunk at once lets the next Results reuse its pages, which lowers peak memory.
    Committed::Release(segment);
  }

  // A record that ended a take-over may be among those dropped. The thread's later events then get
  // no parent on another thread, which is better than a wrong one.
  if (log.was_full) take_overs_.clear();

  last_ns = std::max(last_ns, now_ns_);
  const auto leave_unfinished = [&](const Open& open) {
    if (HasEnded(open)) return;
    At(open.index).end_ns = last_ns;
    At(open.index).finished = false;
  };
  for (const auto& [number, open] : detached_) leave_unfinished(open);
  for (const Open& open : open_) leave_unfinished(open);
  // A stream forgets a log once its thread has exited and all its events have ended.
  is_last |= !log.has_thread && !has_open_events();
  if (is_last && next_step_ >= 0 && (!decoding.is_stream || next_start_ > first_start_of_step_)) {
    now_ns_ = last_ns;
    // Events that began in the last step and are still open go inside it, not around it.
    while (decoding.is_stream && !open_.empty() &&
           (open_.back().number >= first_start_of_step_ || HasEnded(open_.back())))
      open_.pop_back();
    OnStep(next_step_);
  }
  if (any_async_) LiftChildrenOfAsyncEvents(first);
  if (marks_.size() > 1) AddSteps(marks_, track_, data);
}

}  // namespace keyway::profiler::internal
