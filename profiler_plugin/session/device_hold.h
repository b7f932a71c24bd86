// Connects a recording to the DeviceTracer that its session asked for.

#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_DEVICE_HOLD_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_DEVICE_HOLD_H_

#include <atomic>
#include <cstddef>
#include <string>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/device_tracer.h"

namespace keyway::profiler::internal {

struct Device;

// If it is set, it is called before a tracer is taken, so that a holder who was not asked for can
// give way.
inline std::atomic<void (*)()> on_device_wanted{nullptr};

// One recording's exclusive use of a device's tracer. A tracer's failure is not thrown, but becomes
// a warning in the trace that Stop returns.
class DeviceHold {
 public:
  // Starts the tracer called `name`. With an empty name it holds nothing.
  DeviceHold(const std::string& name, const DeviceOptions& options);
  DeviceHold(const DeviceHold&) = delete;
  DeviceHold& operator=(const DeviceHold&) = delete;
  ~DeviceHold();

  bool is_tracing() const { return device_ != nullptr; }

  // Callbacks that push and pop each event's token as the tracer's external id. They must be
  // registered after the recorder's, which make the token.
  Callbacks CallbacksFor(std::size_t slot) const;

  DeviceTrace Stop();

 private:
  Device* device_ = nullptr;
  DeviceTrace nothing_;  // What Stop returns if no tracer started. Its warning says why.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_DEVICE_HOLD_H_
