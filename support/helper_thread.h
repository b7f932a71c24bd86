#ifndef KEYWAY_SUPPORT_HELPER_THREAD_H_
#define KEYWAY_SUPPORT_HELPER_THREAD_H_

#include <pthread.h>
#include <semaphore.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <string>

namespace keyway::support {

// A background thread that its host program cannot tell is there. It takes none of the program's
// signals, it runs again in the child of a fork, and it ends when the program's own threads all
// have, so that it never keeps a process alive.
class HelperThread {
 public:
  // Calls `work` after every `period`, and after Wake. `work` must not throw. The thread is named
  // "keyway:<name>", in which `name` has at most 8 bytes. Throws std::system_error if no thread can
  // be started.
  HelperThread(const std::string& name, std::chrono::milliseconds period,
               std::function<void()> work);
  HelperThread(const HelperThread&) = delete;
  HelperThread& operator=(const HelperThread&) = delete;
  // Waits for a call to `work` that is under way.
  ~HelperThread();

  // Async-signal-safe.
  void Wake() { sem_post(&wakeups_); }

 private:
  // Returns an errno value, or 0.
  int Start();
  void Run();

  const std::string name_;
  const std::chrono::milliseconds period_;
  const std::function<void()> work_;
  sem_t wakeups_{};
  std::atomic<bool> stopping_{false};
  pthread_t thread_{};
  bool has_thread_ = false;
};

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_HELPER_THREAD_H_
