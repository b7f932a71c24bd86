// Takes the parts of a Moment from a profile.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_PROFILE_MOMENTS_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_PROFILE_MOMENTS_H_

#include <string>
#include <vector>

#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

inline OpenEvent OpenEventOf(const ProfileData& data, const Result& result) {
  return {data.strings[result.name], result.kind()};
}

// Innermost first. Empty if there is no stack, or if it is a C++ one.
inline std::vector<std::string> PythonFrames(const ProfileData& data, Id stack) {
  return stack != 0 && !data.IsNativeStack(stack) ? data.Frames(stack) : std::vector<std::string>();
}

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_PROFILE_MOMENTS_H_
