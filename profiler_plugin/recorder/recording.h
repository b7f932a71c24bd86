// One stretch of recording: the logs of all its threads, and the memory that they share. A Session
// has at most one at a time.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDING_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDING_H_

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/base/thread_annotations.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"

namespace keyway::profiler::internal {

// How many recordings there can be at once. A recording's index among them is its slot, which also
// indexes each thread's array of logs.
inline constexpr std::size_t kSlotCount = 8;

struct RecordingOptions {
  LogOptions log;
  bool tokens = false;         // Whether LatestToken must work.
  pthread_t only_thread{};     // The one thread to record, or zero for all.
  std::size_t max_bytes = 0;   // The cap on all logs together.
  std::size_t ring_bytes = 0;  // The size of each log, or zero if they are not rings.
  bool is_stream = false;      // Whether each Committed removes its records from the logs.

  // Tests change these, to reach wrap-arounds and limits quickly.
  std::uint64_t first_number = 0;
  std::size_t max_logs = std::size_t{1} << 20;
};

// The recordings are static, one for each slot, and are reused. So a thread that races with a
// recording's end never touches freed memory, and needs no reference count.
class Recording {
 public:
  // Starts a recording in a free slot, or throws Error. It takes the lock.
  static Recording& Start(const RecordingOptions& options);

  static Recording& InSlot(std::size_t slot);

  // Bit i of `taken_slots` is set while slot i is recording. Bit i of `memory_slots` is set if that
  // recording also wants allocations. Relaxed loads are enough: the bits are only hints, and a
  // closed log refuses new events anyway.
  static std::atomic<unsigned> taken_slots;
  static std::atomic<unsigned> memory_slots;

  // These need no lock.

  std::size_t slot() const;
  // The id changes at each start and restart. It forms the bits of each token from kIdShift up.
  static constexpr int kIdShift = 49;
  std::uint64_t id() const { return id_.load(std::memory_order_relaxed); }
  // `working_for` is the id of the recording in which work was handed over to this thread, or 0.
  bool WantsThisThread(std::uint64_t working_for) const;
  // The losses of threads that have no log, and of logs that have been discarded.
  LossCounts& losses() { return losses_; }

  // These need the RecorderLock.

  bool is_recording() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) { return is_recording_; }
  const RecordingOptions& options() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    return options_;
  }
  const ClockSample& first_sample() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    return first_;
  }
  // How many ends could not be written, which leaves their events unfinished.
  std::uint64_t lost_ends() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    return lost_ends_;
  }

  // Closes every log, and frees the slot.
  void Stop() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // Throws away all that has been recorded, and goes on.
  void Restart() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // Makes a log for a thread. If it cannot, returns null and sets `loss` to the reason.
  ThreadLog* AddLog(const ThreadIdentity& thread, StackRange stack, Loss& loss) noexcept
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // Called when the log's thread exits. It may free the log.
  void OnThreadGone(ThreadLog& log) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // Checks up to `count` logs, and calls OnThreadGone for those whose threads have exited
  // unnoticed. That happens if a thread makes an event after its thread-exit destructors have run.
  void FindGoneThreads(std::size_t count) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // Called by the log's own thread when its chunk has no room. Returns room for `words` in another
  // chunk. If there is none, returns null and sets `loss` to the reason.
  Word* Extend(ThreadLog& log, std::size_t words, Loss& loss) noexcept
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // Ends the event with this token, for when that cannot be done without the lock. `own` is the
  // calling thread's log, if it has one.
  void End(ThreadLog* own, std::uint64_t token, std::uint64_t ticks) noexcept
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // Calls ThreadLog::Drain for a stream, and makes the drained memory available under the cap.
  void Drain(ThreadLog& log, const Word* end) noexcept
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // Frees a stream's log, whose thread has exited and whose records have all been drained.
  void Forget(std::uint64_t token_prefix) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // A stream starts afresh in the child, since the parent writes what has been recorded so far.
  void OnForkInChild() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // Calls `visit(log)` for each log, after ThreadLog::WaitForReuse. Async-signal-safe.
  template <class Visit>
  void ForEachLog(Visit visit) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    for (const LogList* list : {&ended_, &live_}) {
      for (ThreadLog* log = list->first; log != nullptr; log = log->next) {
        log->WaitForReuse();
        visit(*log);
      }
    }
  }
  std::size_t log_count() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    return live_.size + ended_.size;
  }

 private:
  struct LogList {
    void PushBack(ThreadLog& log) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
    void Remove(ThreadLog& log) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

    ThreadLog* first = nullptr;
    ThreadLog* last = nullptr;
    std::size_t size = 0;
  };

  bool is_ring() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    return options_.ring_bytes != 0;
  }
  std::size_t left_bytes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    return options_.max_bytes - std::min(used_bytes_, options_.max_bytes);
  }
  // What each log may keep when the cap has been reached.
  std::size_t fair_share() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    return shared_bytes_ / log_count();
  }

  ThreadLog*& BucketOf(std::uint64_t token_prefix) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  ThreadLog* FindLog(std::uint64_t token_prefix) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  void Discard(ThreadLog& log) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  std::size_t NextChunkWords(const ThreadLog& log) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  void TakeFromLargerLogs(const ThreadLog& log, std::size_t bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  Chunk* RemoveOldest(ThreadLog& log, Loss loss) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  Chunk* ChunkInRing(ThreadLog& log, std::size_t capacity)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  Word* MoveOnTo(ThreadLog& log, Chunk* chunk, bool only_ends)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  std::atomic<pthread_t> only_thread_{};
  std::atomic<std::uint64_t> id_{0};
  LossCounts losses_;

  bool is_recording_ ABSL_GUARDED_BY(recorder_mutex) = false;
  RecordingOptions options_ ABSL_GUARDED_BY(recorder_mutex);
  ClockSample first_ ABSL_GUARDED_BY(recorder_mutex) = {};
  std::uint64_t lost_ends_ ABSL_GUARDED_BY(recorder_mutex) = 0;
  std::size_t used_bytes_ ABSL_GUARDED_BY(recorder_mutex) = 0;

  std::uint64_t logs_made_ ABSL_GUARDED_BY(recorder_mutex) = 0;
  // The logs of running threads.
  LogList live_ ABSL_GUARDED_BY(recorder_mutex);
  // The logs of threads that have exited, oldest first.
  LogList ended_ ABSL_GUARDED_BY(recorder_mutex);
  // A hash table of all the logs, by token prefix.
  std::array<ThreadLog*, 1024> buckets_ ABSL_GUARDED_BY(recorder_mutex) = {};
  // The part of the cap that is split into equal shares. No log can give up the chunk that it is
  // writing, so TakeFromLargerLogs lowers this when it finds no log with a chunk to give.
  std::size_t shared_bytes_ ABSL_GUARDED_BY(recorder_mutex) = 0;
  // The log at which TakeFromLargerLogs resumes its search.
  ThreadLog* next_donor_ ABSL_GUARDED_BY(recorder_mutex) = nullptr;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDING_H_
