#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_DEVICE_HOLD_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_DEVICE_HOLD_H_

#include <cstddef>
#include <string>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/device_tracer.h"

namespace keyway::profiler::internal {

struct Device;

// One recording's hold on a device's tracer. A failure is never thrown, but becomes a warning.
class DeviceHold {
 public:
  // Starts the tracer called `name`. With an empty name it holds nothing.
  DeviceHold(const std::string& name, const DeviceOptions& options);
  DeviceHold(const DeviceHold&) = delete;
  DeviceHold& operator=(const DeviceHold&) = delete;
  ~DeviceHold();

  bool is_tracing() const { return device_ != nullptr; }

  // Push and pop each event's token. They must be registered after the recorder's.
  Callbacks CallbacksFor(std::size_t slot) const;

  DeviceTrace Stop();

 private:
  Device* device_ = nullptr;
  DeviceTrace nothing_;  // With the reason.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_DEVICE_HOLD_H_
