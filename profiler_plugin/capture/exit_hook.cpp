#include "keyway/profiler_plugin/capture/exit_hook.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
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

constexpr int kSignals[] = {SIGHUP, SIGINT, SIGTERM};

void (*exit_hook)() = nullptr;
support::Bell bell;
std::atomic<support::HelperThread*> helper{nullptr};

// The process in which the hook may run. It differs from getpid() in a child that ran no fork
// handlers, such as the child of vfork.
std::atomic<pid_t> owner_pid{0};
std::atomic<bool> is_requested{false};
std::atomic<bool> has_begun{false};
std::atomic<bool> has_finished{false};
std::atomic<int> fatal_signal{0};  // The signal to die by once the hook has run, or zero.
std::atomic<std::int64_t> signalled_at_ns{0};

// By signal, the action that OnSignal has taken the place of, and the latest arrival.
std::array<struct sigaction, NSIG> replaced_actions;
std::array<siginfo_t, NSIG> arrivals;

void DieBy(int signal) {
  if (const struct sigaction& action = replaced_actions[signal]; action.sa_handler != SIG_DFL) {
    (action.sa_flags & SA_SIGINFO) != 0 ? action.sa_sigaction(signal, &arrivals[signal], nullptr)
                                        : action.sa_handler(signal);
  }
  static_cast<void>(std::signal(signal, SIG_DFL));
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  static_cast<void>(raise(signal));
}

void RunIfRequested() {
  if (!is_requested || has_begun.exchange(true)) return;
  exit_hook();
  has_finished = true;
  if (const int signal = fatal_signal) DieBy(signal);
}

void OnSignal(int signal, siginfo_t* info, void* /*context*/) {
  if (signalled_at_ns == 0) arrivals[signal] = *info;
  if (owner_pid != getpid() || has_finished) return DieBy(signal);
  // One interruption often arrives twice: from the terminal or process group, and again from a
  // parent that forwards it. So a repeat within a second is ignored.
  std::int64_t first_ns = 0;
  if (!signalled_at_ns.compare_exchange_strong(first_ns, MonotonicNs())) {
    if (MonotonicNs() - first_ns > 1'000'000'000) DieBy(signal);
    return;
  }
  const int saved_errno = errno;
  fatal_signal = signal;
  is_requested = true;
  bell.Ring();
  // Without keyway, this thread would run no further, so it waits here. It returns to the program
  // only if it seems to hold a lock that the helper needs. The helper then ends the process.
  if (helper.load()->WaitUnlessStuck(has_finished, milliseconds(50)) ||
      !helper.load()->is_running())
    DieBy(signal);
  errno = saved_errno;
}

struct sigaction ActionOf(int signal) {
  struct sigaction current = {};
  sigaction(signal, nullptr, &current);
  return current;
}

void HandleSignal(int signal) {
  struct sigaction action = {};
  action.sa_sigaction = &OnSignal;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER;
  sigaction(signal, &action, &replaced_actions[signal]);
}

}  // namespace

void InstallExitHook(void (*hook)()) {
  exit_hook = hook;
  owner_pid = getpid();
  helper = new support::HelperThread("exit", bell, &RunIfRequested);
  // The kernel ignores these signals' default actions for a container's first process, so DieBy
  // would not work there.
  if (owner_pid == 1) return;
  for (const int signal : kSignals) {
    if (ActionOf(signal).sa_handler == SIG_DFL) HandleSignal(signal);
  }
}

void PutExitHookBefore(int signal) noexcept {
  const struct sigaction current = ActionOf(signal);
  if (helper != nullptr && !has_finished && current.sa_handler != SIG_IGN &&
      current.sa_sigaction != &OnSignal)
    HandleSignal(signal);
}

void RunExitHook() noexcept {
  support::HelperThread* const thread = helper;
  if (thread == nullptr || owner_pid != getpid()) return;
  const support::CancellationBlocked blocked;
  is_requested = true;
  bell.Ring();
  thread->WaitUnlessStuck(has_finished, milliseconds(2000));
  // If main called pthread_exit, the helper has ended or is the very thread that is calling exit().
  // The hook must then run here.
  if (!thread->is_running()) RunIfRequested();
  if (const int signal = fatal_signal) DieBy(signal);
  if (!has_finished) {
    owner_pid = 0;
    support::QuietWriteLine(
        STDERR_FILENO,
        "keyway: the profile was not written, since exit() was called while a lock was held. Leave "
        "SIGINT and SIGTERM to keyway, or exit outside the signal handler.");
    return;
  }
  // Remove the handlers, since this library may be about to be unloaded.
  for (const int signal : kSignals) {
    if (ActionOf(signal).sa_sigaction == &OnSignal)
      sigaction(signal, &replaced_actions[signal], nullptr);
  }
  thread->Stop();
}

void ResetExitHookInChild() noexcept {
  owner_pid = getpid();
  // If the parent was already running the hook, the child's copy of the session is half stopped.
  // The child must not run the hook on it.
  has_finished = has_begun.load();
  is_requested = false;
  fatal_signal = 0;
  signalled_at_ns = 0;
}

}  // namespace keyway::profiler::internal
