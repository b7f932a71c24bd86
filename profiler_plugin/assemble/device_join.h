// Joins a device's records to the events of a recording.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_DEVICE_JOIN_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_DEVICE_JOIN_H_

#include "keyway/profiler_plugin/assemble/decoder.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/clock.h"

namespace keyway::profiler::internal {

// Adds the calls and activities of `trace` to a decoded recording. A call's external id is the
// token of the event that made the call, and `owners` maps those tokens to Results.
void AddDeviceTrace(const DeviceTrace& trace, const ClockSample& first, const ClockSample& last,
                    const TokenIndices& owners, ProfileData& data);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_DEVICE_JOIN_H_
