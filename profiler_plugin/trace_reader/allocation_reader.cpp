// The part of EventReader that reads the arguments of an allocation.

#include <cstdint>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/event_reader.h"
#include "keyway/profiler_plugin/trace_reader/file_events.h"
#include "keyway/profiler_plugin/trace_reader/json_values.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

void EventReader::ReadAllocation(simdjson::dom::object args, Result& result) {
  AllocationPayload& allocation = *result.As<AllocationPayload>();
  bool is_on_host = false;
  std::int64_t allocated = -1;
  std::int64_t reserved = -1;
  for (const auto [key, value] : args) {
    const std::int64_t number = IntegerOf(value).value_or(0);
    if (key == "Bytes") {
      allocation.bytes = number;
    } else if (key == "Addr") {
      allocation.address = number;
    } else if (key == "Device Id") {
      allocation.device = static_cast<int>(number);
    } else if (key == "Device Type") {
      is_on_host = number == 0;
    } else if (key == "Total Allocated" || key == "Total Reserved") {
      (key == "Total Allocated" ? allocated : reserved) = number;
    } else if (key == "Call stack") {
      ReadStack(value, result);
    } else if (key == "finished") {
      result.finished = simdjson::minify(value) != "false";
    } else if (key == "Ev Idx" && file_.left_out != nullptr) {
      file_.LeaveOut("the argument 'Ev Idx'");
    }
  }
  if (is_on_host) allocation.device = -1;
  // Only the totals of a device that PyTorch gives are its allocator's. Those of the host, and
  // those that keyway writes, count what the profiler saw.
  if (is_on_host || reserved < 0) allocated = reserved = -1;
  std::int64_t failed_bytes = 0;
  if (data_.strings[result.name] == kFailureName) {
    failed_bytes = allocation.bytes;
    allocation.bytes = 0;
    result.name = data_.strings.Add(kAllocationName);
  }
  memory_counters_.Add(result, allocated, reserved, failed_bytes, data_);
}

}  // namespace keyway::profiler::internal
