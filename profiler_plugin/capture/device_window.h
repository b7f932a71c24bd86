#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_DEVICE_WINDOW_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_DEVICE_WINDOW_H_

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "keyway/profiler_plugin/capture/sampler.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/support/helper_thread.h"

namespace keyway::profiler::internal {

// Records a device for a few steady steps of a run that is being sampled. All of a long run would
// cost too much.
class DeviceWindow {
 public:
  // If `options` names no device, it records CUDA, and only if the program has loaded that and
  // steps no profiler of its own.
  DeviceWindow(const Sampler& sampler, Options options);

  // Adds what was recorded to the sampler's account, or a note on why nothing was. Call it once.
  void Finish(Account& account);

 private:
  void Look();

  const Sampler& sampler_;
  Options options_;
  const bool is_asked_for_ = !options_.device.empty();
  const pid_t process_ = getpid();
  std::int64_t since_ns_ = 0;  // Of the first operator, and then of the recording.
  std::int64_t first_step_ = 0;
  std::unique_ptr<Session> session_;
  std::optional<Profile> profile_;
  std::atomic<bool> is_looking_{false};
  std::atomic<bool> is_finishing_{false};
  support::Bell bell_;
  support::HelperThread thread_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_DEVICE_WINDOW_H_
