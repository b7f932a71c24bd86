// The calling thread's logs, from its first event to its exit.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_THIS_THREAD_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_THIS_THREAD_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/base/attributes.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"
#include "keyway/support/static_tls.h"

namespace keyway::profiler::internal {

class ThreadStatistics;

// How many ScopedThreadStates a thread is inside, counting only those whose hand-over is in one
// recording. While `depth` is above zero, that recording takes this thread's events even if it is
// limited to another thread.
struct TakeOverState {
  std::uint64_t recording_id;
  std::uint64_t depth;
};

// A log that never has room. It stands for no log, which spares the fast paths a test for null.
ABSL_CONST_INIT inline ThreadLog no_log(0, 0, {}, {}, {}, 0);

// The recorder's thread-local state. It is initialised with constants, so it needs no check for
// initialisation, and it still works in exit-time destructors.
struct ThreadLogs {
  // The logs that the thread holds, by slot.
  std::array<ThreadLog*, kSlotCount> held = {};
  // The logs that the fast path may write to. Each is the same as in `held`, or `no_log`. It is
  // that while Append writes to the log, so that a signal handler's event takes the slow path and
  // finds `is_appending` there. It is also that once a worker has finished its work for a recording
  // that is limited to another thread.
  std::array<ThreadLog*, kSlotCount> writable = {&no_log, &no_log, &no_log, &no_log,
                                                 &no_log, &no_log, &no_log, &no_log};
  static_assert(kSlotCount == 8);
  std::array<TakeOverState, kSlotCount> take_over = {};
  ThreadStatistics* statistics =
      nullptr;  // Null until the thread's first event in statistics mode.
  // Above zero while a start's details are gathered. Allocations made then are not recorded.
  int describing = 0;
  // Set while a record is written outside a callback.
  bool is_appending = false;
};
using ThisThreadsLogs = support::FastThreadLocal<ThreadLogs>;

// Does the one-time set-up that may allocate, so that the functions below never do. Call it before
// a recording starts.
void PrepareThreads();

// Called when this thread has got a log or its statistics. It arranges for those to be released
// when the thread exits, and calls `on_thread_attached`.
void OnThreadAttached() noexcept;

// If set, it is called before the first event that each thread records or counts, and again in the
// child of a fork. That is how a process knows that it has events. It must be async-signal-safe.
extern std::atomic<void (*)()> on_thread_attached;

// Whether the recording in `slot` wants this thread's events now.
bool IsThisThreadWanted(std::size_t slot) noexcept;

// This thread's log for the recording in `slot`, which is made on first use. Null if that recording
// does not want this thread. Null too if there can be no log, which is then counted as a loss if
// `is_event`.
ThreadLog* AttachLog(std::size_t slot, bool is_event,
                     RecorderLock::DuringFork during_fork) noexcept;

// Returns room for a new record in this thread's log. If there is none, returns null, and counts a
// loss if `is_event`.
Word* Reserve(std::size_t slot, ThreadLog& log, std::size_t words, bool is_event,
              RecorderLock::DuringFork during_fork) noexcept;

// Releases this thread's log in `slot` if its recording has stopped. Other threads release theirs
// at their next event in that slot, or when they exit. Until then each keeps at most a page.
void ReleaseClosedLog(std::size_t slot) noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_THIS_THREAD_H_
