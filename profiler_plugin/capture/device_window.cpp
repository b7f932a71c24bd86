#include "keyway/profiler_plugin/capture/device_window.h"

#include <dlfcn.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/capture/sampler.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/profile_accounts.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/thread_statistics.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {

namespace {

constexpr std::int64_t kSecondNs = 1'000'000'000;

constexpr int kMostWindows = 3;

thread_local bool is_windows_thread = false;

bool HasLoadedCuda() {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver != nullptr) dlclose(driver);
  return driver != nullptr;
}

}  // namespace

DeviceWindow::DeviceWindow(const Sampler& sampler, Options options)
    : sampler_(sampler), options_(std::move(options)), thread_("device", bell_, [this] {
        is_windows_thread = true;
        // A device's tracer does not survive a fork. The child must not go on recording, nor touch
        // a session that its parent was starting or stopping.
        if (process_ != getpid() && !is_busy_) session_.reset();
        Alone([this] { Look(); });
      }) {}

// It polls, since stopping a session may take seconds, and the exit hook would take a wait for a
// lock that long for a deadlock.
bool DeviceWindow::Alone(absl::FunctionRef<void()> work) {
  if (process_ != getpid()) return false;
  for (const std::int64_t end_ns = MonotonicNs() + (15 * kSecondNs); is_busy_.exchange(true);) {
    if (MonotonicNs() > end_ns) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  support::Try(nullptr, work);
  is_busy_ = false;
  return true;
}

void DeviceWindow::Look() {
  if (is_over_ || ThreadStatistics::Newest() == nullptr) return;
  if (since_ns_ == 0) since_ns_ = MonotonicNs();
  const std::int64_t elapsed_ns = MonotonicNs() - since_ns_;
  const std::int64_t steps = sampler_.steady_steps();
  const std::int64_t compiling = sampler_.compiling_samples();
  // Steps count from zero again when a better source of them is found.
  const bool is_anew = steps < std::exchange(steps_, steps);
  if (std::exchange(compiling_samples_, compiling) != compiling || is_anew) {
    calm_since_step_ = steps + 1;
    if (session_ || is_anew) is_typical_ = false;
  }
  if (session_) {
    if (elapsed_ns > 5 * kSecondNs || (elapsed_ns > kSecondNs / 2 && steps >= first_step_ + 3))
      Close();
    return;
  }
  // A program may have no steps, or may never stop compiling. It is given some time to settle.
  const bool is_calm = steps >= calm_since_step_ + 2;
  const bool is_due = windows_ == 0 ? is_calm || elapsed_ns > 30 * kSecondNs
                                    : !is_typical_ && (is_calm || (steps >= 2 && !has_steps_));
  if (!is_due || windows_ == kMostWindows || (!is_asked_for_ && !HasLoadedCuda())) return;
  if (!is_asked_for_) options_.device = "cuda";
  ++windows_;
  session_ = std::make_unique<Session>(options_);
  since_ns_ = MonotonicNs();
  first_step_ = steps;
  is_typical_ = is_calm;
}

void DeviceWindow::Close() {
  if (const std::unique_ptr<Session> session = std::move(session_)) profile_ = session->Stop();
  has_steps_ = first_step_ > 0;
}

// An open window that has no whole step is discarded, since it would misjudge how busy the device
// is.
void DeviceWindow::CloseForGood() {
  is_over_ = true;
  if (session_ && (first_step_ == 0 || sampler_.steady_steps() >= first_step_ + 2)) Close();
  session_.reset();
}

void DeviceWindow::GiveWay() noexcept {
  if (!is_windows_thread) Alone([this] { CloseForGood(); });
}

void DeviceWindow::Finish(Account& account) {
  const auto excuse = [&account](std::string_view reason) {
    account.notes.push_back(
        absl::StrCat("The device is not judged, since ", reason,
                     ". KEYWAY_PROFILE=explain,t.json,device=cuda records all of it."));
  };
  bool had_given_way = false;
  const bool has_closed = Alone([&] {
    had_given_way = is_over_;
    CloseForGood();
  });
  if (process_ != getpid()) return;
  // A signal may have stopped one of the program's threads while it held a lock of the driver's.
  if (!has_closed) return excuse("its tracer did not stop");
  thread_.Stop();
  // A window from before the steps is of set-up.
  if (!profile_ || (!has_steps_ && sampler_.steady_steps() > 0)) {
    if (is_asked_for_ || HasLoadedCuda())
      excuse(had_given_way ? "the program has a profiler of its own"
                           : "the program had too few steps");
    return;
  }
  for (std::string& warning : profile_->warnings()) account.notes.push_back(std::move(warning));
  for (const Account& recorded : AccountsOf(*profile_)) AddDeviceUse(recorded, account);
}

}  // namespace keyway::profiler::internal
