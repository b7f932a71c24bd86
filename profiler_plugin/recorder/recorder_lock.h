#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_LOCK_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_LOCK_H_

#include "keyway/support/interruptions.h"

namespace keyway::profiler::internal {

// Holds the recorder's one lock, which guards the recordings, their lists of logs and chunks, and
// the arena. A recording thread takes it only to get a new chunk.
//
// Whoever holds it calls no code of the program's: it allocates only from the arena, and signals
// are held back. So it can be taken under any other lock, and in a signal handler. It is usable
// before main and after it, free in the child of a fork, and leaves errno as it was.
class RecorderLock {
 public:
  // A fork holds this lock while other libraries' fork handlers wait for their own. A caller that
  // may hold one of those, as an allocator does, must give up rather than wait for the fork to end.
  enum class DuringFork : unsigned char { kWait, kGiveUp };

  explicit RecorderLock(DuringFork during_fork = DuringFork::kWait) noexcept;
  RecorderLock(const RecorderLock&) = delete;
  RecorderLock& operator=(const RecorderLock&) = delete;
  ~RecorderLock();

  // False only if it gave up.
  bool is_held() const { return is_held_; }

 private:
  const int callers_errno_;
  const support::SignalsBlocked signals_blocked_;
  bool is_held_ = true;
};

// The same for the crash report, which cannot be sure that the lock's holder will ever let go. It
// waits for a tenth of a second at most.
class RecorderFreeze {
 public:
  RecorderFreeze() noexcept;
  RecorderFreeze(const RecorderFreeze&) = delete;
  RecorderFreeze& operator=(const RecorderFreeze&) = delete;
  ~RecorderFreeze();

  // False if the lock is still held, perhaps by this very thread. Then nothing may be read.
  bool succeeded() const { return succeeded_; }

 private:
  bool succeeded_;
};

// Whether any thread holds the lock, as a sequentially consistent load.
bool IsRecorderLockHeld() noexcept;

// For an event, which waits unless it comes from a fork handler of the thread that is forking.
RecorderLock::DuringFork WaitUnlessForking() noexcept;

// Sets the lock's fork handlers. It may allocate, so it is called before any recording starts.
void PrepareRecorderLock();

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_LOCK_H_
