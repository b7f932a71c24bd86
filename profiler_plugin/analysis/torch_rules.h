// Rebuilds the tree of events as PyTorch's profiler would, for SummaryOptions::torch_compatible.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_TORCH_RULES_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_TORCH_RULES_H_

#include <vector>

#include "keyway/profiler_plugin/model/forest.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

// What PyTorch's profiler would make of these events.
struct TorchTree {
  // PyTorch leaves a few operators out, and nests the remaining events and the Python frames by
  // time. It then merges each only child into its parent if the two have the same name. Such a
  // parent takes over the child's device work, and loses the work that it launched itself.
  Forest forest;
  // Indexed by result. PyTorch treats collectives as async, although a trace does not mark them so.
  std::vector<bool> is_async;
  // Indexed by result, and empty unless `with_stacks` was set. A backward function, and every event
  // inside it, gets the stack of the matching forward event.
  std::vector<Id> stacks;
};

TorchTree MakeTorchTree(const ProfileData& data, bool with_stacks);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_TORCH_RULES_H_
