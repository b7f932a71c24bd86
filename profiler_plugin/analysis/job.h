// What is known of a job whose traces are read one at a time, and then forgotten.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_JOB_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_JOB_H_

#include <cstdint>
#include <map>
#include <vector>

#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

// Adds `more` to rows that are ordered by rank and device. A rank may have a trace for each cycle
// of its schedule, and the time between those counts for nothing.
void AddDeviceTimes(const std::vector<DeviceTime>& more, std::vector<DeviceTime>& rows);

// One step's time on the ranks that have it.
struct StepTime {
  double min_us;
  double max_us;
  int slowest_rank;
};
using StepTimes = std::map<std::int64_t, StepTime>;

// By their numbers. A step that never finished is left out.
StepTimes StepTimesOf(const Profile& profile);
void AddStepTimes(const StepTimes& more, StepTimes& steps);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_JOB_H_
