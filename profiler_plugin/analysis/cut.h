// Cuts a profile down to a range of steps or of time, for `keyway-trace convert`.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_CUT_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_CUT_H_

#include <cstdint>

#include "keyway/profiler_plugin/model/profile_data.h"

namespace keyway::profiler::internal {

// Both functions must be called before ProfileData::Finish. An event on a thread that extends
// outside the range is clipped to it. Device work is never clipped, and is kept if its launch is
// kept. Both throw Error if nothing would be left.

// Keeps the time from the start of step `first` to the end of step `last`. Each rank is cut at the
// times of its own steps.
void CutToSteps(ProfileData& data, std::int64_t first, std::int64_t last);

// Keeps the time from `from_ns` to `to_ns`, both measured from the start of the profile.
void CutToTime(ProfileData& data, std::int64_t from_ns, std::int64_t to_ns);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_CUT_H_
