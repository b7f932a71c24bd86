// Writes a profile to a file, from any thread.
//
// The output is streamed, gzipped if the name ends in ".gz", and the same bytes every time. It
// replaces an existing file only once it is whole, so a failed write leaves that untouched. Each
// function throws Error; its Try form returns false and sets `error`, if that is not null.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPORT_H_
#define KEYWAY_PROFILER_PLUGIN_EXPORT_H_

#include <string>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler {

struct TraceOptions {
  // For tools that read the traces of several ranks together. A world size of 0 is left out. A
  // profile that was read from traces keeps its own ranks unless one of these is set.
  int rank = 0;
  int world_size = 0;
  // Top-level keys with string values. A key that the format uses, or that comes twice, is refused.
  std::vector<std::pair<std::string, std::string>> metadata;
};

// Kineto's Chrome trace JSON, for Perfetto, HolisticTraceAnalysis and keyway-trace. For a name
// that ends in ".pftrace" it is Perfetto's own format instead, which is smaller and opens faster.
void ExportChromeTrace(const Profile& profile, const std::string& path,
                       const TraceOptions& options = {});
[[nodiscard]] bool TryExportChromeTrace(const Profile& profile, const std::string& path,
                                        std::string* error,
                                        const TraceOptions& options = {}) noexcept;

enum class StackMetric : unsigned char { kSelfCpuTime, kDeviceTime };

// Folded stacks for a flame graph: sorted lines of "outer;inner <nanoseconds>". A stack is the path
// through the events, with their Python frames, or the C++ stack of the outermost one that has one.
// Events more than 256 deep are charged to their ancestor at that depth.
std::string FormatFoldedStacks(const Profile& profile,
                               StackMetric metric = StackMetric::kSelfCpuTime);
void ExportFoldedStacks(const Profile& profile, const std::string& path,
                        StackMetric metric = StackMetric::kSelfCpuTime);
[[nodiscard]] bool TryExportFoldedStacks(const Profile& profile, const std::string& path,
                                         std::string* error,
                                         StackMetric metric = StackMetric::kSelfCpuTime) noexcept;

// FormatPrometheus, as a file for node_exporter's textfile collector, whose name must end in
// ".prom".
void ExportPrometheus(const Summary& summary, const std::string& path,
                      const MetricLabels& labels = {});
[[nodiscard]] bool TryExportPrometheus(const Summary& summary, const std::string& path,
                                       std::string* error,
                                       const MetricLabels& labels = {}) noexcept;

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_EXPORT_H_
