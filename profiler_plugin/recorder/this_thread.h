// The calling thread's logs, from its first event to its exit.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_THIS_THREAD_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_THIS_THREAD_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"
#include "keyway/support/static_tls.h"

namespace keyway::profiler::internal {

class ThreadStatistics;

// The ScopedThreadStates that a thread is inside, of those that one recording knows.
struct Guest {
  std::uint64_t recording_id;
  std::uint64_t depth;
};

// Plain data, so that using it needs no check, and it still works in exit-time destructors.
struct ThreadLogs {
  // The logs that the thread holds, by slot.
  std::array<ThreadLog*, kSlotCount> held;
  // The same, except that a log is null here while a record is appended to it. So a signal
  // handler's event takes the slow path, which finds `is_appending`, and the fast path needs no
  // test. It is also null once a guest has left a recording that wants only another thread.
  std::array<ThreadLog*, kSlotCount> writable;
  std::array<Guest, kSlotCount> guest;
  ThreadStatistics* statistics;  // Null until its first event in statistics mode.
  // Not zero while a start's details are gathered, whose allocations are not the program's work.
  int describing;
  // Set while a record is written outside a callback.
  bool is_appending;
};
using ThisThreadsLogs = support::FastThreadLocal<ThreadLogs>;

// Does whatever may allocate, once, so that none of the rest need. Call it before a recording
// starts.
void PrepareThreads();

// Has what this thread holds given back when it ends.
void ReleaseAtThreadExit() noexcept;

// Whether the recording in `slot` wants this thread's events now.
bool IsThisThreadWanted(std::size_t slot) noexcept;

// This thread's log for the recording in `slot`, which is made on first use. Null if that recording
// does not want this thread. Null too if there can be no log, which is then counted as a loss if
// `is_event`.
ThreadLog* AttachLog(std::size_t slot, bool is_event,
                     RecorderLock::DuringFork during_fork) noexcept;

// Room for a new record in this thread's log, or else null, and then the loss is counted likewise.
Word* Reserve(std::size_t slot, ThreadLog& log, std::size_t words, bool is_event,
              RecorderLock::DuringFork during_fork) noexcept;

// Lets go of this thread's log for a slot whose recording has stopped. Other threads do so at their
// next event in that slot, or when they end. Until then each keeps at most a page.
void ReleaseClosedLog(std::size_t slot) noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_THIS_THREAD_H_
