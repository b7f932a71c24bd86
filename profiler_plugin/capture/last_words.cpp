#include "keyway/profiler_plugin/capture/last_words.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>

#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/support/helper_thread.h"
#include "keyway/support/interruptions.h"
#include "keyway/support/quiet_write.h"

namespace keyway::profiler::internal {
namespace {

using std::chrono::milliseconds;

constexpr int kSignals[] = {SIGINT, SIGTERM};

void (*say_them)() = nullptr;
support::Bell bell;
std::atomic<support::HelperThread*> helper{nullptr};

// Not the process's own in a child that ran no fork handlers, such as that of vfork.
std::atomic<pid_t> owner{0};
std::atomic<bool> are_wanted{false};
std::atomic<bool> are_begun{false};
std::atomic<bool> are_said{false};
std::atomic<int> fatal_signal{0};
std::atomic<std::int64_t> signalled_at_ns{0};

void DieBy(int signal) {
  static_cast<void>(std::signal(signal, SIG_DFL));
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  static_cast<void>(raise(signal));
}

void SayIfWanted() {
  if (!are_wanted || are_begun.exchange(true)) return;
  say_them();
  are_said = true;
  if (const int signal = fatal_signal) DieBy(signal);
}

void OnSignal(int signal) {
  if (owner != getpid() || are_said) return DieBy(signal);
  // One request often arrives twice, from a terminal or a process group and from a parent.
  std::int64_t first_ns = 0;
  if (!signalled_at_ns.compare_exchange_strong(first_ns, MonotonicNs())) {
    if (MonotonicNs() - first_ns > 1'000'000'000) DieBy(signal);
    return;
  }
  const int saved_errno = errno;
  fatal_signal = signal;
  are_wanted = true;
  bell.Ring();
  // Without keyway, this thread would run no further. It goes on only if it seems to hold a lock
  // that the helper needs, and then the helper ends the process.
  if (helper.load()->WaitUnlessStuck(are_said, milliseconds(50)) || !helper.load()->is_running())
    DieBy(signal);
  errno = saved_errno;
}

bool HasAction(int signal, void (*handler)(int)) {
  struct sigaction current = {};
  return sigaction(signal, nullptr, &current) == 0 && current.sa_handler == handler;
}

}  // namespace

void ArrangeLastWords(void (*say)()) {
  say_them = say;
  owner = getpid();
  helper = new support::HelperThread("exit", bell, &SayIfWanted);
  // The kernel ignores these signals for a container's first process, which could not die by them.
  if (owner == 1) return;
  struct sigaction action = {};
  action.sa_handler = &OnSignal;
  action.sa_flags = SA_RESTART | SA_NODEFER;
  for (const int signal : kSignals) {
    if (HasAction(signal, SIG_DFL)) sigaction(signal, &action, nullptr);
  }
}

void SayLastWords() noexcept {
  support::HelperThread* const thread = helper;
  if (thread == nullptr || owner != getpid()) return;
  const support::CancellationBlocked blocked;
  are_wanted = true;
  bell.Ring();
  thread->WaitUnlessStuck(are_said, milliseconds(2000));
  // After pthread_exit from main, the helper has ended, or this is its own thread.
  if (!thread->is_running()) SayIfWanted();
  if (const int signal = fatal_signal) DieBy(signal);
  if (!are_said) {
    owner = 0;
    support::QuietWriteLine(
        STDERR_FILENO,
        "keyway: the profile was not written, since exit() was called while a lock was held. Leave "
        "SIGINT and SIGTERM to keyway, or exit outside the signal handler.");
    return;
  }
  // This code may be about to be unloaded.
  for (const int signal : kSignals) {
    if (HasAction(signal, &OnSignal)) static_cast<void>(std::signal(signal, SIG_DFL));
  }
  thread->Stop();
}

void ResetLastWordsInChild() noexcept {
  owner = getpid();
  // If the parent was already writing, the child's copy of the session is half stopped.
  are_said = are_begun.load();
  are_wanted = false;
  fatal_signal = 0;
  signalled_at_ns = 0;
}

}  // namespace keyway::profiler::internal
