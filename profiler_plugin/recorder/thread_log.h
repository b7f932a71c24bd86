// One thread's records for one recording.
//
// The thread appends without a lock, and publishes by moving its cursor. What lies before the
// cursor never changes, so a reader that holds the chunks needs no copy and sees no torn record.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_LOG_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_LOG_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {

// What is recorded of each event.
struct Detail {
  bool shapes = false;
  bool stacks = false;
  bool memory = false;
};

struct ThreadIdentity {
  // Of the calling thread.
  static ThreadIdentity Read() noexcept;

  std::int64_t id = 0;
  std::array<char, 16> name{};  // NUL-terminated.
};

// The addresses that a thread's own stack may have.
struct StackRange {
  bool Contains(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - low <= size;
  }

  std::uintptr_t low = 0;
  std::uintptr_t size = 0;
};

// It lives in the arena. Its recording and its thread both hold it, and whichever lets go last
// frees it.
class alignas(64) ThreadLog {
 public:
  // `tag` is the upper bits of its events' tokens, and is not zero.
  ThreadLog(std::uint64_t tag, std::uint64_t first_number, Detail wanted,
            const ThreadIdentity& owner, StackRange stack)
      : tag_(tag),
        next_number_(first_number),
        stack_(stack),
        detail(wanted),
        thread(owner),
        first_number_(first_number) {}
  ThreadLog(const ThreadLog&) = delete;
  ThreadLog& operator=(const ThreadLog&) = delete;

  // For the log's own thread, without the lock.

  // Where the next record goes.
  Word* cursor() const { return cursor_.load(std::memory_order_relaxed); }
  // Whether a start or another new record fits at the cursor, which is `at`. Never, once the log is
  // full or closed.
  bool HasRoom(const Word* at, std::size_t words) const {
    return Fits(at, words, limit_.load(std::memory_order_relaxed));
  }
  // The same for an end, which a full or closed log still takes.
  bool HasRoomForEnd(const Word* at) const { return Fits(at, kTimedWords, chunk_end_); }
  // Pairs with the acquire in CommittedWords.
  void Commit(Word* end) { cursor_.store(end, std::memory_order_release); }

  // Numbers an event, and returns the token that names it in the whole process.
  std::uint64_t NextToken() {
    const std::uint64_t number = next_number_.load(std::memory_order_relaxed);
    next_number_.store(number + 1, std::memory_order_relaxed);
    return tag_ | (number & kDataMask);
  }
  std::uint64_t tag() const { return tag_; }
  bool Issued(std::uint64_t token) const { return (token ^ tag_) <= kDataMask; }
  bool IsOnOwnStack(const void* address) const { return stack_.Contains(address); }
  bool is_full() const { return is_full_; }
  // Whether its recording has stopped. Relaxed: the lock is taken before anything is done about it.
  bool is_closed() const { return is_closed_.load(std::memory_order_relaxed); }

  // Under the RecorderLock, for the log's own thread.

  // Goes on in `chunk`, which the log then holds, and returns its start. With `only_ends`, no event
  // can start in it.
  Word* MoveOnTo(Chunk* chunk, bool only_ends) noexcept;
  // From now on no event can start, so that none is kept under a parent that was dropped.
  void SetFull() noexcept;
  // A small chunk that is kept for the ends of open events, in case the system runs out of memory.
  void RefillSpare() noexcept;
  Chunk* TakeSpare() noexcept;
  void OnThreadGone() noexcept;

  // Under the RecorderLock, for any thread.

  // The size of its chunks. The one that is being written cannot be removed.
  std::size_t bytes() const { return bytes_; }
  const Chunk* removable_chunk() const { return oldest_ != newest_ ? oldest_ : nullptr; }
  // Takes that chunk out, and counts its events as lost, except those that are still open. The
  // caller then holds it.
  Chunk* RemoveOldest(Loss loss) noexcept;

  // Returns false if there was no memory.
  bool AddForeignEnd(std::uint64_t token, std::uint64_t ticks) noexcept;

  // The recording lets go of the log.
  void Close() noexcept;
  bool has_thread() const { return has_thread_; }

  // Calls `visit(chunk, its committed words)`, oldest first. Async-signal-safe.
  template <class Visit>
  void ForEachChunk(Visit visit) const {
    if (carried_ != nullptr) visit(*carried_, CommittedWords(*carried_));
    for (Chunk* chunk = oldest_; chunk != nullptr; chunk = chunk->newer)
      visit(*chunk, CommittedWords(*chunk));
  }
  // The number of events in them. Ask after ForEachChunk, and it is not too few.
  std::uint64_t events_kept() const {
    return oldest_ == nullptr ? 0
                              : next_number_.load(std::memory_order_relaxed) -
                                    oldest_->first_number + carried_count_;
  }
  // If chunks have been removed, the time from which it has every record. Otherwise zero.
  std::uint64_t complete_since() const;

 private:
  static bool Fits(const Word* at, std::size_t words, const Word* limit) {
    return reinterpret_cast<std::uintptr_t>(at) + (words * sizeof(Word)) <=
           reinterpret_cast<std::uintptr_t>(limit);
  }
  absl::Span<const Word> CommittedWords(const Chunk& chunk) const {
    if (&chunk != newest_) return {chunk.words, chunk.size};
    return {chunk.words,
            static_cast<std::size_t>(cursor_.load(std::memory_order_acquire) - chunk.words)};
  }
  void FreeIfUnheld() noexcept;

  // What each event reads comes first, in one cache line.
  std::atomic<Word*> cursor_{nullptr};
  std::atomic<Word*> limit_{nullptr};  // `chunk_end_`, or null when no event may start.
  Word* chunk_end_ = nullptr;
  const std::uint64_t tag_;
  std::atomic<std::uint64_t> next_number_;
  const StackRange stack_;
  bool is_full_ = false;
  std::atomic<bool> is_closed_{false};

 public:
  const Detail detail;
  std::uint64_t latest_token = 0;  // For its own thread: see LatestToken.
  LossCounts losses;

  // The rest is guarded by the RecorderLock. The links are its recording's.
  ThreadIdentity thread;
  ThreadLog* previous = nullptr;
  ThreadLog* next = nullptr;
  ThreadLog* next_in_bucket = nullptr;

 private:
  const std::uint64_t first_number_;
  Chunk* oldest_ = nullptr;
  Chunk* newest_ = nullptr;
  Chunk* carried_ = nullptr;  // See CarriedStarts.
  Chunk* spare_ = nullptr;
  std::size_t carried_count_ = 0;
  std::size_t bytes_ = 0;
  bool has_thread_ = true;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_LOG_H_
