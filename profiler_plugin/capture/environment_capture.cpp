#include "keyway/profiler_plugin/capture/environment_capture.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/strings/strip.h"
#include "keyway/profiler_plugin/capture/exit_hook.h"
#include "keyway/profiler_plugin/capture/request.h"
#include "keyway/profiler_plugin/capture/say.h"
#include "keyway/profiler_plugin/capture/whole_run_capture.h"
#include "keyway/profiler_plugin/recorder/this_thread.h"
#include "keyway/support/fork_handlers.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {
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
  if (gettid() == getpid()) {
    [[maybe_unused]] thread_local const AtExit kOnMainThread;
  }
  static_cast<void>(std::atexit(&FinishCapture));
}

}  // namespace

void StartCapture(std::string_view value) noexcept {
  if (capture != nullptr || support::MeansOff(value)) return;
  std::string error;
  const bool started = support::Try(&error, [value] {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): Try catches it.
    capture = new WholeRunCapture(value);
    on_thread_attached = [] { capture->run().NoteEvents(); };
    support::SetForkHandlers(support::ForkStage::kCapture, kForkHandlers);
    if (capture->has_output()) InstallExitHook([] { capture->Finish(); });
    if (capture->has_device()) FinishBeforeDestructors();
  });
  if (started) return;
  Say("ignoring KEYWAY_PROFILE: ", absl::StripPrefix(error, "keyway: "), " ", kValidForms);
}

bool IsCapturing() noexcept { return capture != nullptr; }

void FinishCapture() noexcept { RunExitHook(); }

void FinishCaptureBeforeSigterm() noexcept { PutExitHookBefore(SIGTERM); }

}  // namespace keyway::profiler::internal
