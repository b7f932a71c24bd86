#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_DEVICE_TIME_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_DEVICE_TIME_H_

#include <cstdint>
#include <map>
#include <vector>

#include "keyway/profiler_plugin/device_time.h"
#include "keyway/profiler_plugin/model/profile_data.h"

namespace keyway::profiler::internal {

// DeviceTimes, without the work that began before the time that `from_ns` has for its rank.
std::vector<DeviceTime> DeviceTimesFrom(const ProfileData& data,
                                        const std::map<int, std::int64_t>& from_ns);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_DEVICE_TIME_H_
