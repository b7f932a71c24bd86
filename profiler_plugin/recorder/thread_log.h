// One thread's records for one recording.
//
// The thread appends without a lock, and publishes by moving its cursor. What lies before the
// cursor never changes, so a reader that shares the chunks needs no copy and sees no torn record.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_LOG_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_LOG_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {

// What a recording's logs share. The sizes are fixed; `used_bytes` is under the RecorderLock.
struct Budget {
  std::size_t left_bytes() const { return used_bytes < max_bytes ? max_bytes - used_bytes : 0; }

  std::size_t max_bytes = 0;
  std::size_t ring_bytes = 0;
  std::size_t used_bytes = 0;
};

// A run of whole records. Copy and destroy it under the RecorderLock: a ring reuses memory that
// nobody else holds.
struct Segment {
  absl::Span<const Word> words() const { return {memory.get(), size}; }

  std::shared_ptr<Word> memory;
  std::size_t capacity = 0;
  std::size_t size = 0;
  std::uint64_t first_number = 0;
};

// A log as it was at one moment.
struct LogView {
  std::uint64_t tag = 0;
  std::int64_t thread_id = 0;
  std::string thread_name;
  std::vector<Segment> segments;
  // The ticks at which scopes of this thread ended on another, by their numbers' low bits.
  absl::flat_hash_map<Word, std::uint64_t> foreign_ends;
  std::uint64_t most_events = 0;  // No fewer than the segments hold.
  std::uint64_t dropped_events = 0;
  // If a ring has overwritten records, the time from which it has them all; otherwise zero.
  std::uint64_t oldest_ticks = 0;
};

class alignas(64) ThreadLog {
 public:
  // For the calling thread. `tag` is the upper bits of its events' tokens, and is not zero.
  explicit ThreadLog(std::uint64_t tag) : tag_(tag) { Identify(); }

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
  // Pairs with the acquire in CommittedSize.
  void Commit(Word* end) { cursor_.store(end, std::memory_order_release); }

  // Numbers an event, and returns the token that names it in the whole process.
  std::uint64_t NextToken() {
    const std::uint64_t number = next_number_.load(std::memory_order_relaxed);
    next_number_.store(number + 1, std::memory_order_relaxed);
    return tag_ | (number & kDataMask);
  }
  std::uint64_t tag() const { return tag_; }
  bool Issued(std::uint64_t token) const { return (token ^ tag_) <= kDataMask; }
  void CountDropped() {
    refused_.store(refused_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  bool is_full() const { return is_full_; }

  // Under the RecorderLock.

  // For the log's own thread: moves on to a chunk with this much room. Returns null if the budget
  // or the memory has run out, which for anything but an end is final.
  Word* Extend(std::size_t words, bool for_end, Budget& budget) noexcept;

  void AddForeignEnd(std::uint64_t token, std::uint64_t ticks);

  // Makes HasRoom false from now on, and lets go of all but the chunk that may be being written.
  void Close();

  LogView View() const;

  // Calls `visit(words, first_number)` on each run of records, oldest first. Async-signal-safe.
  template <class Visit>
  void ForEachSegment(Visit visit) const {
    visit(absl::MakeConstSpan(carried_), std::uint64_t{0});
    for (const Segment& chunk : chunks_) {
      visit(absl::MakeConstSpan(chunk.memory.get(), CommittedSize(chunk)), chunk.first_number);
    }
  }
  bool EndedElsewhere(std::uint64_t number) const {
    return foreign_ends_.contains(static_cast<Word>(number & kDataMask));
  }

  std::size_t bytes() const { return bytes_; }
  std::uint64_t events_made() const { return next_number_ + refused_; }

  std::int64_t thread_id() const { return thread_id_; }
  const std::string& thread_name() const { return thread_name_; }
  // Reads both again: the thread may have been named since, or be the copy that a fork made.
  void Identify();

 private:
  static bool Fits(const Word* at, std::size_t words, const Word* limit) {
    return reinterpret_cast<std::uintptr_t>(at) + (words * sizeof(Word)) <=
           reinterpret_cast<std::uintptr_t>(limit);
  }
  std::size_t CommittedSize(const Segment& chunk) const {
    if (&chunk != &chunks_.back()) return chunk.size;
    return cursor_.load(std::memory_order_acquire) - chunk.memory.get();
  }
  std::size_t GrowthWords() const;
  Segment ChunkUnderCap(std::size_t words, bool for_end, const Budget& budget) const;
  Segment ChunkInRing(std::size_t words, Budget& budget);
  Word* MoveOnTo(Segment chunk, Budget& budget);
  Segment Overwrite(Budget& budget);

  std::atomic<Word*> cursor_{nullptr};
  std::atomic<Word*> limit_{nullptr};  // `chunk_end_`, or null when full or closed.
  Word* chunk_end_ = nullptr;
  std::uint64_t tag_;
  std::atomic<std::uint64_t> next_number_{0};
  std::atomic<std::uint64_t> refused_{0};
  bool is_full_ = false;

  std::int64_t thread_id_ = 0;
  std::string thread_name_;
  std::vector<Segment> chunks_;  // Oldest first. The last is being written.
  std::size_t bytes_ = 0;
  // In a ring, the starts of events that were still open when their chunks were overwritten.
  std::vector<Word> carried_;
  std::size_t carried_events_ = 0;
  absl::flat_hash_map<Word, std::uint64_t> foreign_ends_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_THREAD_LOG_H_
