#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_FOLDED_STACKS_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_FOLDED_STACKS_H_

#include <map>
#include <string>

#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

// Nanoseconds by "outer;inner". The names are printable, and hold no ';'.
using FoldedStacks = std::map<std::string, double>;

FoldedStacks FoldStacks(const Profile& profile, StackMetric metric);
std::string FormatLines(const FoldedStacks& stacks);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_FOLDED_STACKS_H_
