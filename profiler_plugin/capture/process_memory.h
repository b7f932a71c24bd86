// The system's own count of this process's memory, which shows growth with no help from an
// allocator.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_PROCESS_MEMORY_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_PROCESS_MEMORY_H_

#include <cstdint>

#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/growth.h"
#include "keyway/support/own_descriptor.h"

namespace keyway::profiler::internal {

// One thread at a time may use it.
class ProcessMemory {
 public:
  // Reads the count if `steps` has changed, which takes a few microseconds. If they have fallen,
  // growth is judged afresh.
  void Look(std::int64_t steps);

  MemoryUse Describe(bool with_growth) const;

 private:
  support::OwnDescriptor file_;
  std::int64_t steps_ = 0;
  Growth growth_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_PROCESS_MEMORY_H_
