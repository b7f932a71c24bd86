// Where each device's time went.

#ifndef KEYWAY_PROFILER_PLUGIN_DEVICE_TIME_H_
#define KEYWAY_PROFILER_PLUGIN_DEVICE_TIME_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler {

// A plain value. Each time is the length of a union, so work on several streams at once counts
// once.
struct DeviceTime {
  int rank =
      0;  // As a trace says, or else its file's place among those read. 0 for a recorded profile.
  std::int64_t device = 0;

  double span_us = 0;  // From the start of its first work to the end of its last.
  double busy_us = 0;
  double idle_us = 0;

  double compute_us = 0;  // Kernels other than collectives.
  double communication_us =
      0;                 // Kernels of NCCL and its like, which includes waiting for other ranks.
  double memory_us = 0;  // Copies and memsets.
  double overlapped_us = 0;  // Communication during compute.

  // The share of communication that is overlapped, from 0 to 100; 0 if there is none.
  double overlap_percent() const {
    return communication_us == 0 ? 0 : 100 * (overlapped_us / communication_us);
  }
};

// A row for each rank and device that did any work, in that order. One pass over the profile, safe
// on any thread.
std::vector<DeviceTime> DeviceTimes(const Profile& profile);

// The rank that the others wait for: that with the longest span once its communication that is not
// overlapped is taken off, since a collective lasts until the last rank has come. Nothing if there
// are no rows.
std::optional<int> SlowestRank(const std::vector<DeviceTime>& rows);

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_DEVICE_TIME_H_
