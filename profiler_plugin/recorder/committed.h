// The reading side of a recording: a view of its logs that can be decoded without the lock.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_COMMITTED_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_COMMITTED_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"

namespace keyway::profiler::internal {

// The records that a recording's threads had committed at one moment. It holds references to their
// chunks, and copies no record. If the recording is a stream, the records are also removed from the
// logs, so that the next Committed has only what is new.
class Committed {
 public:
  // The committed part of one chunk.
  struct Segment {
    Chunk* chunk;
    absl::Span<const Word> words;
    // The state from which to read `words`. Empty if the segment continues the log's last segment
    // in a stream's previous Committed.
    std::optional<Position> first;
  };

  struct Log {
    std::uint64_t token_prefix;
    ThreadIdentity thread;
    absl::Span<const Segment> segments;
    absl::Span<const ForeignEnd> foreign_ends;
    std::uint64_t complete_since;  // See ThreadLog::complete_since.
    bool has_thread;               // False if the thread has exited.
    bool was_full;                 // Whether records after `segments` may have been dropped.
  };

  // With `stop`, the recording stops at that same moment. If this throws std::bad_alloc, the
  // recording has not stopped.
  Committed(Recording& recording, bool stop);
  Committed(const Committed&) = delete;
  Committed& operator=(const Committed&) = delete;
  ~Committed();

  // The memory that it holds.
  std::size_t bytes() const;

  std::vector<Log> logs;  // In the order in which their threads first made an event.
  RecordingOptions options;
  ClockSample first{};  // When the recording started.
  ClockSample last{};   // When this Committed was taken.
  LossCounts losses;
  std::uint64_t lost_ends = 0;

 private:
  // Fills the vectors under the lock. They must not allocate there, so if they lack the capacity,
  // this only sets the three counts below and returns false.
  bool TryTake(Recording& recording, bool stop);

  std::vector<Segment> segments_;
  std::vector<ForeignEnd> foreign_ends_;
  std::size_t log_count_ = 0;
  std::size_t segment_count_ = 0;
  std::size_t foreign_end_count_ = 0;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_COMMITTED_H_
