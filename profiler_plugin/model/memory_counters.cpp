#include "keyway/profiler_plugin/model/memory_counters.h"

#include <cstdint>
#include <cstdlib>
#include <string>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

std::string CounterName(MemoryCounter counter, int device) {
  constexpr const char* kWords[] = {"allocated bytes", "reserved bytes", "bytes refused"};
  return absl::StrCat(kWords[static_cast<int>(counter)], " on ",
                      device < 0 ? "the host" : absl::StrCat("device ", device));
}

void MemoryCounters::Add(const Result& result, std::int64_t allocated, std::int64_t reserved,
                         std::int64_t failed_bytes, ProfileData& data) {
  if (allocated < 0 && reserved < 0 && failed_bytes <= 0) return;
  const AllocationPayload allocation = *result.As<AllocationPayload>();
  const auto add = [&](MemoryCounter counter, std::int64_t bytes) {
    data.counters.push_back({data.strings.Add(CounterName(counter, allocation.device)),
                             result.track, result.start_ns, static_cast<double>(bytes)});
  };
  Latest& latest = latest_[int{allocation.device}];
  const bool has_jumped = static_cast<std::uint64_t>(latest.allocated) + allocation.bytes !=
                          static_cast<std::uint64_t>(allocated);
  const bool is_due = latest.count++ % 1024 == 0;
  // A counter is taken to be of the last allocation that has its time.
  if (allocated >= 0 && (is_due || has_jumped || latest.counter_ns == result.start_ns ||
                         std::abs(allocated - latest.counter_bytes) > allocated / 20)) {
    add(MemoryCounter::kAllocated, allocated);
    latest.counter_ns = result.start_ns;
    latest.counter_bytes = allocated;
  }
  if (reserved >= 0 && (is_due || reserved != latest.reserved))
    add(MemoryCounter::kReserved, reserved);
  if (failed_bytes > 0) add(MemoryCounter::kFailed, failed_bytes);
  latest.allocated = allocated;
  latest.reserved = reserved;
}

}  // namespace keyway::profiler::internal
