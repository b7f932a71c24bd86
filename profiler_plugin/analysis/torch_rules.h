#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_TORCH_RULES_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_TORCH_RULES_H_

#include <vector>

#include "keyway/profiler_plugin/model/forest.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

// What PyTorch's profiler would make of these events.
struct TorchTree {
  // It leaves some operators out, nests the rest and the Python frames by time, and merges an only
  // child into a parent of the same name, which then loses the device work that it launched itself.
  Forest forest;
  // For each result. Collectives are async, which a trace does not say.
  std::vector<bool> is_async;
  // For each result, if asked for. All inside a backward function have the stack of its forward
  // event.
  std::vector<Id> stacks;
};

TorchTree MakeTorchTree(const ProfileData& data, bool with_stacks);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_TORCH_RULES_H_
