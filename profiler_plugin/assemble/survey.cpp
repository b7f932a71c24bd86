#include "keyway/profiler_plugin/assemble/survey.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "keyway/profiler_plugin/assemble/flops.h"
#include "keyway/profiler_plugin/assemble/host_stacks.h"
#include "keyway/profiler_plugin/assemble/log_decoder.h"
#include "keyway/profiler_plugin/assemble/loss_warnings.h"
#include "keyway/profiler_plugin/assemble/nesting.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {
namespace {

// A visitor for ReadRecord.
struct Surveyor {
  void OnStart(const Start& start) {
    now = std::max(now, start.ticks);
    ++survey.events;
    if (flops != nullptr) flops->Of(start);
    if (stacks != nullptr) stacks->Keep(HostStackOf(start));
    if (const std::optional<std::uint64_t> ticks = nesting.Begin(start, 0))
      survey.async_events.push_back({start.number, *ticks});
  }
  void OnEnd(Word number, std::uint64_t ticks) {
    now = std::max(now, ticks);
    if (const Nesting::Open* const ended = nesting.End(number); ended != nullptr && ended->is_async)
      survey.async_events.push_back({ended->number, now});
  }
  void OnOther(Record record) {
    if (IsTimed(record.tag())) now = std::max(now, record.As<std::uint64_t>());
    if (record.tag() == Tag::kAllocation && stacks != nullptr) stacks->Keep(ExtrasOf(record).stack);
    if (record.tag() == Tag::kCounter && !IsUsableCounter(record)) {
      ++oddities.unusable_counters;
    } else if (IsInstant(record.tag())) {
      ++survey.events;
    }
  }

  FlopCounts* flops;
  HostStacks* stacks;
  Oddities& oddities;
  LogSurvey survey = {};
  Nesting nesting = {};
  std::uint64_t now = 0;  // As in a LogDecoder, time never goes backwards.
};

}  // namespace

LogSurvey Survey(const Committed::Log& log, std::uint64_t last_ticks, FlopCounts* flops,
                 HostStacks* stacks, Oddities& oddities) {
  Surveyor surveyor{flops, stacks, oddities};
  LogSurvey& survey = surveyor.survey;
  surveyor.nesting.ExpectEnds(log.foreign_ends);
  for (const Committed::Segment& segment : log.segments) {
    Position position = segment.first.value_or(Position());
    const Word* const end = segment.words.end();
    for (const Word* at = segment.words.begin(); at != end;) {
      const Word* const first = at;
      if (!surveyor.nesting.is_on_a_fiber())
        at = ReadLeaves(at, end, position, [](auto... /*leaf*/) {});
      survey.events += (at - first) / 2;
      surveyor.now = std::max(surveyor.now, position.ticks);
      if (at != end) at = ReadRecord(at, end, position, surveyor);
    }
  }
  surveyor.nesting.ForEachOpen([&](const Nesting::Open& open) {
    if (!open.is_async) return;
    survey.async_events.push_back({open.number, std::max(surveyor.now, last_ticks)});
    ++survey.unfinished_async_events;
  });
  std::sort(survey.async_events.begin(), survey.async_events.end(),
            [](const auto& a, const auto& b) { return a.number < b.number; });
  oddities.interleaved_operators += surveyor.nesting.interleaved_count();
  return std::move(survey);
}

}  // namespace keyway::profiler::internal
