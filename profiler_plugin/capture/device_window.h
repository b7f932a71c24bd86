#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_DEVICE_WINDOW_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_DEVICE_WINDOW_H_

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/capture/sampler.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/support/helper_thread.h"

namespace keyway::profiler::internal {

// Records a device for a few steady steps of a run that is being sampled. All of a long run would
// cost too much. A window that turns out to hold set-up or a compilation is taken again.
class DeviceWindow {
 public:
  // If `options` names no device, it records CUDA, and only if the program has loaded that.
  DeviceWindow(const Sampler& sampler, Options options);

  // Ends the window if it is open, and opens no other. Safe on any thread.
  void GiveWay() noexcept;

  // Adds what was recorded to the sampler's account, or a note on why nothing was. Call it once.
  void Finish(Account& account);

 private:
  // Runs `work` once no other call of this is running. It returns false, and runs nothing, in a
  // forked child or after 15 seconds of waiting.
  bool Alone(absl::FunctionRef<void()> work);
  void Look();
  void Close();
  void CloseForGood();

  const Sampler& sampler_;
  Options options_;
  const bool is_asked_for_ = !options_.device.empty();
  const pid_t process_ = getpid();
  std::atomic<bool> is_busy_{false};  // Guards all up to `bell_`.

  std::int64_t since_ns_ = 0;  // Of the first operator, and then of the window.
  std::int64_t steps_ = 0;
  std::int64_t compiling_samples_ = 0;
  std::int64_t calm_since_step_ = 0;  // Nothing has been compiled from this step on.
  std::int64_t first_step_ = 0;       // Of the latest window.
  int windows_ = 0;
  bool has_steps_ = false;   // Whether steps had begun before `profile_` did.
  bool is_typical_ = false;  // Whether the latest window has only steady steps.
  bool is_over_ = false;
  std::unique_ptr<Session> session_;
  std::optional<Profile> profile_;

  support::Bell bell_;
  support::HelperThread thread_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_DEVICE_WINDOW_H_
