// A mutex that clang's -Wthread-safety can check. libstdc++'s std::mutex has no annotations.
//
//   support::Mutex mutex;
//   int count ABSL_GUARDED_BY(mutex) = 0;
//
//   const support::MutexLock lock(mutex);
//   ++count;

#ifndef KEYWAY_SUPPORT_MUTEX_H_
#define KEYWAY_SUPPORT_MUTEX_H_

#include <mutex>

#include "absl/base/thread_annotations.h"

namespace keyway::support {

// A global Mutex is constant-initialised and has no destructor to run, so it can be used before
// main and after it.
class ABSL_LOCKABLE Mutex {
 public:
  constexpr Mutex() = default;

  // NOLINTBEGIN(readability-identifier-naming): the standard's names for a lockable type.
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }
  // NOLINTEND(readability-identifier-naming)

 private:
  std::mutex mutex_;
};

// Holds a Mutex until the end of the scope.
class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex_.lock();
  }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  Mutex& mutex_;
};

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_MUTEX_H_
