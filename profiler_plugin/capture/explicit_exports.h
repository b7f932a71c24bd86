// Exports that a program asks for by name from Python, where one script is often run by many
// processes. In the name, %p is the process id and %r the rank. All are safe on any thread, and
// throw Error on failure.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_EXPLICIT_EXPORTS_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_EXPLICIT_EXPORTS_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

struct ExportTarget {
  std::string pattern;
  std::optional<std::pair<int, int>> rank_and_world_size;  // By default, the launcher's.
  // Whether this process is the child of one that runs the same program. Such a child, or a rank of
  // a job, does not replace a file that another process has written since this one began. It adds
  // its rank or its process id to the name instead, and says so.
  bool is_child = false;
};

void ExportTraceTo(const ExportTarget& target, const Profile& profile,
                   std::vector<std::pair<std::string, std::string>> metadata);
void ExportStacksTo(const ExportTarget& target, const Profile& profile, StackMetric metric);
// It adds the label `rank` or `pid` if the file's name has one.
void ExportMetricsTo(const ExportTarget& target, const Summary& summary,
                     const MetricLabels& labels);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_EXPLICIT_EXPORTS_H_
