// Accumulates the device times and step times of a distributed job. The job's traces are read one
// at a time and then discarded, so that they need not all fit in memory.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_JOB_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_JOB_H_

#include <cstdint>
#include <map>
#include <vector>

#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

// Merges `more` into `rows`, which stay sorted by rank and device. A rank may have one trace for
// each cycle of its schedule. The traces' spans are summed, so the gaps between them do not count
// as idle time.
void AddDeviceTimes(const std::vector<DeviceTime>& more, std::vector<DeviceTime>& rows);

// The shortest and longest duration of one step, over the ranks that ran it.
struct StepTime {
  double min_us;
  double max_us;
  int slowest_rank;
};
using StepTimes = std::map<std::int64_t, StepTime>;  // By step number.

// Returns the times of the profile's steps. A step that never finished is left out.
StepTimes StepTimesOf(const Profile& profile);
void AddStepTimes(const StepTimes& more, StepTimes& steps);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_JOB_H_
