// Functions that write a profile to a file. All are safe on any thread.
//
// The output is streamed, and is gzipped if the file's name ends in ".gz". The same input always
// gives the same bytes. An existing file is replaced only once the new one is complete, so a failed
// write leaves the old file untouched. The exception is a file that cannot be replaced, such as a
// bind mount or a file in a read-only folder, which is overwritten in place.
//
// On failure each function throws Error, while its Try form returns false and stores the message in
// `error`, unless `error` is null.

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
  // Extra top-level keys, with string values. The export fails if a key is repeated, or is one that
  // the format itself uses.
  std::vector<std::pair<std::string, std::string>> metadata;
  // More such keys, whose values are written as they are, and so must be valid JSON.
  std::vector<std::pair<std::string, std::string>> json_metadata = {};
};

// Writes Kineto's Chrome trace JSON, for Perfetto, HolisticTraceAnalysis and keyway-trace. If
// `path` ends in ".pftrace" or ".pftrace.gz", it writes Perfetto's own format instead, which is
// smaller and opens faster.
void ExportChromeTrace(const Profile& profile, const std::string& path,
                       const TraceOptions& options = {});
[[nodiscard]] bool TryExportChromeTrace(const Profile& profile, const std::string& path,
                                        std::string* error,
                                        const TraceOptions& options = {}) noexcept;

enum class StackMetric : unsigned char { kSelfCpuTime, kDeviceTime };

// Folded stacks for a flame graph: sorted lines of "outer;inner <nanoseconds>". Each line is a path
// through the tree of events, with the events' Python frames inserted. A C++ stack is inserted only
// for the outermost event that has a stack. Events more than 256 levels deep are charged to their
// ancestor at that depth.
std::string FormatFoldedStacks(const Profile& profile,
                               StackMetric metric = StackMetric::kSelfCpuTime);
void ExportFoldedStacks(const Profile& profile, const std::string& path,
                        StackMetric metric = StackMetric::kSelfCpuTime);
[[nodiscard]] bool TryExportFoldedStacks(const Profile& profile, const std::string& path,
                                         std::string* error,
                                         StackMetric metric = StackMetric::kSelfCpuTime) noexcept;

// Writes the output of FormatPrometheus to a file, for node_exporter's textfile collector. The
// collector reads only files whose names end in ".prom".
void ExportPrometheus(const Summary& summary, const std::string& path,
                      const MetricLabels& labels = {}, const MetricOptions& options = {});
[[nodiscard]] bool TryExportPrometheus(const Summary& summary, const std::string& path,
                                       std::string* error, const MetricLabels& labels = {},
                                       const MetricOptions& options = {}) noexcept;

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_EXPORT_H_
