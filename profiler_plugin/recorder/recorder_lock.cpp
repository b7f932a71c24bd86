#include "keyway/profiler_plugin/recorder/recorder_lock.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <ctime>

#include "keyway/support/fork_handlers.h"

namespace keyway::profiler::internal {
namespace {

// This is a spin lock, because a mutex cannot say who holds it and is not async-signal-safe.
enum class Holder : unsigned char { kNobody, kThread, kFork };
std::atomic<Holder> holder{Holder::kNobody};
std::atomic<pthread_t> forking_thread{};

bool TryLock(Holder as) {
  Holder expected = Holder::kNobody;
  return holder.compare_exchange_strong(expected, as);
}
void Unlock() { holder.store(Holder::kNobody, std::memory_order_release); }

// Unlike nanosleep(), the bare system call is not a cancellation point.
void Sleep(long microseconds) {
  const timespec time{0, microseconds * 1000};
  syscall(SYS_nanosleep, &time, nullptr);
}

// The lock is held for microseconds, so a waiter first spins. It then sleeps for longer and longer,
// so that thousands of waiters do not keep a holder that was preempted from running.
void BackOff(int attempt) {
  constexpr int kSpins = 200;
  if (attempt >= kSpins) Sleep(attempt < kSpins + 8 ? 20L << (attempt - kSpins) : 5000);
}

}  // namespace

RecorderLock::RecorderLock(DuringFork during_fork) noexcept : callers_errno_(errno) {
  for (int attempt = 0; !TryLock(Holder::kThread); ++attempt) {
    if (during_fork == DuringFork::kGiveUp &&
        holder.load(std::memory_order_relaxed) == Holder::kFork) {
      is_held_ = false;
      return;
    }
    BackOff(attempt);
  }
}

RecorderLock::~RecorderLock() {
  if (is_held_) Unlock();
  errno = callers_errno_;
}

RecorderFreeze::RecorderFreeze() noexcept : succeeded_(TryLock(Holder::kThread)) {
  for (int waited = 0; !succeeded_ && waited < 1000; ++waited) {
    Sleep(100);
    succeeded_ = TryLock(Holder::kThread);
  }
}

RecorderFreeze::~RecorderFreeze() {
  if (succeeded_) Unlock();
}

void PrepareRecorderLock() {
  constexpr auto kBeforeFork = [] {
    for (int attempt = 0; !TryLock(Holder::kFork); ++attempt) BackOff(attempt);
    forking_thread = pthread_self();
  };
  constexpr auto kAfterFork = [] {
    forking_thread = pthread_t();
    Unlock();
  };
  static constexpr support::ForkHandlers kHandlers = {kBeforeFork, kAfterFork, kAfterFork};
  support::SetForkHandlers(support::ForkStage::kRecorder, kHandlers);
}

bool IsRecorderLockHeld() noexcept { return holder != Holder::kNobody; }

RecorderLock::DuringFork WaitUnlessForking() noexcept {
  return forking_thread == pthread_self() ? RecorderLock::DuringFork::kGiveUp
                                          : RecorderLock::DuringFork::kWait;
}

}  // namespace keyway::profiler::internal
