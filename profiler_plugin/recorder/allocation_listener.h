// How the parts above the recorder hear of allocations as they are reported.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_ALLOCATION_LISTENER_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_ALLOCATION_LISTENER_H_

#include <atomic>
#include <cstdint>

#include "keyway/profiler_plugin/annotations.h"

namespace keyway::profiler::internal {

struct Allocation {
  std::uint64_t address;
  std::int64_t bytes;  // Negative for a free.
  int device;
  const AllocationDetails& details;
};

// Each listener is set once. This one runs inside ReportAllocation, and so must not allocate.
inline std::atomic<void (*)(const Allocation&)> on_allocation{nullptr};
// ReportOutOfMemory calls one of these. It prefers the capture's, which has seen the whole run.
inline std::atomic<void (*)(const Allocation&)> on_failure_in_capture{nullptr};
inline std::atomic<void (*)(const Allocation&)> on_failure_in_session{nullptr};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_ALLOCATION_LISTENER_H_
