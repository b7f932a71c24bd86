#ifndef KEYWAY_SUPPORT_HELPER_THREAD_H_
#define KEYWAY_SUPPORT_HELPER_THREAD_H_

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <functional>
#include <string>

namespace keyway::support {

// Wakes a HelperThread early. It is a separate object so that it can be static, and a signal
// handler can ring it without knowing whether the thread still exists.
class Bell {
 public:
  // Async-signal-safe.
  void Ring();

 private:
  friend class HelperThread;
  // Returns once it has rung since the last call, or at `deadline` on the monotonic clock. A
  // semaphore can wait by that clock only from glibc 2.30 on.
  void Wait(const timespec& deadline);

  std::atomic<int> has_rung_{0};  // A futex.
};

// A background thread that its host program cannot tell is there. It takes none of the program's
// signals, it runs again in the child of a fork, and it ends when the program's own threads all
// have, so that it never keeps a process alive.
class HelperThread {
 public:
  // Calls `work` ten times a second, and when `bell` rings. `work` must not throw. The thread is
  // named "keyway:<name>", in which `name` has at most 8 bytes. Throws std::system_error if no
  // thread can be started.
  HelperThread(const std::string& name, Bell& bell, std::function<void()> work);
  HelperThread(const HelperThread&) = delete;
  HelperThread& operator=(const HelperThread&) = delete;
  ~HelperThread() { Stop(); }

  // Ends the thread, after a call to `work` that is under way. Only the first call does anything.
  void Stop();

  // Whether `work` will be called again.
  bool is_running() const { return is_running_; }

  // Waits until `done` is true. Gives up, and returns false, once the helper has been waiting for a
  // lock for `patience`, since the caller may have been interrupted while it held that lock.
  // Async-signal-safe.
  bool WaitUnlessStuck(const std::atomic<bool>& done, std::chrono::milliseconds patience) const;

 private:
  static void RestartAllInChild();
  // Returns an errno value, or 0.
  int Start();
  void Run();

  const std::string name_;
  Bell& bell_;
  const std::function<void()> work_;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> is_running_{false};
  std::atomic<long> thread_id_{0};
  pthread_t thread_{};
  bool has_thread_ = false;
  HelperThread* next_ = nullptr;  // Links the helpers to restart after a fork.
};

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_HELPER_THREAD_H_
