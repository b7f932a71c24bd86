#include "keyway/profiler_plugin/model/cut.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {
namespace {

// It holds nothing until it is widened.
struct Range {
  void Widen(std::int64_t start, std::int64_t end) {
    from = std::min(from, start);
    to = std::max(to, end);
  }
  bool Has(std::int64_t time) const { return from <= time && time < to; }
  bool Meets(const Result& result) const {
    return Has(result.start_ns) || (result.start_ns < from && from < result.end_ns);
  }

  std::int64_t from = INT64_MAX;
  std::int64_t to = INT64_MIN;
};

void Cut(ProfileData& data, std::map<int, Range> by_rank) {
  const auto range_of = [&](const Result& result) {
    return by_rank[data.tracks[result.track].rank];
  };
  KeepResults(data, 0, [&](Index index) {
    const Result& result = data.results[index];
    const auto* const activity = result.As<DevicePayload>();
    if (activity != nullptr && activity->launch != kNone)
      return range_of(result).Meets(data.results[activity->launch]);
    // Without a launch, the owner's start stands for it.
    if (activity != nullptr && result.parent != kNone)
      return range_of(result).Has(data.results[result.parent].start_ns);
    return range_of(result).Meets(result);
  });
  const auto is_outside = [&](const CounterValue& counter) {
    return !by_rank[data.tracks[counter.track].rank].Has(counter.ns);
  };
  data.counters.erase(std::remove_if(data.counters.begin(), data.counters.end(), is_outside),
                      data.counters.end());
  for (Result& result : data.results) {
    if (!result.is_cpu_time()) continue;
    result.start_ns = std::max(result.start_ns, range_of(result).from);
    result.end_ns = std::min(result.end_ns, range_of(result).to);
  }
}

}  // namespace

void CutToSteps(ProfileData& data, std::int64_t first, std::int64_t last) {
  std::map<int, Range> by_rank;
  Range numbers;
  for (const Result& result : data.results) {
    std::string_view name = data.strings[result.name];
    std::int64_t number = 0;
    if (!result.can_own() || !absl::ConsumePrefix(&name, kStepPrefix) ||
        !absl::SimpleAtoi(name, &number))
      continue;
    numbers.Widen(number, number);
    if (number >= first && number <= last)
      by_rank[data.tracks[result.track].rank].Widen(result.start_ns, result.end_ns);
  }
  if (numbers.from > numbers.to) throw Error("keyway: this trace has no steps. Cut it by time.");
  if (by_rank.empty()) {
    throw Error(absl::StrCat("keyway: this trace has none of those steps. Choose from ",
                             numbers.from, " to ", numbers.to, "."));
  }
  for (const Track& track : data.tracks) {
    if (by_rank.try_emplace(track.rank).second)
      data.warnings.push_back(absl::StrCat(
          "Rank ", track.rank, " has none of the steps that were kept, and is left out."));
  }
  Cut(data, by_rank);
}

void CutToTime(ProfileData& data, std::int64_t from_ns, std::int64_t to_ns) {
  Range whole;
  for (const Result& result : data.results) whole.Widen(result.start_ns, result.end_ns);
  for (const CounterValue& counter : data.counters) whole.Widen(counter.ns, counter.ns);
  const std::int64_t length = data.results.empty() ? 0 : whole.to - whole.from;
  std::map<int, Range> by_rank;
  for (const Track& track : data.tracks) {
    if (from_ns < length)
      by_rank[track.rank] = {whole.from + from_ns, whole.from + std::min(to_ns, length + 1)};
  }
  Cut(data, by_rank);
  if (data.results.empty()) {
    throw Error(absl::StrCat("keyway: this trace has nothing at that time. It lasts ",
                             static_cast<double>(length) / 1e6, " ms."));
  }
}

}  // namespace keyway::profiler::internal
