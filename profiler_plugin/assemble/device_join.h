// Joins a device's records to the events of a recording.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_DEVICE_JOIN_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_DEVICE_JOIN_H_

#include <cstdint>

#include "keyway/profiler_plugin/assemble/log_decoder.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/clock.h"

namespace keyway::profiler::internal {

// Adds the device's properties, losses and warnings to `header`, and returns how many of its
// records are kept. `first` is when the recording started.
std::uint64_t DescribeDeviceTrace(const DeviceTrace& trace, const ClockSample& first,
                                  ProfileData& header);

// Adds the calls and activities of `trace` to a decoded recording, whose results begin at
// `first_result`. A call's external id is the token of the event that made the call, and `owners`
// maps those tokens to Results.
void AddDeviceTrace(const DeviceTrace& trace, const ClockSample& first, const TokenIndices& owners,
                    Index first_result, Decoding& decoding);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_DEVICE_JOIN_H_
