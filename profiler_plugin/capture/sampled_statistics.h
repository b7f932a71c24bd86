// Statistics that are on for only a share of the time, so that the rest costs nothing.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_SAMPLED_STATISTICS_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_SAMPLED_STATISTICS_H_

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/session/process_mutex.h"
#include "keyway/profiler_plugin/statistics.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/helper_thread.h"

namespace keyway::profiler::internal {

// It counts in windows of 10 to 200 ms, and scales each window up to the time since the one before.
// An event counts if it begins in a window, and all its children are seen. For that, the counting
// goes on for up to a second more, until the operators that began in the window have ended. A
// forked child counts from zero.
class SampledStatistics {
 public:
  // Throws std::system_error if no thread can be started.
  explicit SampledStatistics(double percent);
  SampledStatistics(const SampledStatistics&) = delete;
  SampledStatistics& operator=(const SampledStatistics&) = delete;
  ~SampledStatistics();

  // Estimates for the time up to the latest window, with a warning that says so. Safe on any
  // thread.
  Summary Read();

 private:
  void CountIfDue();
  // Adds the rows of the operators that began in the window and are still open, as they end.
  void AwaitOperators(const ClockSample& first, const ClockSample& last,
                      std::vector<FunctionEvent>& rows);
  // In a forked child, drops the sum that the parent had counted. Call it under the mutex.
  void ForgetParents();

  const double percent_;
  std::atomic<bool> is_stopping_{false};

  // These are the thread's own.
  std::minstd_rand random_;
  std::int64_t due_ns_ = 0;
  std::int64_t covered_until_ns_;
  std::uint64_t closed_ticks_ = 0;      // When the counting last stopped.
  std::unique_ptr<Statistics> window_;  // A member, so that a forked child can end it.

  ProcessMutex mutex_;  // Guards the next two.
  pid_t process_;
  std::unique_ptr<Summary> sum_ = std::make_unique<Summary>();

  support::Bell bell_;
  support::HelperThread thread_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_SAMPLED_STATISTICS_H_
