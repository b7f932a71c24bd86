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

// What a recording's threads had committed at one moment. It holds their chunks, and copies no
// record. From a stream it takes them away, so that the next one has only what is new.
class Committed {
 public:
  struct Segment {
    Chunk* chunk;  // Null once it has been released.
    absl::Span<const Word> words;
    // Empty if it goes on from the last segment of a stream's previous Committed.
    std::optional<Position> first;
  };

  struct Log {
    std::uint64_t tag;
    ThreadIdentity thread;
    absl::Span<Segment> segments;
    absl::Span<const ForeignEnd> foreign_ends;
    std::uint64_t most_events;     // No fewer than the segments hold.
    std::uint64_t complete_since;  // As in ThreadLog.
    bool has_thread;
  };

  // With `stop`, the recording stops at that moment. If this throws std::bad_alloc, it has not.
  Committed(Recording& recording, bool stop);
  Committed(const Committed&) = delete;
  Committed& operator=(const Committed&) = delete;
  ~Committed();

  // Lets go of a segment that has been read, so that its memory can be used again.
  static void Release(Segment& segment) noexcept;

  std::vector<Log> logs;  // In the order in which their threads first made an event.
  RecordingOptions options;
  ClockSample first{};
  ClockSample last{};
  LossCounts losses;
  std::uint64_t lost_ends = 0;

 private:
  // Returns false if the vectors lack the capacity, since they cannot grow under the lock.
  bool TryTake(Recording& recording, bool stop);

  std::vector<Segment> segments_;
  std::vector<ForeignEnd> foreign_ends_;
  std::size_t log_count_ = 0;
  std::size_t segment_count_ = 0;
  std::size_t foreign_end_count_ = 0;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_COMMITTED_H_
