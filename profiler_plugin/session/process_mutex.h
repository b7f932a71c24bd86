#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_PROCESS_MUTEX_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_PROCESS_MUTEX_H_

#include <sys/types.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "absl/base/thread_annotations.h"

namespace keyway::profiler::internal {

// A mutex that is unlocked in the child of a fork, where the thread that held it does not exist. It
// stores the holder's process id, so the child takes its parent's id to mean "unlocked".
//
// The usual way, a fork handler that locks the mutex, could deadlock: this mutex is held while a
// device starts, and starting a device may itself fork.
class ABSL_LOCKABLE ProcessMutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    const pid_t self = getpid();
    // Pairs with the release below. It is rarely contended, so a waiter simply polls.
    while (holder_.exchange(self, std::memory_order_acquire) == self) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
  void unlock() ABSL_UNLOCK_FUNCTION() { holder_.store(0, std::memory_order_release); }

 private:
  std::atomic<pid_t> holder_{0};
};

// Holds a ProcessMutex until the end of the scope, or until Unlock.
class ABSL_SCOPED_LOCKABLE ProcessMutexLock {
 public:
  explicit ProcessMutexLock(ProcessMutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : lock_(mutex) {}
  ~ProcessMutexLock() ABSL_UNLOCK_FUNCTION() {}  // `lock_` unlocks the mutex, if it is held.

  void Unlock() ABSL_UNLOCK_FUNCTION() { lock_.unlock(); }
  void Relock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { lock_.lock(); }

 private:
  std::unique_lock<ProcessMutex> lock_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_PROCESS_MUTEX_H_
