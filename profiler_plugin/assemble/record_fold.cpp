#include "keyway/profiler_plugin/assemble/record_fold.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "keyway/profiler_plugin/analysis/row_table.h"
#include "keyway/profiler_plugin/analysis/thread_fold.h"
#include "keyway/profiler_plugin/assemble/log_decoder.h"
#include "keyway/profiler_plugin/assemble/survey.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {

RecordFold::RecordFold(Decoding& decoding, RowTable& table)
    : decoding_(decoding),
      table_(table),
      finder_(decoding.data, table),
      details_{table.options().group_by_shapes, table.options().group_by_stack > 0, false} {}

[[gnu::always_inline]] inline std::int64_t RecordFold::Advance(std::uint64_t ticks) {
  return now_ns_ = std::max(now_ns_, decoding_.clock.TicksToUnixNs(ticks));
}

[[gnu::noinline]] RowSums& RecordFold::RowOf(const Start& start, bool is_async) {
  Result result;
  result.track = track_;
  result.is_async = is_async;
  decoding_.names.Describe(start, details_, result);
  RowSums& row = finder_.Of(result, result.stack);
  has_scopes_like_steps_ |=
      !start.subject.is_operator && !is_async && IsStep(decoding_.data.strings[result.name]);
  return row;
}

[[gnu::always_inline]] inline RowSums& RecordFold::RowOf(Word subject, const Position& position) {
  Recent& recent = recent_[subject % recent_.size()];
  if (__builtin_expect(recent.subject == subject, 1)) return *recent.row;
  RowSums& row = RowOf(Start{ShortSubject(subject, position), 0, 0, nullptr, nullptr}, false);
  // The backend is in the keys, which are not in the subject.
  if (!table_.options().group_by_backend) recent = {subject, &row};
  return row;
}

template <class Payload>
RowSums& RecordFold::RowNamed(std::string_view name) {
  Result result;
  result.Set(Payload{});
  result.name = decoding_.data.strings.Add(name);
  result.track = track_;
  return finder_.Of(result, 0);
}

[[gnu::always_inline]] inline void RecordFold::OnStart(const Start& start) {
  const std::int64_t start_ns = Advance(start.ticks);
  const Subject subject = start.subject;
  const bool is_async = !async_events_.empty() && async_events_[0].number == start.number;
  const bool is_plain = !is_async && subject.id < kShortIdLimit &&
                        (subject.is_operator || subject.id != 0) &&
                        (start.details == start.end || (!details_.inputs && !details_.stack));
  RowSums& row =
      is_plain ? RowOf(subject.id + (subject.is_operator ? 0 : kShortIdLimit), {0, 0, subject.keys})
               : RowOf(start, is_async);
  const std::uint64_t flops = decoding_.flops != nullptr ? decoding_.flops->Of(start) : 0;
  if (!is_async) return fold_.Enter(row, start_ns, start.number & kNumberMask, flops);
  const std::int64_t end_ns = decoding_.clock.TicksToUnixNs(async_events_[0].end_ticks);
  ThreadFold::AddAsync(row, start_ns, std::max(start_ns, end_ns), flops);
  async_events_.remove_prefix(1);
}

[[gnu::always_inline]] inline void RecordFold::OnEnd(Word number, std::uint64_t ticks) {
  const std::int64_t end_ns = Advance(ticks);
  // Any other end is that of an async event, or of one whose start a ring has overwritten.
  if (fold_.has_open_events() && fold_.innermost_tag() == number) fold_.Leave(end_ns);
}

void RecordFold::OnOther(Record record) {
  if (IsTimed(record.tag())) Advance(record.As<std::uint64_t>());
  has_reroutes_ |= record.tag() == Tag::kReroute;
  if (record.tag() == Tag::kAllocation) {
    const auto allocation = record.As<AllocationRecord>();
    fold_.AddAllocation(now_ns_, allocation.bytes, allocation.device);
  } else if (record.tag() == Tag::kStep) {
    if (steps_ == nullptr) steps_ = &RowNamed<ScopePayload>(kStepPrefix);
    has_steps_ = true;
    fold_.EndStep(*steps_, now_ns_);
  }
}

// A leaf is never async. The clock and the time are copied so that they can stay in registers.
[[gnu::noinline]] const Word* RecordFold::AddLeaves(const Word* at, const Word* end,
                                                    Position& position) {
  const TickConverter clock = decoding_.clock;
  std::int64_t now_ns = now_ns_;
  at = ReadLeaves(at, end, position,
                  [&](Word subject, std::uint64_t start, std::uint64_t finish)
                      __attribute__((always_inline)) {
                        const std::int64_t start_ns = std::max(now_ns, clock.TicksToUnixNs(start));
                        now_ns = std::max(start_ns, clock.TicksToUnixNs(finish));
                        fold_.AddLeaf(RowOf(subject, position), start_ns, now_ns);
                      });
  now_ns_ = now_ns;
  return at;
}

void RecordFold::Add(const Committed::Log& log, const LogSurvey& survey, std::int64_t first_ns,
                     std::int64_t last_ns) {
  track_ = decoding_.TrackOf(log.thread.id);
  if (table_.options().group_by_thread) recent_.fill({});
  now_ns_ = first_ns;
  fold_ = ThreadFold(first_ns);
  async_events_ = survey.async_events;
  steps_ = nullptr;
  for (const Committed::Segment& segment : log.segments) {
    Position position = segment.first.value_or(Position());
    const Word* const end = segment.words.end();
    for (const Word* at = segment.words.begin(); at != end;) {
      if (StartsWithLeaf(at, end)) at = AddLeaves(at, end, position);
      if (at != end) at = ReadRecord(at, end, position, *this);
    }
  }
  table_.unfinished_events +=
      survey.unfinished_async_events + fold_.Finish(std::max(last_ns, now_ns_), steps_,
                                                    RowNamed<AllocationPayload>(kAllocationName));
  table_.last_end_ns = std::max(table_.last_end_ns, fold_.last_end_ns());
}

}  // namespace keyway::profiler::internal
