#include "keyway/profiler_plugin/analysis/cut.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {
namespace {

std::int64_t LengthOf(Range range) { return range.from > range.to ? 0 : range.to - range.from; }

// Keeps what falls within each rank's range. A rank that has no range loses all its events.
void Cut(ProfileData& data, std::map<int, Range> by_rank) {
  const auto range_of = [&](const Result& result) {
    return by_rank[data.tracks[result.track].rank];
  };
  const auto overlaps = [](Range range, const Result& result) {
    return range.Overlaps(result.start_ns, result.end_ns);
  };
  KeepResults(data, 0, [&](Index index) {
    const Result& result = data.results[index];
    const auto* const activity = result.As<DevicePayload>();
    if (activity != nullptr && activity->launch != kNone)
      return overlaps(range_of(result), data.results[activity->launch]);
    // If the launch was not recorded, use the start of the operator or scope that owns the work.
    if (activity != nullptr && result.parent != kNone)
      return range_of(result).Contains(data.results[result.parent].start_ns);
    return overlaps(range_of(result), result);
  });
  const auto is_outside = [&](const CounterValue& counter) {
    return !by_rank[data.tracks[counter.track].rank].Contains(counter.ns);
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
  Range step_numbers;
  for (const Result& result : data.results) {
    const std::optional<std::int64_t> number = StepNumberOf(data.strings[result.name]);
    if (!result.can_own() || !number) continue;
    step_numbers.Widen(*number, *number);
    if (*number >= first && *number <= last)
      by_rank[data.tracks[result.track].rank].Widen(result.start_ns, result.end_ns);
  }
  if (step_numbers.from > step_numbers.to)
    throw Error("keyway: this trace has no steps. Cut it by time.");
  if (by_rank.empty()) {
    throw Error(absl::StrCat("keyway: this trace has none of those steps. Choose from ",
                             step_numbers.from, " to ", step_numbers.to, "."));
  }
  for (const Track& track : data.tracks) {
    if (by_rank.try_emplace(track.rank).second)
      data.warnings.push_back(absl::StrCat(
          "Rank ", track.rank, " has none of the steps that were kept, and is left out."));
  }
  Cut(data, by_rank);
}

Range ExtentOf(const ProfileData& data, Range whole) {
  for (const Result& result : data.results) whole.Widen(result.start_ns, result.end_ns);
  for (const CounterValue& counter : data.counters) whole.Widen(counter.ns, counter.ns);
  return whole;
}

Range PartOf(Range whole, std::int64_t from_ns, std::int64_t to_ns) {
  if (from_ns >= LengthOf(whole)) return {};
  return {whole.from + from_ns, whole.from + std::min(to_ns, LengthOf(whole) + 1)};
}

void CutToTime(ProfileData& data, Range part, Range whole) {
  std::map<int, Range> by_rank;
  for (const Track& track : data.tracks) by_rank[track.rank] = part;
  Cut(data, by_rank);
  if (data.results.empty() && data.counters.empty()) {
    throw Error(absl::StrCat("keyway: this trace has nothing at that time. It lasts ",
                             static_cast<double>(LengthOf(whole)) / 1e6, " ms."));
  }
}

}  // namespace keyway::profiler::internal
