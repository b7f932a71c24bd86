// The capture that KEYWAY_PROFILE asks for. Loading the library starts it, and exit() finishes it.

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

#include "absl/strings/strip.h"
#include "keyway/profiler_plugin/capture/exit_hook.h"
#include "keyway/profiler_plugin/capture/request.h"
#include "keyway/profiler_plugin/capture/sampler.h"
#include "keyway/profiler_plugin/capture/whole_run_capture.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/recorder/this_thread.h"
#include "keyway/profiler_plugin/session/device_hold.h"
#include "keyway/profiler_plugin/session/say.h"
#include "keyway/support/fork_handlers.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"

namespace keyway::profiler {
namespace internal {
namespace {

WholeRunCapture* capture = nullptr;  // Set once, and never freed.

constexpr support::ForkHandlers kForkHandlers = {nullptr, nullptr, [] {
                                                   capture->OnForkInChild();
                                                   ResetExitHookInChild();
                                                 }};

// The priority puts these before the program's static constructors, and after its destructors.
[[gnu::constructor(101)]] void StartFromEnvironment() {
  if (const char* const value = secure_getenv("KEYWAY_PROFILE")) StartCapture(value);
}
[[gnu::destructor(101)]] void FinishAtExit() { FinishCapture(); }

// A device must be stopped while its vendor's libraries still work, and FinishAtExit is too late
// for that. exit() destroys the calling thread's thread-local objects before anything else, so one
// on the main thread finishes the capture. The atexit handler covers an exit() from another thread.
void FinishBeforeDestructors() {
  struct AtExit {
    ~AtExit() { FinishCapture(); }
  };
  if (syscall(SYS_gettid) == getpid()) {
    [[maybe_unused]] thread_local const AtExit kOnMainThread;
  }
  static_cast<void>(std::atexit(&FinishCapture));
}

void StartUnlessRunning(std::string_view value) {
  if (capture != nullptr || support::MeansOff(value)) return;
  std::string error;
  const bool started = support::Try(&error, [value] {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): Try catches it.
    capture = new WholeRunCapture(value);
    on_thread_attached = [] { capture->run().NoteEvents(); };
    on_device_wanted = &GiveUpDevice;
    support::SetForkHandlers(support::ForkStage::kCapture, kForkHandlers);
    if (capture->has_output()) InstallExitHook([] { capture->Finish(); });
    if (capture->has_device()) FinishBeforeDestructors();
  });
  if (started) return;
  Say("ignoring KEYWAY_PROFILE: ", absl::StripPrefix(error, "keyway: "), " ", kValidForms);
}

}  // namespace
}  // namespace internal

void StartCapture(std::string_view value) noexcept { internal::StartUnlessRunning(value); }

bool IsCapturing() noexcept { return internal::capture != nullptr; }

bool IsExplaining() noexcept { return IsCapturing() && internal::capture->explains(); }

void GiveUpDevice() noexcept {
  if (IsCapturing()) internal::capture->GiveUpDevice();
}

bool IsCapturingMemory() noexcept { return IsCapturing() && internal::capture->has_memory(); }

void SetStackSampler(std::unique_ptr<StackSampler> (*make)()) noexcept {
  internal::make_stack_sampler = make;
}

void FinishCapture() noexcept { internal::RunExitHook(); }

void FinishCaptureBeforeSigterm() noexcept { internal::PutExitHookBefore(SIGTERM); }

}  // namespace keyway::profiler
