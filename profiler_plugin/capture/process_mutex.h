#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_PROCESS_MUTEX_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_PROCESS_MUTEX_H_

#include <sys/types.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace keyway::profiler::internal {

// A mutex that is free in the child of a fork, where the thread that held it does not exist. A fork
// cannot wait for it instead: it is held while a device starts, which may itself fork.
class ProcessMutex {
 public:
  void lock() {
    const pid_t self = getpid();
    // Pairs with the release below. It is rarely contended, so a waiter simply polls.
    while (holder_.exchange(self, std::memory_order_acquire) == self) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
  void unlock() { holder_.store(0, std::memory_order_release); }

 private:
  std::atomic<pid_t> holder_{0};
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_PROCESS_MUTEX_H_
