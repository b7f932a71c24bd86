#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_FLOPS_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_FLOPS_H_

#include "keyway/profiler_plugin/model/profile_data.h"

namespace keyway::profiler::internal {

// Gives each operator its FLOPs, from its recorded inputs and the formula set for it.
void CountFlops(ProfileData& data);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_FLOPS_H_
