// CrashReporter: the signal handling. crash_report.cpp has what is printed.

#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>

#include "keyway/profiler_plugin/capture/crash_report.h"
#include "keyway/profiler_plugin/flight_recorder.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"

namespace keyway::profiler {
namespace {

constexpr std::array<int, 5> kFatalSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
constexpr std::size_t kSignalStackBytes = std::size_t{256} << 10;

int reporter_count = 0;  // Under the RecorderLock.
std::array<struct sigaction, NSIG> previous_actions;
// Whether a later handler was over ours when the last reporter ended, and so may still call ours.
std::array<bool, NSIG> is_left_in_chain;
std::atomic<std::int64_t> reporting_thread{0};

void Report(int signal) {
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

void OnFatalSignal(int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  Report(signal);
  // From here on it is as if we had never been: a fault happens again when this returns, with its
  // own context, and a signal that was sent is sent again.
  const struct sigaction& previous = previous_actions[signal];
  if (previous.sa_handler != SIG_DFL && previous.sa_handler != SIG_IGN &&
      (previous.sa_flags & SA_SIGINFO) != 0 && (previous.sa_flags & SA_RESETHAND) == 0) {
    previous.sa_sigaction(signal, info, context);
  } else {
    sigaction(signal, &previous, nullptr);
    if (info->si_code <= 0) static_cast<void>(raise(signal));
  }
  errno = saved_errno;
}

// Never freed, since the thread may outlive the reporter.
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
  const internal::RecorderLock lock;
  if (++reporter_count > 1) return;
  struct sigaction action = {};
  action.sa_sigaction = &OnFatalSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : kFatalSignals) {
    struct sigaction current = {};
    sigaction(signal, nullptr, &current);
    // Going on top of a chain that already leads to us would make a loop.
    const bool has_handler = current.sa_handler != SIG_DFL && current.sa_handler != SIG_IGN;
    if (is_left_in_chain[signal] && has_handler) continue;
    sigaction(signal, &action, &previous_actions[signal]);
  }
}

CrashReporter::~CrashReporter() {
  const internal::RecorderLock lock;
  if (--reporter_count > 0) return;
  for (const int signal : kFatalSignals) {
    struct sigaction current = {};
    sigaction(signal, nullptr, &current);
    // A handler that came after ours stays.
    is_left_in_chain[signal] = current.sa_sigaction != &OnFatalSignal;
    if (!is_left_in_chain[signal]) sigaction(signal, &previous_actions[signal], nullptr);
  }
}

}  // namespace keyway::profiler
