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

#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {

// What is recorded of each event.
struct Detail {
  bool shapes = false;
  bool stacks = false;
  bool memory = false;
  TickSource clock = TickSource::kSystemClock;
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
            const ThreadIdentity& owner, StackRange stack, std::size_t ring_bytes)
      : tag_(tag),
        next_number_(first_number),
        stack_(stack),
        detail(wanted),
        thread(owner),
        first_number_(first_number),
        ring_bytes_(ring_bytes) {}
  ThreadLog(const ThreadLog&) = delete;
  ThreadLog& operator=(const ThreadLog&) = delete;

  // For the log's own thread, without the lock.

  // Where the next record goes.
  Word* cursor() const { return cursor_.load(std::memory_order_relaxed); }
  // Whether a start or another new record fits at the cursor, which is `at`. Never, once the log is
  // full or closed.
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
  // Completes a kInputs record at `at`, whose `size` bytes are in place, and returns its end. An
  // operator mostly has the same inputs as before, and then gets a shorter record that says so.
  [[gnu::always_inline]] Word* FinishInputs(Word* at, std::size_t size, Word operator_id) {
    const std::size_t words = WordsFor(size);
    at[0] = Head(Tag::kInputs, static_cast<Word>(size));
    Word& earlier = earlier_inputs_[(operator_id + (size * 7)) % earlier_inputs_.size()];
    const auto place = static_cast<Word>(at - chunk_begin_);
    // `earlier` may be left from another chunk. Any equal words before this record will do.
    if (size > sizeof(Word) && earlier + words <= place &&
        std::memcmp(chunk_begin_ + earlier, at, sizeof(Word) + size) == 0) {
      at[0] = Head(Tag::kSameInputs, sizeof(Word));
      at[1] = place - earlier;
      return at + 2;
    }
    earlier = place;
    return at + words;
  }
  // Gives that start its time, commits it with its details up to `end`, and returns its token.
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
  // Pairs with the acquire in CommittedWords.
  void Commit(Word* end) { cursor_.store(end, std::memory_order_release); }

  // Numbers an event, and returns the token that names it in the whole process.
  std::uint64_t NextToken() {
    const std::uint64_t number = next_number_.load(std::memory_order_relaxed);
    next_number_.store(number + 1, std::memory_order_relaxed);
    return tag_ | (number & kNumberMask);
  }
  std::uint64_t tag() const { return tag_; }
  bool Issued(std::uint64_t token) const { return (token ^ tag_) <= kNumberMask; }
  bool IsOnOwnStack(const void* address) const { return stack_.Contains(address); }
  bool is_full() const { return is_full_.load(std::memory_order_relaxed); }
  // Whether its recording has stopped. Relaxed: the lock is taken before anything is done about it.
  bool is_closed() const { return is_closed_.load(std::memory_order_relaxed); }

  // For a ring that has reached its size: goes on in its oldest chunk, and returns room for `words`
  // there. Returns null if that needs the RecorderLock after all, as it does while another thread
  // holds that lock or the chunk.
  Word* TryReuseOldest(std::size_t words) noexcept;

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

  // Waits until the log's thread is not in TryReuseOldest, which it then cannot enter until the
  // lock is free. This must come before any of the rest.
  void WaitForReuse() const noexcept;
  // In the child of a fork, the log's thread may have vanished just as it was giving up that reuse.
  void OnForkInChild() noexcept { is_reusing_ = false; }

  // The size of its chunks. The one that is being written cannot be removed.
  std::size_t bytes() const { return bytes_; }
  const Chunk* removable_chunk() const { return oldest_ != newest_ ? oldest_ : nullptr; }
  // Takes that chunk out, and counts its events as lost, except those that are still open. The
  // caller then holds it.
  Chunk* RemoveOldest(Loss loss) noexcept;

  // For a stream, whose reader holds all that ForEachChunk has just shown, up to `end`. The log
  // lets go of that, and takes events again if it was full.
  void Drain(const Word* end) noexcept;
  // Whether ForEachChunk begins in the middle of a chunk, where the last Drain left off.
  bool is_drained_in_part() const { return drained_words_ > 0; }

  // Returns false if there was no memory. In a stream, the start may have been drained already.
  bool AddForeignEnd(std::uint64_t token, std::uint64_t ticks, bool is_stream) noexcept;

  // The recording lets go of the log.
  void Close() noexcept;
  bool has_thread() const { return has_thread_; }

  // Calls `visit(chunk, its committed words)`, oldest first. Async-signal-safe.
  template <class Visit>
  void ForEachChunk(Visit visit) const {
    if (carried_ != nullptr) visit(*carried_, CommittedWords(*carried_));
    for (Chunk* chunk = oldest_; chunk != nullptr; chunk = chunk->newer)
      visit(*chunk, CommittedWords(*chunk).subspan(chunk == oldest_ ? drained_words_ : 0));
  }
  // The number of events in them. Ask after ForEachChunk, and it is not too few.
  std::uint64_t events_kept() const {
    return oldest_ == nullptr ? 0
                              : next_number_.load(std::memory_order_relaxed) -
                                    oldest_->first.number + carried_count_;
  }
  // If chunks have been removed, the time from which it has every record. Otherwise zero.
  std::uint64_t complete_since() const;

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
  // Takes the oldest chunk out, and puts `count` carried starts in `carried_`, which has room.
  Chunk* ReplaceOldest(absl::Span<const Word> carried, std::size_t count, Loss loss) noexcept;
  void FreeIfUnheld() noexcept;

  // What each event reads comes first.
  std::atomic<Word*> cursor_{nullptr};
  std::atomic<std::uint64_t> number_limit_{0};  // Of the chunk. Zero when no event may start.
  Word* chunk_end_ = nullptr;
  const std::uint64_t tag_;
  std::atomic<std::uint64_t> next_number_;
  const StackRange stack_;
  std::uint64_t latest_ticks_ = 0;  // As in Position.
  Word latest_keys_ = 0;
  std::atomic<bool> is_full_{false};
  std::atomic<bool> is_reusing_{false};
  std::atomic<bool> is_closed_{false};
  const Word* chunk_begin_ = nullptr;
  std::array<Word, 64> earlier_inputs_{};  // Places in the chunk, by a hash.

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
  const std::size_t ring_bytes_;  // Zero unless it is a ring.
  Chunk* oldest_ = nullptr;
  Chunk* newest_ = nullptr;
  Chunk* carried_ = nullptr;  // See open_starts.h.
  Chunk* spare_ = nullptr;
  std::size_t carried_count_ = 0;
  std::size_t drained_words_ = 0;  // Of the oldest chunk.
  std::size_t bytes_ = 0;
  bool has_thread_ = true;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_LOG_H_
