// Cuts a profile down to a range of steps or of time, for `keyway-trace convert`.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_CUT_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_CUT_H_

#include <algorithm>
#include <cstdint>

#include "keyway/profiler_plugin/model/profile_data.h"

namespace keyway::profiler::internal {

// The half-open interval [from, to). A default Range is empty.
struct Range {
  void Widen(std::int64_t start, std::int64_t end) {
    from = std::min(from, start);
    to = std::max(to, end);
  }
  bool Contains(std::int64_t time) const { return from <= time && time < to; }
  bool Overlaps(std::int64_t start, std::int64_t end) const {
    return Contains(start) || (start < from && from < end);
  }

  std::int64_t from = INT64_MAX;
  std::int64_t to = INT64_MIN;
};

// Widens `whole` to take in all of the data's events and counters.
Range ExtentOf(const ProfileData& data, Range whole = {});

// The part of `whole` from `from_ns` to `to_ns`, both measured from its start.
Range PartOf(Range whole, std::int64_t from_ns, std::int64_t to_ns);

// Both functions below must be called before ProfileData::Finish. An event on a thread that extends
// outside the range is clipped to it. Device work is never clipped, and is kept if its launch is
// kept. Both throw Error if nothing would be left.

// Keeps the time from the start of step `first` to the end of step `last`. Each rank is cut at the
// times of its own steps.
void CutToSteps(ProfileData& data, std::int64_t first, std::int64_t last);

// Keeps the time in `part`. `whole` is the extent of the trace, for the error.
void CutToTime(ProfileData& data, Range part, Range whole);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_CUT_H_
