// Joins a device tracer to a recording, and its records to the recording's events.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_DEVICE_LINK_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_DEVICE_LINK_H_

#include <cstddef>
#include <string>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/decoder.h"

namespace keyway::profiler::internal {

struct Device;

// One recording's hold on a device's tracer. A failure is never thrown, but becomes a warning.
class DeviceHold {
 public:
  // Starts the tracer called `name`. With an empty name it holds nothing.
  explicit DeviceHold(const std::string& name);
  DeviceHold(const DeviceHold&) = delete;
  DeviceHold& operator=(const DeviceHold&) = delete;
  ~DeviceHold() { Stop(); }

  bool is_tracing() const { return device_ != nullptr; }

  // Push and pop each event's token. They must be registered after the recorder's.
  Callbacks CallbacksFor(std::size_t slot) const;

  DeviceTrace Stop();

 private:
  Device* device_ = nullptr;
  DeviceTrace nothing_;  // With the reason.
};

// Adds the calls and activities of `trace` to a decoded recording. `owners` has the results of its
// external ids.
void AddDeviceTrace(const DeviceTrace& trace, const TickConverter& clock,
                    const TokenIndices& owners, ProfileData& data);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_DEVICE_LINK_H_
