// For a launcher or a language's binding, such as `python -m keyway`, which profiles programs that
// it did not write.

#ifndef KEYWAY_PROFILER_PLUGIN_LAUNCHER_H_
#define KEYWAY_PROFILER_PLUGIN_LAUNCHER_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler {

// A capture profiles a whole run. Loading the library starts one if KEYWAY_PROFILE is set, and
// exit() finishes it. These are for programs that start or end in other ways.

// Starts a capture as if the variable had this value, unless one is running. An invalid value is
// reported on stderr. Call it before other threads use keyway.
void StartCapture(std::string_view value) noexcept;
bool IsCapturing() noexcept;

// Writes the capture's outputs, if that has not been done yet. Failures go to stderr. Safe on any
// thread.
void FinishCapture() noexcept;

// For a process that has just installed a SIGTERM handler which ends it with _exit(), as a
// DataLoader's worker does. The outputs are then written before that handler runs.
void FinishCaptureBeforeSigterm() noexcept;

// The name of an export, for a program that many processes may be running. In `pattern`, %p is the
// process id and %r the rank.
struct ExportTarget {
  std::string pattern;
  std::optional<std::pair<int, int>> rank_and_world_size;  // By default, from the environment.
  // Whether this process is the child of one that runs the same program. Such a child, or a rank of
  // a job, does not replace a file that another process has written since this one began. It adds
  // its rank or its process id to the name instead, and says so.
  bool is_child = false;
};

// The exports of export.h, to such a name. All are safe on any thread, and throw Error on failure.
void ExportTraceTo(const ExportTarget& target, const Profile& profile,
                   std::vector<std::pair<std::string, std::string>> metadata);
void ExportStacksTo(const ExportTarget& target, const Profile& profile, StackMetric metric);
// It adds the label `rank` or `pid` if the file's name has one.
void ExportMetricsTo(const ExportTarget& target, const Summary& summary,
                     const MetricLabels& labels);

// Whether one of Profile::warnings() says only that a ring has overwritten events. That is what a
// ring is for, so a binding need not raise it.
bool IsAboutOverwriting(std::string_view warning);

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_LAUNCHER_H_
