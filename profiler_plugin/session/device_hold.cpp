#include "keyway/profiler_plugin/session/device_hold.h"

#include <pthread.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/recorder/recorder.h"
#include "keyway/support/settings_lock.h"
#include "keyway/support/try.h"

// This function's address is null unless @keyway//:cupti is linked. It is called from here because
// KEYWAY_PROFILE may start a session before that library's own constructor has run. Only the first
// call does anything.
namespace keyway::cupti {
[[gnu::weak]] void RegisterTracer();
}  // namespace keyway::cupti

namespace keyway::profiler {
namespace internal {

// A registered tracer. It is never freed, so that a callback can still pop an id after its session
// has gone.
struct Device {
  Device(std::string_view device_name, DeviceTracer& device_tracer)
      : name(device_name), tracer(device_tracer) {}

  const std::string name;
  DeviceTracer& tracer;
  std::atomic<bool> is_held{false};
  std::atomic<std::size_t> slot{0};  // The slot of the recording that holds it.
};

namespace {

// Newest first, so that a later registration hides an earlier one of the same name.
std::deque<Device>& Devices() ABSL_EXCLUSIVE_LOCKS_REQUIRED(support::SettingsMutex()) {
  static absl::NoDestructor<std::deque<Device>> devices;
  return *devices;
}

Device* FindDevice(std::string_view name) {
  const auto lock = support::LockSettings();
  for (Device& device : Devices()) {
    if (absl::EqualsIgnoreCase(device.name, name)) return &device;
  }
  return nullptr;
}

}  // namespace

DeviceHold::DeviceHold(const std::string& name, const DeviceOptions& options) {
  if (name.empty()) return;
  if (const auto make_way = on_device_wanted.load()) make_way();
  if (&cupti::RegisterTracer != nullptr) cupti::RegisterTracer();
  Device* const device = FindDevice(name);
  std::string problem;
  if (device == nullptr) {
    problem = "no tracer for it is linked. For \"cuda\", depend on @keyway//:cupti.";
  } else if (device->is_held.exchange(true)) {
    problem = "another session is tracing it. Stop that one first.";
  } else {
    try {
      device->tracer.Configure(options);
      device->tracer.Start();
      device_ = device;
      return;
    } catch (const std::exception& error) {
      device->is_held = false;
      problem = error.what();
    }
  }
  nothing_.warnings.push_back(
      absl::StrCat("No ", absl::AsciiStrToUpper(name), " activity was recorded: ", problem));
}

DeviceHold::~DeviceHold() {
  support::Try(nullptr, [this] { Stop(); });
}

Callbacks DeviceHold::CallbacksFor(std::size_t slot) const {
  device_->slot = slot;
  Callbacks callbacks;
  callbacks.context = device_;
  callbacks.reads_inputs = callbacks.may_block = false;
  callbacks.is_immortal = true;
  // An event's state is the thread that pushed its id. Each thread has its own stack of ids, so an
  // event that ends on another thread must not pop.
  callbacks.start = [](const Event& /*event*/, void* context) -> std::uint64_t {
    Device& device = *static_cast<Device*>(context);
    return device.tracer.PushExternalId(LatestToken(device.slot)) ? pthread_self() : 0;
  };
  callbacks.end = [](const Event& /*event*/, void* context, std::uint64_t pusher) {
    if (pusher == pthread_self()) static_cast<Device*>(context)->tracer.PopExternalId();
  };
  return callbacks;
}

DeviceTrace DeviceHold::Stop() {
  DeviceTrace trace = std::move(nothing_);
  if (Device* const device = std::exchange(device_, nullptr)) {
    const absl::Cleanup release = [device] { device->is_held = false; };
    try {
      trace = device->tracer.Stop();
    } catch (const std::exception& error) {
      trace.warnings.push_back(absl::StrCat("The device's activity was lost: ", error.what()));
    }
  }
  return trace;
}

}  // namespace internal

void RegisterDeviceTracer(std::string_view name, DeviceTracer& tracer) {
  const auto lock = support::LockSettings();
  internal::Devices().emplace_front(name, tracer);
}

}  // namespace keyway::profiler
