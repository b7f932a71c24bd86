#include "keyway/profiler_plugin/capture/device_window.h"

#include <dlfcn.h>
#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/capture/sampler.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/explain/profile_accounts.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/thread_statistics.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/profiler_plugin/session/step_marks.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {

namespace {

constexpr std::int64_t kSecondNs = 1'000'000'000;

bool HasOwnProfiler() { return step_marks[static_cast<std::size_t>(StepSource::kProgram)] != 0; }

bool HasLoadedCuda() {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver != nullptr) dlclose(driver);
  return driver != nullptr;
}

}  // namespace

DeviceWindow::DeviceWindow(const Sampler& sampler, Options options)
    : sampler_(sampler), options_(std::move(options)), thread_("device", bell_, [this] {
        // A device's tracer does not survive a fork. The child must not go on recording, nor touch
        // a session that its parent was starting or stopping.
        if (process_ != getpid()) return is_looking_ ? void() : session_.reset();
        is_looking_ = true;
        if (!is_finishing_) support::Try(nullptr, [this] { Look(); });
        is_looking_ = false;
      }) {}

void DeviceWindow::Look() {
  if (profile_ || ThreadStatistics::Newest() == nullptr) return;
  // Only one profiler can have the device.
  const bool must_yield = !is_asked_for_ && HasOwnProfiler();
  if (since_ns_ == 0) since_ns_ = MonotonicNs();
  const std::int64_t elapsed_ns = MonotonicNs() - since_ns_;
  const std::int64_t steps = sampler_.steady_steps();
  if (session_) {
    if (!must_yield && elapsed_ns < 5 * kSecondNs &&
        (elapsed_ns < kSecondNs / 2 || steps < first_step_ + 3))
      return;
    profile_ = session_->Stop();
    return;
  }
  // Without steps, set-up is given some time to pass.
  if (must_yield || (steps < 2 && elapsed_ns < 30 * kSecondNs) ||
      (!is_asked_for_ && !HasLoadedCuda()))
    return;
  if (!is_asked_for_) options_.device = "cuda";
  session_ = std::make_unique<Session>(options_);
  since_ns_ = MonotonicNs();
  first_step_ = steps;
}

void DeviceWindow::Finish(Account& account) {
  // Stopping a session may take seconds, and the exit hook would take a join that long for a
  // deadlock.
  is_finishing_ = true;
  while (is_looking_ && process_ == getpid())
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  thread_.Stop();
  if (process_ != getpid()) return;
  if (session_ && !profile_) profile_ = session_->Stop();
  if (!profile_) {
    if (is_asked_for_ || HasLoadedCuda())
      account.notes.push_back(
          absl::StrCat("The device is not judged, since the program ",
                       HasOwnProfiler() ? "has a profiler of its own" : "had too few steps",
                       ". KEYWAY_PROFILE=explain,t.json,device=cuda records all of it."));
    return;
  }
  for (std::string& warning : profile_->warnings()) account.notes.push_back(std::move(warning));
  for (const Account& recorded : AccountsOf(*profile_)) AddDeviceUse(recorded, account);
}

}  // namespace keyway::profiler::internal
