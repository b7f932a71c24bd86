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
#include <cstring>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {

// What a log records about each event, and with which clock.
struct LogOptions {
  bool shapes = false;
  bool stacks = false;
  bool memory = false;
  TickSource clock = TickSource::kSystemClock;
};

struct ThreadIdentity {
  // Reads the calling thread's id and name.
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

// A ThreadLog lives in the arena. Its recording and its thread both hold it, and whichever releases
// it last frees it.
class alignas(64) ThreadLog {
 public:
  // `token_prefix` is the upper bits of the tokens of this log's events. It identifies the log in
  // the whole process, and is not zero.
  ThreadLog(std::uint64_t token_prefix, std::uint64_t first_number, LogOptions wanted,
            const ThreadIdentity& owner, StackRange stack, std::size_t ring_bytes)
      : token_prefix_(token_prefix),
        next_number_(first_number),
        stack_(stack),
        options(wanted),
        thread(owner),
        first_number_(first_number),
        ring_bytes_(ring_bytes) {}
  ThreadLog(const ThreadLog&) = delete;
  ThreadLog& operator=(const ThreadLog&) = delete;

  // Only the log's own thread may call these. They need no lock.

  // Where the next record goes.
  Word* cursor() const { return cursor_.load(std::memory_order_relaxed); }
  // Whether a start or another new record fits at the cursor, which is `at`. Always false once the
  // log is full or closed.
  bool HasRoom(const Word* at, std::size_t words) const {
    return Fits(at, words) && next_number_.load(std::memory_order_relaxed) <
                                  number_limit_.load(std::memory_order_relaxed);
  }
  // The same for an end, which a full or closed log still takes.
  bool HasRoomForEnd(const Word* at) const { return Fits(at, kMaxEndWords); }

  // Writes the head of a start at the cursor, which is `at`. Returns where its details go.
  [[gnu::always_inline]] Word* PutStart(Word* at, Subject subject) const {
    if (__builtin_expect(
            subject.id >= kShortIdLimit || (subject.is_operator && subject.keys != latest_keys_),
            0))
      return PutLongStart(at, subject);
    *at = (subject.is_operator ? 0 : kShortScopeBit) | (subject.id << kStartTickBits);
    return at + 1;
  }
  // Completes a kInputs record at `at`, whose `size` bytes are already in place, and returns its
  // end. An operator usually has the same inputs as in an earlier call. The record is then replaced
  // by a shorter kSameInputs.
  [[gnu::always_inline]] Word* FinishInputs(Word* at, std::size_t size, Word operator_id) {
    const std::size_t words = WordsFor(size);
    at[0] = Head(Tag::kInputs, static_cast<Word>(size));
    Word& earlier = earlier_inputs_[(operator_id + (size * 7)) % earlier_inputs_.size()];
    const auto place = static_cast<Word>(at - chunk_begin_);
    // `earlier` may be left over from another chunk. That is harmless, since any equal words before
    // this record will do.
    if (size > sizeof(Word) && earlier + words <= place &&
        std::memcmp(chunk_begin_ + earlier, at, sizeof(Word) + size) == 0) {
      at[0] = Head(Tag::kSameInputs, sizeof(Word));
      at[1] = place - earlier;
      return at + 2;
    }
    earlier = place;
    return at + words;
  }
  // Gives the start from PutStart its time, commits it with its details up to `end`, and returns
  // its token.
  [[gnu::always_inline]] std::uint64_t CommitStart(Subject subject, Word* details, Word* end,
                                                   std::uint64_t ticks) {
    const std::uint64_t elapsed = ticks - std::exchange(latest_ticks_, ticks);
    if (__builtin_expect(elapsed >> kStartTickBits == 0, 1)) {
      details[-1] |= static_cast<Word>(elapsed);
    } else {
      *end = Head(Tag::kStartTicks, sizeof(ticks));
      std::memcpy(end + 1, &latest_ticks_, sizeof(ticks));
      end += WordsFor(sizeof(ticks));
    }
    if (subject.is_operator) latest_keys_ = subject.keys;
    const std::uint64_t token = NextToken();
    Commit(end);
    return token;
  }
  // Writes and commits the end of the event with this token at the cursor, which is `at`.
  [[gnu::always_inline]] void CommitEnd(Word* at, std::uint64_t token, std::uint64_t ticks) {
    const std::uint64_t elapsed = ticks - std::exchange(latest_ticks_, ticks);
    const Word back =
        static_cast<Word>(next_number_.load(std::memory_order_relaxed) - 1 - token) & kNumberMask;
    if (__builtin_expect(elapsed >> kEndTickBits == 0 && back < kBackLimit, 1)) {
      *at = kShortEndBit | (back << kEndTickBits) | static_cast<Word>(elapsed);
      return Commit(at + 1);
    }
    const EndRecord record{static_cast<Word>(token) & kNumberMask, static_cast<Word>(ticks),
                           static_cast<Word>(ticks >> 32)};
    *at = Head(Tag::kEnd, sizeof(record));
    std::memcpy(at + 1, &record, sizeof(record));
    Commit(at + kMaxEndWords);
  }
  // Publishes the records before `end`. Pairs with the acquire in CommittedWords.
  void Commit(Word* end) { cursor_.store(end, std::memory_order_release); }

  // Numbers an event, and returns the token that names it in the whole process.
  std::uint64_t NextToken() {
    const std::uint64_t number = next_number_.load(std::memory_order_relaxed);
    next_number_.store(number + 1, std::memory_order_relaxed);
    return token_prefix_ | (number & kNumberMask);
  }
  std::uint64_t token_prefix() const { return token_prefix_; }
  bool Issued(std::uint64_t token) const { return (token ^ token_prefix_) <= kNumberMask; }
  bool IsOnOwnStack(const void* address) const { return stack_.Contains(address); }
  bool is_full() const { return is_full_.load(std::memory_order_relaxed); }
  // Whether the log's recording has stopped. A relaxed load is enough, since callers take the lock
  // before they release a closed log.
  bool is_closed() const { return is_closed_.load(std::memory_order_relaxed); }

  // In a ring that has reached its size, overwrites the oldest chunk and returns room for `words`
  // there. Returns null if the caller must use Recording::Extend instead, for example because
  // another thread holds the RecorderLock or is reading that chunk.
  Word* TryReuseOldest(std::size_t words) noexcept;

  // These are for the log's own thread, under the RecorderLock.

  // Makes `chunk` the newest chunk, takes over the caller's reference, and returns the chunk's
  // first word. With `only_ends`, no event can start in it. TryReuseOldest calls this without the
  // lock, so it is not annotated.
  Word* MoveOnTo(Chunk* chunk, bool only_ends) noexcept;
  // Refuses all further starts, so that no event is kept whose parent was dropped.
  void SetFull() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // The spare is a small chunk that is kept for the ends of open events, in case the system runs
  // out of memory.
  void RefillSpare() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  Chunk* TakeSpare() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  void OnThreadGone() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // These are for any thread, under the RecorderLock.

  // Waits until the log's thread is not in TryReuseOldest. The thread then cannot reuse a chunk
  // until the lock is released. Call this before any of the functions below.
  void WaitForReuse() const noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // The fork may have come just as the log's thread was backing out of TryReuseOldest. That thread
  // does not exist in the child, and so would never clear its flag.
  void OnForkInChild() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    is_reusing_ = false;
  }

  // The total size of the log's chunks.
  std::size_t bytes() const { return bytes_; }
  // The oldest chunk, or null if that is the one being written.
  const Chunk* removable_chunk() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    return oldest_ != newest_ ? oldest_ : nullptr;
  }
  // Removes the oldest chunk, and counts its events as lost, except those that are still open. The
  // caller gets the log's reference to the chunk.
  Chunk* RemoveOldest(Loss loss) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // Drops the records that ForEachChunk has just shown, up to `end`. A stream calls this once its
  // reader holds those chunks. A log that was full accepts events again.
  void Drain(const Word* end) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  // Whether ForEachChunk begins in the middle of a chunk, where the last Drain left off.
  bool is_drained_in_part() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    return drained_words_ > 0;
  }

  // Notes that an event of this log has ended on another thread. Returns false if there was no
  // memory. In a stream the start may have been drained already, so the end goes with the newest
  // chunk.
  bool AddForeignEnd(std::uint64_t token, std::uint64_t ticks, bool is_stream) noexcept
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // Releases the recording's hold on the log.
  void Close() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
  bool has_thread() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) { return has_thread_; }

  // Calls `visit(chunk, its committed words)`, oldest first. Async-signal-safe.
  template <class Visit>
  void ForEachChunk(Visit visit) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    if (carried_ != nullptr) visit(*carried_, CommittedWords(*carried_));
    for (Chunk* chunk = oldest_; chunk != nullptr; chunk = chunk->newer)
      visit(*chunk, CommittedWords(*chunk).subspan(chunk == oldest_ ? drained_words_ : 0));
  }
  // The number of events in the log's chunks. The thread may be adding more, so call this after
  // ForEachChunk to get an upper bound on what that showed.
  std::uint64_t events_kept() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    return oldest_ == nullptr ? 0
                              : next_number_.load(std::memory_order_relaxed) -
                                    oldest_->first.number + carried_count_;
  }
  // If chunks have been removed, the time in ticks since which no record is missing. Otherwise
  // zero.
  std::uint64_t complete_since() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

 private:
  bool Fits(const Word* at, std::size_t words) const {
    return reinterpret_cast<std::uintptr_t>(at) + (words * sizeof(Word)) <=
           reinterpret_cast<std::uintptr_t>(chunk_end_);
  }
  absl::Span<const Word> CommittedWords(const Chunk& chunk) const {
    if (&chunk != newest_) return {chunk.words, chunk.size};
    return {chunk.words,
            static_cast<std::size_t>(cursor_.load(std::memory_order_acquire) - chunk.words)};
  }
  // Removes the oldest chunk, and copies `count` carried starts to `carried_`, which must have
  // room.
  Chunk* ReplaceOldest(absl::Span<const Word> carried, std::size_t count, Loss loss) noexcept;
  void FreeIfUnheld() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // The fields that every event uses come first, to share a cache line. They are not guarded: the
  // log's own thread uses them without the lock, and other threads touch only the atomics and the
  // constants.
  std::atomic<Word*> cursor_{nullptr};
  // The first event number that may not start in this chunk. Zero when no event may start.
  std::atomic<std::uint64_t> number_limit_{0};
  Word* chunk_end_ = nullptr;
  const std::uint64_t token_prefix_;
  std::atomic<std::uint64_t> next_number_;
  const StackRange stack_;
  std::uint64_t latest_ticks_ = 0;  // This and `latest_keys_` are as in Position.
  Word latest_keys_ = 0;
  std::atomic<bool> is_full_{false};
  std::atomic<bool> is_reusing_{false};
  std::atomic<bool> is_closed_{false};
  const Word* chunk_begin_ = nullptr;
  // Offsets of recent kInputs records in the chunk, by a hash of the operator and the size.
  std::array<Word, 64> earlier_inputs_{};

 public:
  const LogOptions options;
  std::uint64_t latest_token = 0;  // Only for the log's own thread. See LatestToken.
  LossCounts losses;

  // Only the log's own thread changes this, under the RecorderLock. So that thread may read it
  // without the lock, and it is not annotated as guarded.
  ThreadIdentity thread;

  // The links of the recording's lists and of its hash table.
  ThreadLog* previous ABSL_GUARDED_BY(recorder_mutex) = nullptr;
  ThreadLog* next ABSL_GUARDED_BY(recorder_mutex) = nullptr;
  ThreadLog* next_in_bucket ABSL_GUARDED_BY(recorder_mutex) = nullptr;

 private:
  const std::uint64_t first_number_;
  const std::size_t ring_bytes_;  // Zero unless it is a ring.

  // These five are not annotated as guarded, because the log's own thread changes them in
  // TryReuseOldest without the lock. Any other use needs the lock, and WaitForReuse.
  Chunk* oldest_ = nullptr;
  Chunk* newest_ = nullptr;
  Chunk* carried_ = nullptr;  // See open_starts.h.
  std::size_t carried_count_ = 0;
  std::size_t bytes_ = 0;

  Chunk* spare_ ABSL_GUARDED_BY(recorder_mutex) = nullptr;
  // How much of the oldest chunk a stream has already taken.
  std::size_t drained_words_ ABSL_GUARDED_BY(recorder_mutex) = 0;
  bool has_thread_ ABSL_GUARDED_BY(recorder_mutex) = true;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_LOG_H_
