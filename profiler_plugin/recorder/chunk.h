// A chunk is one block of memory in a thread's log.
//
// Its fields normally change under the RecorderLock. They are not annotated as guarded, because a
// ring's own thread also changes them without the lock: see ThreadLog::TryReuseOldest.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_CHUNK_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_CHUNK_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/base/thread_annotations.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {

// The end of an event that began on one thread and ended on another. Only a log's own thread may
// write records to it, so the ending thread attaches a ForeignEnd to the chunk that has the start.
struct alignas(32) ForeignEnd {
  std::uint64_t ticks;
  Word number;  // The low bits of the event's number.
  ForeignEnd* next;
};

// A sequence of whole records. No record spans two chunks.
struct Chunk {
  // Returns a chunk of `capacity` words, which the caller holds, or null if there is no memory.
  static Chunk* New(std::size_t capacity) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // A chunk is reference-counted. Its log holds it, and so does each Committed that has yet to read
  // it.
  void Hold() ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) { ++holders; }
  void Release() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // Called on a log's newest chunk when its recording stops. The log's thread may be in the middle
  // of writing a record here, so the memory must stay mapped. But the pages are given back once no
  // reader needs them.
  void Abandon() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  // Returns the bytes that they took.
  std::size_t FreeForeignEnds() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

  std::size_t bytes() const { return capacity * sizeof(Word); }

  Word* words;
  std::size_t capacity;  // In words.
  std::size_t size = 0;  // The words in use. Set when the log moves on to its next chunk.
  Position first = {};   // The state from which to read the first record.
  Chunk* older = nullptr;
  Chunk* newer = nullptr;
  ForeignEnd* foreign_ends = nullptr;
  std::atomic<int> holders{1};
  bool is_abandoned = false;
};

// The largest usual chunk. A chunk is larger only if it was made for one oversized record, so no
// chunk has more starts than fit in this many words.
inline constexpr std::size_t kLargestChunkWords = (std::size_t{256} << 10) / sizeof(Word);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_CHUNK_H_
