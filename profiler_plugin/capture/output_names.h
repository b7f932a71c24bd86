// Expands the placeholders in an output's name, so that each process of a job writes its own file.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_OUTPUT_NAMES_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_OUTPUT_NAMES_H_

#include <string>
#include <string_view>

#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

// The rank and world size that torchrun, Open MPI, MPICH or Slurm gave this process, or else zeros.
TraceOptions RankFromEnvironment();

// `pattern` with the process id for each %p, and `rank` for each %r.
std::string ExpandOutputName(std::string_view pattern, int rank);

// Exports under this process's rank, to the expanded `pattern` with `label` for each %n. Returns
// the path.
std::string ExportForThisProcess(const Profile& profile, std::string_view pattern,
                                 std::string_view label);

// Exports to the expanded `pattern`. If that has %r or %p, the label `rank` or `pid` is added to
// `labels`, so that one collector can read the files of several processes.
void ExportMetricsForThisProcess(const Summary& summary, std::string_view pattern,
                                 MetricLabels labels = {});

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_OUTPUT_NAMES_H_
