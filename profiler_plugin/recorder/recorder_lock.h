// The recorder's one lock, and the ways to hold it.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_LOCK_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_LOCK_H_

#include "absl/base/thread_annotations.h"
#include "keyway/support/interruptions.h"

namespace keyway::profiler::internal {

// Names the lock in thread-safety annotations. The lock's state is in recorder_lock.cpp.
class ABSL_LOCKABLE RecorderMutex {};
inline constexpr RecorderMutex recorder_mutex;

// Holds the recorder's one lock, which guards the recordings, their lists of logs and chunks, and
// the arena. A recording thread takes it only to get a new chunk.
//
// The holder never runs any of the program's code: it allocates only from the arena, and its
// signals are blocked. So the lock can be taken under any other lock, and in a signal handler. It
// is usable before main and after it, is unlocked in the child of a fork, and leaves errno as it
// was.
class ABSL_SCOPED_LOCKABLE RecorderLock {
 public:
  // A fork holds this lock while other libraries' fork handlers wait for their own locks. A caller
  // that may hold one of those locks, as an allocator does, would deadlock if it waited for the
  // fork to end, and so must give up.
  enum class DuringFork : unsigned char { kWait, kGiveUp };

  explicit RecorderLock(DuringFork during_fork = DuringFork::kWait) noexcept
      ABSL_EXCLUSIVE_LOCK_FUNCTION(recorder_mutex);
  RecorderLock(const RecorderLock&) = delete;
  RecorderLock& operator=(const RecorderLock&) = delete;
  ~RecorderLock() ABSL_UNLOCK_FUNCTION();

  // False only if the constructor gave up. The thread-safety analysis assumes success, so a caller
  // that may pass kGiveUp must test this itself.
  bool is_held() const { return is_held_; }

 private:
  const int callers_errno_;
  const support::SignalsBlocked signals_blocked_;
  bool is_held_ = true;
};

// Holds the same lock for the crash report, which cannot be sure that the lock's holder will ever
// release it. The constructor waits for a tenth of a second at most.
class ABSL_SCOPED_LOCKABLE RecorderFreeze {
 public:
  RecorderFreeze() noexcept ABSL_EXCLUSIVE_LOCK_FUNCTION(recorder_mutex);
  RecorderFreeze(const RecorderFreeze&) = delete;
  RecorderFreeze& operator=(const RecorderFreeze&) = delete;
  ~RecorderFreeze() ABSL_UNLOCK_FUNCTION();

  // False if the lock could not be taken, perhaps because this very thread holds it. Then nothing
  // that it guards may be read. The thread-safety analysis does not check this.
  bool succeeded() const { return succeeded_; }

 private:
  bool succeeded_;
};

// Whether any thread holds the lock. The load is sequentially consistent, which
// ThreadLog::TryReuseOldest relies on.
bool IsRecorderLockHeld() noexcept;

// How an event should take the lock. It waits, unless it comes from a fork handler on the forking
// thread, which already holds the lock.
RecorderLock::DuringFork WaitUnlessForking() noexcept;

// Sets the lock's fork handlers. It may allocate, so it is called before any recording starts.
void PrepareRecorderLock();

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_LOCK_H_
