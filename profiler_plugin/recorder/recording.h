// One stretch of recording: the logs of all its threads. A Session has at most one at a time.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDING_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDING_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/thread_log.h"

namespace keyway::profiler::internal {

// A recording holds one of these slots, which indexes each thread's logs.
inline constexpr std::size_t kSlotCount = 8;

struct RecordingOptions {
  bool shapes = false;
  bool stacks = false;
  bool memory = false;
  bool tokens = false;          // See LatestToken.
  std::thread::id only_thread;  // All, if none.
  std::size_t max_bytes = 0;
  std::size_t ring_bytes = 0;
};

// What had been committed at one moment. It shares the logs' memory.
class Capture {
 public:
  Capture() = default;
  Capture(Capture&&) = default;
  Capture& operator=(Capture&&) = delete;
  ~Capture();

  std::vector<LogView> logs;
  ClockSample first{};
  ClockSample last{};
  std::uint64_t dropped_events = 0;  // By logs that are gone.
};

class Recording {
 public:
  // Takes a free slot, or throws.
  static std::shared_ptr<Recording> Start(const RecordingOptions& options);

  // Under the RecorderLock: the recording in each slot, or null.
  static const std::array<std::shared_ptr<Recording>, kSlotCount>& Slots();

  // Bit i is set while slot i is taken, and in `memory_slots` if it also wants allocations.
  // Relaxed: they are hints, and the logs decide.
  static std::atomic<unsigned> taken_slots;
  static std::atomic<unsigned> memory_slots;

  Recording(const RecordingOptions& options, std::size_t slot, std::uint64_t id);

  const RecordingOptions& options() const { return options_; }
  std::size_t slot() const { return slot_; }
  TickSource tick_source() const { return tick_source_; }
  const ClockSample& first_sample() const { return first_; }
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

  // With `stop`, also frees the slot and closes the logs. Takes the RecorderLock.
  Capture Take(bool stop);

  // Under the RecorderLock.
  std::shared_ptr<ThreadLog> AddLogForThisThread();
  void OnThreadExit(ThreadLog& log);
  ThreadLog* FindIssuer(std::uint64_t token);
  Budget& budget() { return budget_; }
  const auto& logs() const { return logs_; }

 private:
  const RecordingOptions options_;
  const std::size_t slot_;
  const std::uint64_t id_;
  const TickSource tick_source_ = ChooseTickSource();
  const ClockSample first_ = ClockSample::Take(tick_source_);
  std::atomic<bool> stopped_{false};

  Budget budget_;
  std::uint64_t log_count_ = 0;
  std::map<std::uint64_t, std::shared_ptr<ThreadLog>> logs_;  // By tag.
  std::deque<std::uint64_t> exited_;                          // In a ring, oldest first.
  std::uint64_t dropped_events_ = 0;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDING_H_
