// A piece of a thread's log. Everything here needs the RecorderLock, except where
// ThreadLog::TryReuseOldest says otherwise.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_CHUNK_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_CHUNK_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {

// The end of an event that another thread began. Only a log's own thread may write to it, so this
// is kept beside the chunk that has the start.
struct ForeignEnd {
  std::uint64_t ticks;
  Word number;  // The low bits of the start's.
  ForeignEnd* next;
};

// A run of whole records.
struct Chunk {
  // With one holder. Null if there is no memory.
  static Chunk* New(std::size_t capacity) noexcept;

  // A log holds its chunks, and so does each Committed that has yet to read them.
  void Hold() { ++holders; }
  void Release() noexcept;

  // For a log whose recording has stopped. Its thread may be in the middle of writing a record
  // here, so the memory must stay mapped. But its pages are given back once no reader needs them.
  void Abandon() noexcept;

  void FreeForeignEnds() noexcept;

  std::size_t bytes() const { return capacity * sizeof(Word); }

  // A cap counts at least kEventBytes for each event, however small its records are. The number of
  // events is what decides the memory that Stop() needs, so this keeps that in proportion to the
  // cap. The pages that a chunk does not come to use take no memory.
  static constexpr std::size_t kEventBytes = 24;
  std::size_t most_events() const { return (bytes() + (kEventBytes / 2)) / kEventBytes; }

  Word* words;
  std::size_t capacity;
  std::size_t size = 0;  // Set when the log moves on to its next chunk.
  Position first = {};
  Chunk* older = nullptr;
  Chunk* newer = nullptr;
  ForeignEnd* foreign_ends = nullptr;
  std::atomic<int> holders{1};
  bool is_abandoned = false;
};

// No chunk has more starts than fit in this many words. One that is larger holds a single record.
inline constexpr std::size_t kLargestChunkWords = (std::size_t{256} << 10) / sizeof(Word);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_CHUNK_H_
