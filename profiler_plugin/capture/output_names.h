// Expands the placeholders in an output's name, so that each process of a job writes its own file.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_OUTPUT_NAMES_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_OUTPUT_NAMES_H_

#include <string>
#include <string_view>

#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

// The rank and world size that torchrun, Open MPI, MPICH or Slurm gave this process, or else zeros.
TraceOptions RankFromEnvironment();

// `pattern` with the process id for each %p, and `rank` for each %r.
std::string ExpandOutputName(std::string_view pattern, int rank);

// Exports under this process's rank, to the expanded `pattern` with `label` for each %n. Returns
// the path.
std::string ExportForThisProcess(const Profile& profile, std::string_view pattern,
                                 std::string_view label);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_OUTPUT_NAMES_H_
