// CrashReporter: the signal handling. crash_report.cpp has what is printed.

#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>

#include "absl/base/thread_annotations.h"
#include "keyway/profiler_plugin/crash/crash_report.h"
#include "keyway/profiler_plugin/flight_recorder.h"
#include "keyway/support/interruptions.h"
#include "keyway/support/settings_lock.h"

namespace keyway::profiler {
namespace {

constexpr std::array<int, 6> kFatalSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
constexpr std::size_t kSignalStackBytes = std::size_t{256} << 10;

int reporter_count ABSL_GUARDED_BY(support::SettingsMutex()) = 0;
// Written under LockSettings, but not guarded: the signal handler uses it without the lock.
std::array<struct sigaction, NSIG> previous_actions;
// By signal, whether another handler had been installed on top of ours when the last CrashReporter
// was destroyed. That handler may still call ours.
std::array<bool, NSIG> is_left_in_chain ABSL_GUARDED_BY(support::SettingsMutex());
std::atomic<std::int64_t> reporting_thread{0};

void Report(int signal) {
  const support::CancellationBlocked blocked;
  const std::int64_t self = syscall(SYS_gettid);
  // Threads that crash together take turns, so that none ends the process mid-report.
  for (int waited_ms = 0; waited_ms < 5000; ++waited_ms) {
    std::int64_t other = 0;
    if (reporting_thread.compare_exchange_strong(other, self)) {
      internal::PrintCrashReport(signal);
      reporting_thread = 0;
      return;
    }
    if (other == self) return;  // The report itself has crashed.
    poll(nullptr, 0, 1);
  }
}

// By signal, whether a report has been printed before calling the earlier handler. If the signal
// comes again, that handler evidently lets the program continue.
std::array<std::atomic<bool>, NSIG> was_reported;

void OnFatalSignal(int signal, siginfo_t* info, void* context);

bool IsHandler(const struct sigaction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

void InstallHandler(int signal, struct sigaction* previous) {
  struct sigaction action = {};
  action.sa_sigaction = &OnFatalSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(signal, &action, previous);
}

// Calls an earlier handler as the kernel would have. Unless the handler has SA_NODEFER, its signal
// stays blocked. So if it raises the signal again to end the process, there is still time to
// report.
void Call(struct sigaction& handler, int signal, siginfo_t* info, void* context) {
  const struct sigaction called = handler;
  if ((called.sa_flags & SA_RESETHAND) != 0) handler.sa_handler = SIG_DFL;
  sigset_t own;
  sigemptyset(&own);
  sigaddset(&own, signal);
  pthread_sigmask(SIG_BLOCK, &called.sa_mask, nullptr);
  if ((called.sa_flags & SA_NODEFER) != 0) pthread_sigmask(SIG_UNBLOCK, &own, nullptr);
  (called.sa_flags & SA_SIGINFO) != 0 ? called.sa_sigaction(signal, info, context)
                                      : called.sa_handler(signal);
}

// Whether to report before calling the earlier handler.
//
// That handler may repair the fault, as a JVM's or a garbage collector's does, so it normally runs
// first. But a handler that ends the process at once would then leave no time to report. A handler
// without SA_SIGINFO is not even told the faulting address, and so is assumed to end the process.
// The exceptions are a trap, a signal that was sent, a fault that mprotect can repair, and a signal
// that the program has survived before.
bool IsSurelyACrash(int signal, const siginfo_t& info, const struct sigaction& previous) {
  if (signal == SIGABRT) return true;
  const bool is_repairable =
      signal == SIGTRAP || (signal == SIGSEGV && info.si_code == SEGV_ACCERR) || info.si_code <= 0;
  return (previous.sa_flags & SA_SIGINFO) == 0 && !is_repairable && !was_reported[signal];
}

void OnFatalSignal(int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  struct sigaction& previous = previous_actions[signal];
  const bool was_sent = info->si_code <= 0;
  if (IsHandler(previous)) {
    const auto earlier_handler = previous.sa_handler;
    const bool reports_first = IsSurelyACrash(signal, *info, previous);
    if (reports_first) {
      was_reported[signal] = true;
      Report(signal);
    }
    errno = saved_errno;
    Call(previous, signal, info, context);
    struct sigaction now = {};
    sigaction(signal, nullptr, &now);
    sigset_t pending;
    sigpending(&pending);
    // A handler gives up by restoring the default action, and then faults again or raises the
    // signal.
    const bool gave_up = !IsHandler(now) && (!was_sent || sigismember(&pending, signal) == 1);
    if (gave_up && !reports_first) Report(signal);
    // If the earlier handler has reinstalled itself, install ours on top of it again.
    if (now.sa_handler == earlier_handler) InstallHandler(signal, &previous);
  } else if (previous.sa_handler == SIG_DFL || !was_sent) {
    Report(signal);
    // Let the default action end the process. A fault happens again when this handler returns, with
    // its original context. A signal that was sent must be raised again, and so must a trap,
    // because execution resumes after the trapping instruction.
    static_cast<void>(std::signal(signal, SIG_DFL));
    if (was_sent || signal == SIGTRAP) static_cast<void>(raise(signal));
  }
  errno = saved_errno;
}

// The stack is never freed, since the thread may outlive the reporter.
void GiveThisThreadASignalStack() {
  stack_t stack = {};
  if (sigaltstack(nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return;
  stack = {
      mmap(nullptr, kSignalStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
      0, kSignalStackBytes};
  if (stack.ss_sp != MAP_FAILED) sigaltstack(&stack, nullptr);
}

}  // namespace

CrashReporter::CrashReporter() {
  internal::PrepareCrashReport();
  GiveThisThreadASignalStack();
  const auto lock = support::LockSettings();
  if (++reporter_count > 1) return;
  for (const int signal : kFatalSignals) {
    struct sigaction current = {};
    sigaction(signal, nullptr, &current);
    // If the current handler already leads to ours, installing ours on top would make a loop.
    if (!is_left_in_chain[signal] || !IsHandler(current))
      InstallHandler(signal, &previous_actions[signal]);
  }
}

CrashReporter::~CrashReporter() {
  const auto lock = support::LockSettings();
  if (--reporter_count > 0) return;
  for (const int signal : kFatalSignals) {
    struct sigaction current = {};
    sigaction(signal, nullptr, &current);
    // A handler that was installed after ours is left in place.
    is_left_in_chain[signal] = current.sa_sigaction != &OnFatalSignal;
    if (!is_left_in_chain[signal]) sigaction(signal, &previous_actions[signal], nullptr);
  }
}

}  // namespace keyway::profiler
