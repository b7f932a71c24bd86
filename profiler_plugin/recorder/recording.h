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

#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"

namespace keyway::profiler::internal {

// How many recordings there can be at once. Each has a slot, which indexes each thread's logs.
inline constexpr std::size_t kSlotCount = 8;

struct RecordingOptions {
  Detail detail;
  bool tokens = false;      // See LatestToken.
  pthread_t only_thread{};  // All, if zero.
  std::size_t max_bytes = 0;
  std::size_t ring_bytes = 0;
  bool is_stream = false;  // Then a Committed takes the records away, and frees their memory.

  // Tests change these, to reach wrap-arounds and limits quickly.
  std::uint64_t first_number = 0;
  std::size_t max_logs = std::size_t{1} << 20;
};

// The recordings are static, one for each slot, and are used again and again. So a thread that
// races with a recording's end never touches freed memory, and needs no count of references.
class Recording {
 public:
  // Starts one in a free slot, or throws Error. It takes the lock.
  static Recording& Start(const RecordingOptions& options);

  static Recording& InSlot(std::size_t slot);

  // Bit i is set while slot i is recording, and in `memory_slots` if it also wants allocations.
  // Relaxed: they are hints, and the logs decide.
  static std::atomic<unsigned> taken_slots;
  static std::atomic<unsigned> memory_slots;

  // Without the lock.

  std::size_t slot() const;
  // It differs from those of the recordings before it, and is the top of each of its tokens.
  static constexpr int kIdShift = 48;
  std::uint64_t id() const { return id_.load(std::memory_order_relaxed); }
  // `guest_of` is the id of the recording, if any, whose thread has handed this one its work.
  bool WantsThisThread(std::uint64_t guest_of) const;
  // For the events of threads that have no log.
  LossCounts& losses() { return losses_; }

  // Under the RecorderLock.

  bool is_recording() const { return is_recording_; }
  const RecordingOptions& options() const { return options_; }
  const ClockSample& first_sample() const { return first_; }
  // How many ends could not be written, which leaves their events unfinished.
  std::uint64_t lost_ends() const { return lost_ends_; }

  // Closes every log, and frees the slot.
  void Stop() noexcept;
  // Throws away all that has been recorded, and goes on.
  void Restart() noexcept;

  // A log for a thread. Null if there can be none, and then `loss` says why.
  ThreadLog* AddLog(const ThreadIdentity& thread, StackRange stack, Loss& loss) noexcept;
  // The log's thread has ended. The log may be freed.
  void OnThreadGone(ThreadLog& log) noexcept;
  // The same for up to `count` logs whose threads ended without saying so, as one does that makes
  // an event after its thread-exit destructors have run.
  void FindGoneThreads(std::size_t count) noexcept;

  // For the log's own thread, when its chunk has no room: returns room for a new record in another.
  // Null if there is none, and then `loss` says why.
  Word* Extend(ThreadLog& log, std::size_t words, Loss& loss) noexcept;

  // Ends the event with this token, for when that cannot be done without the lock. `own` is the
  // calling thread's log, if it has one.
  void End(ThreadLog* own, std::uint64_t token, std::uint64_t ticks) noexcept;

  // For a stream. The first is ThreadLog::Drain. The second frees the log with this tag, whose
  // thread has ended and whose records have all been drained.
  void Drain(ThreadLog& log, const Word* end) noexcept;
  void Forget(std::uint64_t tag) noexcept;

  // A stream starts afresh in the child, since the parent writes what has been recorded so far.
  void OnForkInChild() noexcept;

  // Async-signal-safe.
  template <class Visit>
  void ForEachLog(Visit visit) const {
    for (const LogList* list : {&ended_, &live_}) {
      for (ThreadLog* log = list->first; log != nullptr; log = log->next) {
        log->WaitForReuse();
        visit(*log);
      }
    }
  }
  std::size_t log_count() const { return live_.size + ended_.size; }

 private:
  struct LogList {
    void PushBack(ThreadLog& log);
    void Remove(ThreadLog& log);

    ThreadLog* first = nullptr;
    ThreadLog* last = nullptr;
    std::size_t size = 0;
  };

  bool is_ring() const { return options_.ring_bytes != 0; }
  std::size_t left_bytes() const {
    return options_.max_bytes - std::min(used_bytes_, options_.max_bytes);
  }
  // What each log may keep when the cap has been reached.
  std::size_t fair_share() const { return shared_bytes_ / log_count(); }

  ThreadLog*& BucketOf(std::uint64_t tag);
  ThreadLog* FindLog(std::uint64_t tag);
  void Discard(ThreadLog& log);

  std::size_t NextChunkWords(const ThreadLog& log) const;
  void TakeFromLargerLogs(const ThreadLog& log, std::size_t bytes);
  Chunk* RemoveOldest(ThreadLog& log, Loss loss);
  Chunk* ChunkInRing(ThreadLog& log, std::size_t capacity);
  Word* MoveOnTo(ThreadLog& log, Chunk* chunk, bool only_ends);

  std::atomic<pthread_t> only_thread_{};
  std::atomic<std::uint64_t> id_{0};
  LossCounts losses_;

  bool is_recording_ = false;
  RecordingOptions options_;
  ClockSample first_{};
  std::uint64_t lost_ends_ = 0;
  std::size_t used_bytes_ = 0;

  std::uint64_t logs_made_ = 0;
  LogList live_;
  LogList ended_;                           // Oldest first.
  std::array<ThreadLog*, 1024> buckets_{};  // By tag.
  // The part of the cap that is split into equal shares. No log can give up the chunk that it is
  // writing, so this shrinks when a search finds no log that can give.
  std::size_t shared_bytes_ = 0;
  ThreadLog* next_donor_ = nullptr;  // Where that search goes on.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDING_H_
