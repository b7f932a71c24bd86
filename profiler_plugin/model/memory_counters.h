// A Result has no room for an allocator's totals, so a profile keeps them as counters. Every format
// then carries them, and Perfetto draws them.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_MEMORY_COUNTERS_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_MEMORY_COUNTERS_H_

#include <cstdint>
#include <map>
#include <string>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

enum class MemoryCounter : unsigned char { kAllocated, kReserved, kFailed };

// Such as "reserved bytes on device 0". A negative device is the host.
std::string CounterName(MemoryCounter counter, int device);

// Each counter has the time of its allocation, and the value after it. Totals follow from the
// allocations, so it adds them only at first, when they jump, when a viewer's graph would be off by
// a twentieth, and now and then for a later part of a file that is cut.
class MemoryCounters {
 public:
  // `result` is the next allocation of one thread or file. A negative total is not known.
  void Add(const Result& result, std::int64_t allocated, std::int64_t reserved,
           std::int64_t failed_bytes, ProfileData& data);

 private:
  struct Latest {
    std::int64_t allocated = -1;
    std::int64_t reserved = -1;
    std::int64_t counter_ns = 0;
    std::int64_t counter_bytes = 0;
    std::uint64_t count = 0;
  };
  std::map<int, Latest> latest_;  // By device.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_MEMORY_COUNTERS_H_
