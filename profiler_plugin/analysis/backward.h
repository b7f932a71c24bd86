#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_BACKWARD_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_BACKWARD_H_

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// For a device, autograd runs a backward pass on a thread of its own, while the caller waits. This
// maps each outermost event of such a pass to the innermost event that the waiting thread was in.
// That one began earlier. The map is empty for a profile with no device work.
support::HashMap<Index, Index> FindWaitersForBackward(const ProfileData& data);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_BACKWARD_H_
