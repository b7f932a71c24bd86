#include "keyway/profiler_plugin/recorder/committed.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"

namespace keyway::profiler::internal {

Committed::Committed(Recording& recording, bool stop) {
  // Reserve a little extra, since the threads go on recording between two tries.
  const auto padded = [](std::size_t count) { return count + (count / 4) + 16; };
  do {
    logs.reserve(padded(log_count_));
    segments_.reserve(padded(segment_count_));
    foreign_ends_.reserve(padded(foreign_end_count_));
  } while (!TryTake(recording, stop));
  std::sort(logs.begin(), logs.end(),
            [](const Log& a, const Log& b) { return a.token_prefix < b.token_prefix; });
}

bool Committed::TryTake(Recording& recording, bool stop) {
  const RecorderLock lock;
  log_count_ = recording.log_count();
  segment_count_ = foreign_end_count_ = 0;
  recording.ForEachLog([&](const ThreadLog& log) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    log.ForEachChunk([&](const Chunk& chunk, absl::Span<const Word> /*words*/) {
      ++segment_count_;
      for (const ForeignEnd* end = chunk.foreign_ends; end != nullptr; end = end->next)
        ++foreign_end_count_;
    });
  });
  if (log_count_ > logs.capacity() || segment_count_ > segments_.capacity() ||
      foreign_end_count_ > foreign_ends_.capacity()) {
    return false;
  }

  recording.ForEachLog([&](ThreadLog& log) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
    const std::size_t first_segment = segments_.size();
    const std::size_t first_end = foreign_ends_.size();
    const auto take = [&](Chunk& chunk, absl::Span<const Word> words) ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                          recorder_mutex) {
      chunk.Hold();
      segments_.push_back({&chunk, words, chunk.first});
      for (const ForeignEnd* end = chunk.foreign_ends; end != nullptr; end = end->next)
        foreign_ends_.push_back(*end);
    };
    log.ForEachChunk(take);
    logs.push_back({log.token_prefix(), log.thread,
                    absl::MakeSpan(segments_).subspan(first_segment),
                    absl::MakeSpan(foreign_ends_).subspan(first_end), log.complete_since(),
                    log.has_thread(), log.is_full()});
    if (log.is_drained_in_part()) segments_[first_segment].first.reset();
    if (recording.options().is_stream)
      recording.Drain(log,
                      segments_.size() > first_segment ? segments_.back().words.end() : nullptr);
    losses.Add(log.losses);
  });
  losses.Add(recording.losses());
  lost_ends = recording.lost_ends();
  options = recording.options();
  first = recording.first_sample();
  last = ClockSample::Take(options.log.clock);
  if (stop) recording.Stop();
  return true;
}

Committed::~Committed() {
  for (const Segment& segment : segments_) {
    const RecorderLock lock;  // For one chunk at a time, so that no recording thread waits long.
    segment.chunk->Release();
  }
}

std::size_t Committed::bytes() const {
  std::size_t bytes = (logs.capacity() * sizeof(Log)) + (segments_.capacity() * sizeof(Segment)) +
                      (foreign_ends_.capacity() * sizeof(ForeignEnd));
  for (const Segment& segment : segments_) bytes += segment.chunk->bytes();
  return bytes;
}

}  // namespace keyway::profiler::internal
