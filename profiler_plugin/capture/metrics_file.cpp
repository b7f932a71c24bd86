#include "keyway/profiler_plugin/capture/metrics_file.h"

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "keyway/profiler_plugin/capture/output_names.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/statistics.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {

MetricsFile::MetricsFile(const Statistics& statistics, std::string pattern, double every_seconds)
    : statistics_(statistics),
      pattern_(std::move(pattern)),
      period_ns_(static_cast<std::int64_t>(every_seconds * 1e9)),
      thread_("metrics", bell_, [this] { WriteIfDue(); }) {}

void MetricsFile::Finish() {
  thread_.Stop();
  Write();
}

void MetricsFile::WriteIfDue() {
  if (MonotonicNs() < due_ns_) return;
  due_ns_ = MonotonicNs() + period_ns_;
  Write();
}

void MetricsFile::Write() {
  if (!absl::StrContains(pattern_, "%p") && getpid() != first_process_) return;
  std::string error;
  const bool is_written =
      support::Try(&error, [&] { ExportMetricsForThisProcess(statistics_.Read(), pattern_); });
  const std::size_t hash = std::hash<std::string>()(error);
  if (std::exchange(error_hash_, hash) != hash && !is_written)
    support::QuietWriteLine(STDERR_FILENO, error);
}

}  // namespace keyway::profiler::internal
