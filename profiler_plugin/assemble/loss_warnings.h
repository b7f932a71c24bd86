#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOSS_WARNINGS_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOSS_WARNINGS_H_

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/committed.h"

namespace keyway::profiler::internal {

// Counts the recording's lost events in `data`, with a warning for each cause and its cure.
void AddLosses(const Committed& committed, ProfileData& data);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOSS_WARNINGS_H_
