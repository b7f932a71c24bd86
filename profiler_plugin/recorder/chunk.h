// A piece of a thread's log. Everything here needs the RecorderLock.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_CHUNK_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_CHUNK_H_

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

  Word* words;
  std::size_t capacity;
  std::size_t size = 0;            // Set when the log moves on to its next chunk.
  std::uint64_t first_number = 0;  // Of the first event in it.
  Chunk* older = nullptr;
  Chunk* newer = nullptr;
  ForeignEnd* foreign_ends = nullptr;
  int holders = 1;
  bool is_abandoned = false;
};

// What a ring keeps of the records that it overwrites: the starts of the events that are still open
// after them, each behind its number, up to kMaxCarriedWords.
inline constexpr std::size_t kMaxCarriedWords = 4096;
struct CarriedStarts {
  absl::Span<const Word> words;  // Valid while the lock is held, and until the next call.
  std::size_t count;
};

// `carried` is a chunk of such starts, or null, and `oldest` is the chunk that follows it.
CarriedStarts FindOpenStarts(const Chunk* carried, const Chunk& oldest) noexcept;

// No chunk has more starts than fit in this many words. One that is larger holds a single record.
inline constexpr std::size_t kLargestChunkWords = (std::size_t{256} << 10) / sizeof(Word);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_CHUNK_H_
