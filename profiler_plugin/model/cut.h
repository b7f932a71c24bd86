#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_CUT_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_CUT_H_

#include <cstdint>

#include "keyway/profiler_plugin/model/profile_data.h"

namespace keyway::profiler::internal {

// Each of these keeps a part of a profile that is not yet finished. An event on a thread that
// reaches outside the part is shortened. Device work stays whole, and stays if its launch does.
// They throw if nothing would be left.

// From the start of step `first` to the end of step `last`, on each rank.
void CutToSteps(ProfileData& data, std::int64_t first, std::int64_t last);

// The times are from the start of the first event.
void CutToTime(ProfileData& data, std::int64_t from_ns, std::int64_t to_ns);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_CUT_H_
