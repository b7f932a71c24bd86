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

Decoding::Decoding(ProfileData& profile, TickConverter converter, pid_t process)
    : data(profile), clock(converter), pid(process) {
  for (Index track = 0; track < data.tracks.size(); ++track) {
    if (!data.tracks[track].is_device) tracks[data.tracks[track].tid] = track;
  }
}

Index Decoding::TrackOf(std::int64_t thread_id) {
  const auto [track, is_new] = tracks.try_emplace(thread_id, data.tracks.size());
  if (is_new) data.tracks.push_back({pid, thread_id, false, ""});
  return track->second;
}

// Moves `now_ns_` on. It never goes backwards, even if the thread moves between cores. In a stream
// it also grows by at least 1 ns each time: an event may be written long after its children, and
// only the timestamps then say which began first.
[[gnu::always_inline]] inline void LogDecoder::Advance(std::uint64_t ticks) {
  now_ns_ =
      std::max(now_ns_ + (decoding_->is_stream ? 1 : 0), decoding_->clock.TicksToUnixNs(ticks));
}

// Returns false instead if the record is for a later piece.
[[gnu::always_inline]] inline bool LogDecoder::TryAdvance(std::uint64_t ticks) {
  if (ticks > until_) return next_ticks_ = ticks, false;
  Advance(ticks);
  return true;
}

[[gnu::always_inline, gnu::flatten]] inline Result& LogDecoder::Add() {
  Result& result = decoding_->data.results.emplace_back();
  result.start_ns = result.end_ns = now_ns_;
  result.track = track_;
  result.parent = IndexOf(nesting_.innermost());
  return result;
}

[[gnu::always_inline]] inline void LogDecoder::OnStart(const Start& start) {
  if (!TryAdvance(start.ticks)) return;
  const auto index = static_cast<Index>(decoding_->data.results.size());
  Result& result = Add();
  result.correlation_id = decoding_->first_id + index;
  next_start_ = start.number + 1;
  decoding_->names.Describe(start, {}, result);
  if (decoding_->flops != nullptr && start.subject.is_operator)
    result.As<OperatorPayload>()->flops = decoding_->flops->Of(start);
  // An event that is outermost within a take-over is adopted by the hand-over's origin.
  if (const Nesting::Open* const outer = nesting_.innermost();
      !take_overs_.empty() && (outer == nullptr || outer->number < take_overs_.back().first_start))
    decoding_->hand_overs->AddChild(take_overs_.back().hand_over, index);
  if (TokenIndices* const wanted = decoding_->wanted) {
    const auto found = wanted->find(log_->token_prefix | (start.number & kNumberMask));
    if (found != wanted->end()) found->second = index;
  }
  if (const std::optional<std::uint64_t> ticks = nesting_.Begin(start, index))
    EndElsewhere({start.number, index}, *ticks);
}

[[gnu::always_inline]] inline void LogDecoder::OnEnd(Word number, std::uint64_t ticks) {
  const Nesting::Open* const ended = TryAdvance(ticks) ? nesting_.End(number) : nullptr;
  if (ended == nullptr) return;
  At(ended->index).end_ns = now_ns_;
  if (ended->is_async) {
    any_async_ = At(ended->index).is_async = true;
  } else if (ended->number < first_start_of_step_) {
    step_start_ns_ = now_ns_;
  }
}

void LogDecoder::OnOther(Record record) {
  if (IsTimed(record.tag()) && !TryAdvance(record.As<std::uint64_t>())) return;
  ProfileData& data = decoding_->data;
  if (record.tag() == Tag::kAllocation) {
    const auto allocation = record.As<AllocationRecord>();
    Result& result = Add();
    result.name = data.strings.Add(kAllocationName);
    result.Set(AllocationPayload{allocation.address, allocation.bytes, allocation.device});
    const AllocationExtras extras = ExtrasOf(record);
    if (extras.stack != nullptr) result.stack = decoding_->names.OfHostStack(extras.stack);
    memory_counters_.Add(result, allocation.allocated, extras.reserved, extras.failed_bytes, data);
  } else if (record.tag() == Tag::kCounter) {
    if (!IsUsableCounter(record)) return static_cast<void>(++decoding_->oddities.unusable_counters);
    data.counters.push_back({data.strings.Add(record.TextAfter<CounterRecord>()), track_, now_ns_,
                             absl::bit_cast<double>(record.As<CounterRecord>().value_bits)});
  } else if (record.tag() == Tag::kStep) {
    OnStep(record.As<StepRecord>().finished_step, IndexOf(nesting_.innermost()));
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
  const auto* const open =
      nesting_.InnermostThat([](const auto& each) { return each.is_operator; });
  if (open == nullptr) return;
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

Result& LogDecoder::AddStreamedStep(std::int64_t number, std::int64_t end_ns, Index parent,
                                    Decoding& decoding) const {
  ProfileData& data = decoding.data;
  const std::int64_t start_ns =
      std::max(step_start_ns_, parent == kNone ? 0 : data.results[parent].start_ns + 1);
  Result& step = AddStep(number, {std::min(start_ns, end_ns), end_ns},
                         decoding.TrackOf(log_->thread.id), parent, data);
  step.correlation_id += decoding.first_id - 1;
  return step;
}

void LogDecoder::AddRunningStep(std::int64_t last_ns, Decoding& decoding) const {
  if (next_step_ < 0 || next_start_ <= first_start_of_step_) return;
  const Index parent = IndexOf(nesting_.InnermostThat(
      [this](const Nesting::Open& open) { return open.number < first_start_of_step_; }));
  AddStreamedStep(next_step_, std::max(last_ns, now_ns_), parent, decoding).finished = false;
}

void LogDecoder::OnStep(std::int64_t finished_step, Index innermost) {
  ProfileData& data = decoding_->data;
  next_step_ = finished_step + 1;
  if (!decoding_->is_stream)
    return marks_.push_back(
        {static_cast<Index>(data.results.size()), innermost, now_ns_, finished_step});
  AddStreamedStep(finished_step, now_ns_, innermost, *decoding_);
  step_start_ns_ = now_ns_;
  first_start_of_step_ = next_start_;
}

// The innermost event that is running now, even if it will end on another thread.
LogDecoder::Running LogDecoder::InnermostRunning() {
  while (!moved_.empty() && At(moved_.back().index).end_ns < now_ns_) moved_.pop_back();
  const Nesting::Open* const open = nesting_.innermost();
  if (!moved_.empty() && (open == nullptr || moved_.back().number >= open->number))
    return moved_.back();
  return {open != nullptr ? open->number : 0, IndexOf(open)};
}

void LogDecoder::OnHandOver(HandOverRecord record) {
  const Running innermost = InnermostRunning();
  HandOvers::Origin origin{0, kNone, 0, log_->thread.id, now_ns_};
  if (!take_overs_.empty() &&
      (innermost.index == kNone || innermost.number < take_overs_.back().first_start)) {
    origin.inherited = take_overs_.back().hand_over;
  } else if (innermost.index != kNone) {
    origin.correlation_id = At(innermost.index).correlation_id;
    // A stream's results do not outlast their piece.
    if (!decoding_->is_stream) origin.result = innermost.index;
  }
  decoding_->hand_overs->AddOrigin(record.id, origin);
}

void LogDecoder::EndElsewhere(Running event, std::uint64_t ticks) {
  Result& result = At(event.index);
  result.end_ns = std::max(result.start_ns, decoding_->clock.TicksToUnixNs(ticks));
  any_async_ = result.is_async = true;
  moved_.push_back(event);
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

// Copies the events that the previous piece left open into the current one.
void LogDecoder::Reopen(const ProfileData& previous) {
  ProfileData& data = decoding_->data;
  Index parent = kNone;
  nesting_.ForEachOpen([&](Nesting::Open& open) {
    const Result& old = previous.results[open.index];
    open.index = static_cast<Index>(data.results.size());
    Result& result = CopyResult(previous, old, track_, data);
    result.finished = true;
    result.parent = std::exchange(parent, open.index);
    if (const Adoption* const adoption = previous.AdoptionOf(old)) {
      result.is_adopted = true;
      data.adoptions.push_back({open.index, kNone, adoption->parent_id,
                                decoding_->TrackOf(previous.tracks[adoption->track].tid),
                                adoption->ns});
    }
  });
  nesting_.EndMoved([this](const Nesting::Open& open, std::uint64_t ticks) {
    EndElsewhere({open.number, open.index}, ticks);
  });
}

void LogDecoder::Feed(const Committed::Log& log) {
  log_ = &log;
  segments_ = log.segments;
  // A thread that has made no record since the last time is still shown its chunk.
  if (segments_.size() == 1 && segments_[0].words.empty() && !segments_[0].first) segments_ = {};
  nesting_.ExpectEnds(log.foreign_ends);
}

// A shorter way to do what OnStart and OnEnd would, unless there is more to consider.
[[gnu::flatten]] const Word* LogDecoder::AddLeaves(const Word* at, const Word* end,
                                                   Position& position) {
  if (nesting_.is_on_a_fiber() || !take_overs_.empty() || decoding_->wanted != nullptr) return at;
  const Word* const first = at;
  const auto add = [&](Word subject, std::uint64_t start_ticks, std::uint64_t end_ticks) {
    Advance(start_ticks);
    const std::uint64_t id = decoding_->first_id + decoding_->data.results.size();
    Result& result = Add();
    result.correlation_id = id;
    decoding_->names.Describe({ShortSubject(subject, position), 0, 0, nullptr, nullptr}, {},
                              result);
    Advance(end_ticks);
    result.end_ns = now_ns_;
  };
  at = ReadLeaves(at, end, position, add, until_);
  if (at != first) next_start_ = position.number;
  return at;
}

void LogDecoder::ReadSegments() {
  next_ticks_ = 0;
  for (; !segments_.empty(); segments_.remove_prefix(1), words_read_ = 0) {
    const Committed::Segment& segment = segments_[0];
    if (words_read_ == 0 && segment.first) position_ = segment.first;
    // After a stream has run out of memory, it has no position until a new chunk begins.
    if (!position_) continue;
    Position position = *position_;
    for (const Word* at = segment.words.begin() + words_read_; at != segment.words.end();) {
      if (StartsWithLeaf(at, segment.words.end()))
        at = AddLeaves(at, segment.words.end(), position);
      if (at == segment.words.end()) break;
      const Position before = position;
      const Word* const next = ReadRecord(at, segment.words.end(), position, *this);
      if (next_ticks_ != 0) {
        words_read_ = at - segment.words.begin();
        position_ = before;
        return;
      }
      at = next;
    }
    position_ = position;
  }
}

void LogDecoder::Decode(std::uint64_t until, std::int64_t last_ns, Decoding& decoding,
                        const ProfileData* previous, bool is_last) {
  ProfileData& data = decoding.data;
  decoding_ = &decoding;
  until_ = until;
  track_ = decoding.TrackOf(log_->thread.id);
  data.tracks[track_].name = log_->thread.name.data();
  const auto first = static_cast<Index>(data.results.size());
  const std::uint64_t interleaved_before = nesting_.interleaved_count();
  any_async_ = false;
  marks_ = {{first, kNone, now_ns_, 0}};
  moved_.clear();
  if (has_open_events()) Reopen(*previous);
  ReadSegments();
  decoding.oddities.interleaved_operators += nesting_.interleaved_count() - interleaved_before;

  last_ns = std::max(last_ns, now_ns_);
  nesting_.ForEachOpen([&](const Nesting::Open& open) {
    At(open.index).end_ns = last_ns;
    At(open.index).finished = false;
    any_async_ |= At(open.index).is_async = open.is_async;
  });
  if (until == kToTheEnd) {
    // A record that ended a take-over may be among those dropped. The thread's later events then
    // get no parent on another thread, which is better than a wrong one.
    if (log_->was_full) take_overs_.clear();
    // A stream forgets a log once its thread has exited and all its events have ended.
    is_last |= !log_->has_thread && !has_open_events();
  }
  if (is_last && next_step_ >= 0 && (!decoding.is_stream || next_start_ > first_start_of_step_)) {
    now_ns_ = last_ns;
    // Events that began in the last step and are still open go inside it, not around it.
    OnStep(next_step_, IndexOf(nesting_.InnermostThat([&](const Nesting::Open& open) {
             return !decoding.is_stream || open.number < first_start_of_step_;
           })));
  }
  if (any_async_) LiftChildrenOfAsyncEvents(first);
  if (marks_.size() > 1) AddSteps(marks_, track_, data);
}

}  // namespace keyway::profiler::internal
