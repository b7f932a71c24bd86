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

#include "absl/base/config.h"
#include "absl/base/thread_annotations.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/callbacks.h"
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
  constexpr ThreadLog(std::uint64_t token_prefix, std::uint64_t first_number, LogOptions wanted,
                      const ThreadIdentity& owner, StackRange stack, std::size_t ring_bytes)
      : counter_(token_prefix),
        stack_(stack),
        token_prefix_(token_prefix),
        number_offset_(first_number - token_prefix),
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
    return limit_.load(std::memory_order_relaxed) != nullptr && Fits(at, words);
  }
  // The same for kQuickWords, with one comparison.
  static constexpr std::size_t kQuickWords = kMaxStartWords + 2;
  bool HasQuickRoom(const Word* at) const {
#if defined(__x86_64__) && !defined(ABSL_HAVE_THREAD_SANITIZER)
    // Compilers do not fold an atomic load into the comparison.
    bool is_below = false;
    __asm__("cmp {%2, %1|%1, %2}" : "=@ccb"(is_below) : "r"(at), "m"(limit_));
    return is_below;
#else
    return at < limit_.load(std::memory_order_relaxed);
#endif
  }
  // The same for an end, which a full or closed log still takes.
  bool HasRoomForEnd(const Word* at) const { return Fits(at, kMaxEndWords); }

  // Each writes a start at the cursor, which is `at`, and returns where its details go. The caller
  // must go on to CommitEvent.
  [[gnu::always_inline]] Word* PutStart(Word* at, Subject subject, std::uint64_t ticks) {
    if (subject.id < kShortIdLimit && (!subject.is_operator || subject.keys == latest_keys_))
      return PutTime(at, ShortStart(subject.is_operator, subject.id), ticks);
    if (subject.is_operator) latest_keys_ = subject.keys;
    PutLongStart(at, subject);
    return PutTime(at + 1, at[1], ticks);
  }
  [[gnu::always_inline]] Word* PutStart(Word* at, const Event& event, std::uint64_t ticks) {
    if (event.kind() != Event::Kind::kOperator)
      return PutStart(at, {false, event.scope_id(), 0}, ticks);
    Word keys = latest_keys_;
    if (const std::uint64_t stamp = event.key_stamp(); stamp != latest_key_stamp_) {
      latest_key_stamp_ = stamp;
      keys = (Word{event.key_name_id()} << kKeyBits) | event.backend_name_id();
    }
    return PutStart(at, {true, event.op()->id(), keys}, ticks);
  }
  // Whether the event has a short start, whose one word is then `head`.
  [[gnu::always_inline]] bool HasShortStart(const Event& event, Word& head) const {
    const bool is_operator = event.kind() == Event::Kind::kOperator;
    const Word id = is_operator ? event.op()->id() : event.scope_id();
    if (__builtin_expect(id >= kShortIdLimit, 0)) return false;
    head = ShortStart(is_operator, id);
    return __builtin_expect(is_operator ? event.key_stamp() == latest_key_stamp_ : id != 0, 1);
  }
  // Writes the last word of a start's head, if the time fits in it.
  [[gnu::always_inline]] bool TryPutTime(Word* at, Word head, std::uint64_t ticks) {
    const std::uint64_t elapsed = ticks - latest_ticks_;
    if (__builtin_expect(elapsed >= (Word{1} << kStartTickBits), 0)) return false;
    latest_ticks_ = ticks;
    *at = head | static_cast<Word>(elapsed);
    return true;
  }
  // The same for any time. Returns where the start's other details go.
  [[gnu::always_inline]] Word* PutTime(Word* at, Word head, std::uint64_t ticks) {
    if (TryPutTime(at, head, ticks)) return at + 1;
    latest_ticks_ = ticks;
    at[0] = head;
    at[1] = Head(Tag::kStartTicks, sizeof(ticks));
    std::memcpy(at + 2, &ticks, sizeof(ticks));
    return at + 1 + WordsFor(sizeof(ticks));
  }

  // An operator usually has the same inputs as some earlier call. FindInputs returns the kInputs
  // record with this digest, if NoteInputs was lately given one in the chunk that `at` is in.
  [[gnu::always_inline]] const Word* FindInputs(const Word* at, std::uint64_t digest) const {
    // The offset may be left over from another chunk. The digest that it leads to then differs.
    const Word* const earlier = chunk_begin_ + (*earlier_inputs_)[digest % earlier_inputs_->size()];
    return earlier + WordsFor(sizeof(digest)) <= at && Record(earlier).As<std::uint64_t>() == digest
               ? earlier
               : nullptr;
  }
  void NoteInputs(const Word* record, std::uint64_t digest) {
    (*earlier_inputs_)[digest % earlier_inputs_->size()] =
        static_cast<std::uint16_t>(record - chunk_begin_);
  }

  // Numbers an event, and publishes its records, which go up to `end`. Returns the token that names
  // the event in the whole process.
  [[gnu::always_inline]] std::uint64_t CommitEvent(Word* end) {
    const std::uint64_t token = counter_.load(std::memory_order_relaxed) + 1;
    counter_.store(token, std::memory_order_relaxed);
    Commit(end);
    return token;
  }
  // Publishes the records before `end`. Pairs with the acquire in CommittedWords.
  void Commit(Word* end) { cursor_.store(end, std::memory_order_release); }

  // Writes and commits the end of the event with this token at the cursor, which is `at`.
  void CommitEnd(Word* at, std::uint64_t token, std::uint64_t ticks);
  // The same, if the short form fits. It never does for a token of another log.
  [[gnu::always_inline]] bool TryCommitShortEnd(Word* at, std::uint64_t token,
                                                std::uint64_t ticks) {
    const std::uint64_t back = counter_.load(std::memory_order_relaxed) - token;
    const std::uint64_t elapsed = ticks - latest_ticks_;
    if (__builtin_expect(back >= kBackLimit || elapsed >= (Word{1} << kEndTickBits), 0))
      return false;
    latest_ticks_ = ticks;
    *at = kShortEndBit + static_cast<Word>(back << kEndTickBits) + static_cast<Word>(elapsed);
    Commit(at + 1);
    return true;
  }

  std::uint64_t token_prefix() const { return token_prefix_; }
  bool Issued(std::uint64_t token) const { return PrefixOf(token) == token_prefix_; }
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

  // Allocates the table that shapes need. Call it before any event. Returns false if there is no
  // memory.
  bool Prepare() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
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

  // The total size of the log's chunks and of their foreign ends.
  std::size_t bytes() const { return bytes_; }
  // The oldest chunk, or null if that is the one being written.
  const Chunk* removable_chunk() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    return oldest_ != newest_ ? oldest_ : nullptr;
  }
  // How many bytes of records it would have without that chunk.
  std::size_t bytes_after_removal() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    return bytes_ - oldest_->bytes() - newest_->bytes() +
           (CommittedWords(*newest_).size() * sizeof(Word));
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
    return oldest_ == nullptr ? 0 : next_number() - oldest_->first.number + carried_count_;
  }
  // If chunks have been removed, the time in ticks since which no record is missing. Otherwise
  // zero.
  std::uint64_t complete_since() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

 private:
  static Word ShortStart(bool is_operator, Word id) {
    return (is_operator ? 0 : kShortScopeBit) | (id << kStartTickBits);
  }
  std::uint64_t next_number() const {
    return counter_.load(std::memory_order_relaxed) + number_offset_;
  }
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
  // kQuickWords fit at any cursor that is below this. Null when no event may start.
  std::atomic<const Word*> limit_{nullptr};
  // The latest token. Each new chunk takes the carry out of it, so that it never reaches the
  // prefix.
  std::atomic<std::uint64_t> counter_;
  const StackRange stack_;
  std::uint64_t latest_ticks_ = 0;  // This and `latest_keys_` are as in Position.
  // The Event::key_stamp() of `latest_keys_`. At first it is one that no call has.
  std::uint64_t latest_key_stamp_ = ~std::uint64_t{0};
  Word latest_keys_ = 0;

  const Word* chunk_begin_ = nullptr;
  Word* chunk_end_ = nullptr;
  const std::uint64_t token_prefix_;
  std::uint64_t number_offset_;  // From `counter_` to the number of the next event.
  std::atomic<bool> is_full_{false};
  std::atomic<bool> is_reusing_{false};
  std::atomic<bool> is_closed_{false};
  // The offsets of recent kInputs records in the chunk, by their digests. It is several times the
  // size of the rest, so a log has it only with shapes, and while its thread lives.
  using EarlierInputs = std::array<std::uint16_t, 1024>;
  EarlierInputs* earlier_inputs_ = nullptr;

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
