#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_LOCK_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_LOCK_H_

#include <utility>

#include "keyway/support/static_tls.h"

namespace keyway::profiler::internal {

// Marks the recorder as at work on this thread. What that work causes, through an allocator that
// reports or a Describe that allocates, is not recorded.
class RecorderBusy {
 public:
  RecorderBusy() : was_set_(std::exchange(flag_, true)) {}
  RecorderBusy(const RecorderBusy&) = delete;
  RecorderBusy& operator=(const RecorderBusy&) = delete;
  ~RecorderBusy() { flag_ = was_set_; }

  // Makes the rest quicker in a shared library.
  static void Prepare() { support::FastThreadLocal<Flag>::Prepare(); }
  static bool IsSet() { return support::FastThreadLocal<Flag>::Get().is_set; }

 private:
  struct Flag {
    bool is_set;
  };

  bool& flag_ = support::FastThreadLocal<Flag>::Get().is_set;
  bool was_set_;
};

// Holds the recorder's one lock, which guards the lists of recordings, logs and chunks. A recording
// thread takes it only to get another chunk, and nobody holds it for longer than that takes. It is
// usable before main and after it, and free in the child of a fork.
class RecorderLock {
 public:
  RecorderLock();
  RecorderLock(const RecorderLock&) = delete;
  RecorderLock& operator=(const RecorderLock&) = delete;
  ~RecorderLock();

 private:
  RecorderBusy busy_;
};

// The same for a signal handler, which cannot wait on a mutex: it keeps others from taking the
// lock, and gives whoever holds it a tenth of a second to finish.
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

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_LOCK_H_
