#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_RECORDED_LOGS_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_RECORDED_LOGS_H_

#include <memory>

#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/committed.h"

namespace keyway::profiler::internal {

// Returns the data for a Profile that keeps `committed` and `device` as they are. It has their
// losses and warnings, and no events: see Recorded. All the formulas for FLOPs run here.
std::unique_ptr<ProfileData> KeepRecorded(std::unique_ptr<const Committed> committed,
                                          DeviceTrace device = {}, bool with_flops = false);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_RECORDED_LOGS_H_
