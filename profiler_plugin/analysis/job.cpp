#include "keyway/profiler_plugin/analysis/job.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

void AddDeviceTimes(const std::vector<DeviceTime>& more, std::vector<DeviceTime>& rows) {
  const auto comes_first = [](const DeviceTime& a, const DeviceTime& b) {
    return std::tie(a.rank, a.device) < std::tie(b.rank, b.device);
  };
  for (const DeviceTime& row : more) {
    const auto place = std::lower_bound(rows.begin(), rows.end(), row, comes_first);
    if (place == rows.end() || comes_first(row, *place)) {
      rows.insert(place, row);
      continue;
    }
    for (const auto field :
         {&DeviceTime::span_us, &DeviceTime::busy_us, &DeviceTime::idle_us, &DeviceTime::compute_us,
          &DeviceTime::communication_us, &DeviceTime::memory_us, &DeviceTime::overlapped_us}) {
      (*place).*field += row.*field;
    }
  }
}

StepTimes StepTimesOf(const Profile& profile) {
  const ProfileData& data = ProfileData::Of(profile);
  StepTimes steps;
  for (const Result& result : data.results) {
    if (!result.can_own() || !result.finished) continue;
    if (const std::optional<std::int64_t> number = StepNumberOf(data.strings[result.name])) {
      const double us = static_cast<double>(result.duration_ns()) / 1000;
      AddStepTimes({{*number, {us, us, data.tracks[result.track].rank}}}, steps);
    }
  }
  return steps;
}

void AddStepTimes(const StepTimes& more, StepTimes& steps) {
  for (const auto& [number, time] : more) {
    StepTime& known = steps.try_emplace(number, time).first->second;
    known.min_us = std::min(known.min_us, time.min_us);
    if (time.max_us > known.max_us) known = {known.min_us, time.max_us, time.slowest_rank};
  }
}

}  // namespace keyway::profiler::internal
