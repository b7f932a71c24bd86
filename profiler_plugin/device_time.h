// Breaks each device's time down into compute, communication, memory operations and idle time.

#ifndef KEYWAY_PROFILER_PLUGIN_DEVICE_TIME_H_
#define KEYWAY_PROFILER_PLUGIN_DEVICE_TIME_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler {

// The breakdown for one device. It is a plain value, which needs no Profile. Each time is the
// length of a union of intervals, so work that runs on several streams at once is counted once.
struct DeviceTime {
  // The rank that the trace names, or else the position of its file among those that were read. It
  // is 0 for a profile that a Session recorded.
  int rank = 0;
  std::int64_t device = 0;

  double span_us = 0;  // From the start of the device's first activity to the end of its last.
  double busy_us = 0;  // Time in which any kernel, copy or memset was running.
  double idle_us = 0;  // The rest of the span.

  double compute_us = 0;  // Kernels other than collectives.
  // Kernels of collectives and of sends, from any library. This includes their time waiting for
  // other ranks.
  double communication_us = 0;
  double memory_us = 0;      // Copies and memsets.
  double overlapped_us = 0;  // Time in which communication and compute both ran.

  // The share of communication that is overlapped, from 0 to 100; 0 if there is none.
  double overlap_percent() const {
    return communication_us == 0 ? 0 : 100 * (overlapped_us / communication_us);
  }
};

// Returns a row for each device that did any work, sorted by rank and then by device. It makes one
// pass over the profile, and is safe on any thread.
std::vector<DeviceTime> DeviceTimes(const Profile& profile);

// Returns the rank that the others wait for, or nullopt if `rows` is empty. A collective lasts
// until the last rank has joined it, so a fast rank spends longer in communication. The slowest
// rank is therefore the one with the longest span after subtracting the communication that compute
// did not overlap.
std::optional<int> SlowestRank(const std::vector<DeviceTime>& rows);

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_DEVICE_TIME_H_
