// The output for metrics=FILE in KEYWAY_PROFILE.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_METRICS_FILE_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_METRICS_FILE_H_

#include <sys/types.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "keyway/profiler_plugin/statistics.h"
#include "keyway/support/helper_thread.h"

namespace keyway::profiler::internal {

// Rewrites a Prometheus file from a thread of its own. Failures go to stderr, once each.
//
// With %r or %p in its name, each series has the label `rank` or `pid`, so that one collector can
// read the files of several processes. A forked child writes only if the name has %p.
class MetricsFile {
 public:
  // `statistics` must outlive this.
  MetricsFile(const Statistics& statistics, std::string pattern, double every_seconds);

  // Stops the thread, and writes the file one last time.
  void Finish();

 private:
  void WriteIfDue();
  void Write();

  const Statistics& statistics_;
  const std::string pattern_;
  const std::int64_t period_ns_;
  const pid_t first_process_ = getpid();
  std::int64_t due_ns_ = 0;
  std::size_t error_hash_ = 0;  // The hash of the latest error, so that a repeat is not printed.
  support::Bell bell_;
  support::HelperThread thread_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_METRICS_FILE_H_
