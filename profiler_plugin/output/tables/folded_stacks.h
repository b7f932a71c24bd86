// Folded stacks, the input of a flame graph. Both the text export and the HTML report use them.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_FOLDED_STACKS_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_FOLDED_STACKS_H_

#include <map>
#include <string>

#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

// Maps each path, such as "outer;inner", to its self time in nanoseconds. The names in a path are
// printable, and contain no ';'.
using FoldedStacks = std::map<std::string, double>;

FoldedStacks FoldStacks(const Profile& profile, StackMetric metric);
std::string FormatLines(const FoldedStacks& stacks);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_FOLDED_STACKS_H_
