#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_TORCH_RULES_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_TORCH_RULES_H_

#include "keyway/profiler_plugin/model/forest.h"
#include "keyway/profiler_plugin/model/profile_data.h"

namespace keyway::profiler::internal {

// The tree that PyTorch's profiler would make of these events. It leaves some operators out, nests
// the rest by time, and merges an only child into a parent of the same name, which then loses the
// device work that it launched itself.
Forest TorchForest(const ProfileData& data);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_TORCH_RULES_H_
