// ParsedBuffer::Parse. A record does not say which version of its struct it is. So this reads only
// the fields of Kernel9, Memcpy5, PtoP4 and Memset4, which later versions keep in place, and lets
// CUPTI step to the next record.

#include <cupti.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/cupti/libraries.h"
#include "keyway/profiler_plugin/cupti/records.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/support/hash_map.h"

namespace keyway::cupti {
namespace {

using profiler::DeviceTrace;
using Kind = DeviceTrace::Activity::Kind;

const char* NameAt(std::size_t index, std::initializer_list<const char*> names) {
  return index < names.size() ? names.begin()[index] : "Unknown";
}

// In the order of CUpti_ActivityMemoryKind.
const char* MemoryName(std::size_t kind) {
  return NameAt(kind, {"Unknown", "Pageable", "Pinned", "Device", "Array", "Managed",
                       "Device Static", "Managed Static"});
}

template <class Record>
std::string CopyName(const Record& copy) {
  // In the order of CUpti_ActivityMemcpyKind.
  const char* const direction = NameAt(
      copy.copyKind,
      {"Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"});
  return absl::StrCat("Memcpy ", direction, " (", MemoryName(copy.srcKind), " -> ",
                      MemoryName(copy.dstKind), ")");
}

template <class Record>
void AddActivity(ParsedBuffer& parsed, const Record& record, Kind kind, Description description,
                 std::uint64_t bytes) {
  description.device = record.deviceId;
  description.context = record.contextId;
  description.graph = record.graphId;
  description.graph_node = record.graphNodeId;
  DeviceTrace::Activity& activity = parsed.activities.emplace_back();
  activity.kind = kind;
  activity.name =
      parsed.descriptions.try_emplace(std::move(description), parsed.descriptions.size())
          .first->second;
  activity.start_ns = static_cast<std::int64_t>(record.start);
  activity.end_ns = static_cast<std::int64_t>(record.end);
  activity.device = static_cast<int>(record.deviceId);
  activity.stream = record.streamId;
  activity.correlation_id = record.correlationId;
  activity.bytes = static_cast<std::int64_t>(bytes);
}

void AddKernel(ParsedBuffer& parsed, const CUpti_ActivityKernel9& kernel) {
  Description description{kernel.name != nullptr ? kernel.name : "(unnamed kernel)"};
  description.grid = {kernel.gridX, kernel.gridY, kernel.gridZ};
  description.block = {kernel.blockX, kernel.blockY, kernel.blockZ};
  description.registers = kernel.registersPerThread;
  description.shared_bytes = kernel.staticSharedMemory + kernel.dynamicSharedMemory;
  AddActivity(parsed, kernel, Kind::kKernel, std::move(description), 0);
}

void AddCall(ParsedBuffer& parsed, const CUpti_ActivityAPI& api) {
  DeviceTrace::Call& call = parsed.calls.emplace_back();
  call.name = api.cbid;
  call.is_driver = api.kind == CUPTI_ACTIVITY_KIND_DRIVER;
  call.start_ns = static_cast<std::int64_t>(api.start);
  call.end_ns = static_cast<std::int64_t>(api.end);
  call.thread_id = api.threadId;
  call.correlation_id = api.correlationId;
}

template <class Record>
const Record& As(const CUpti_Activity* record) {
  return *reinterpret_cast<const Record*>(record);
}

void Add(ParsedBuffer& parsed, const CUpti_Activity* record) {
  const CUpti_ActivityKind kind = record->kind;
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || kind == CUPTI_ACTIVITY_KIND_KERNEL) {
    AddKernel(parsed, As<CUpti_ActivityKernel9>(record));
  } else if (kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    const auto& copy = As<CUpti_ActivityMemcpy5>(record);
    AddActivity(parsed, copy, Kind::kCopy, {CopyName(copy)}, copy.bytes);
  } else if (kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
    const auto& copy = As<CUpti_ActivityMemcpyPtoP4>(record);
    AddActivity(parsed, copy, Kind::kCopy, {CopyName(copy)}, copy.bytes);
  } else if (kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    const auto& set = As<CUpti_ActivityMemset4>(record);
    AddActivity(parsed, set, Kind::kMemset,
                {absl::StrCat("Memset (", MemoryName(set.memoryKind), ")")}, set.bytes);
  } else if (kind == CUPTI_ACTIVITY_KIND_RUNTIME || kind == CUPTI_ACTIVITY_KIND_DRIVER) {
    AddCall(parsed, As<CUpti_ActivityAPI>(record));
  } else if (kind == CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION) {
    const auto& link = As<CUpti_ActivityExternalCorrelation>(record);
    if (link.externalKind == kExternalKind) {
      parsed.external_ids.emplace_back(link.correlationId, link.externalId);
    }
  }
}

}  // namespace

bool IsNoise(std::string_view name, bool is_driver) {
  if (name.empty()) return false;
  if (is_driver) {
    return !absl::StartsWith(name, "cuMem") && !absl::StrContains(name, "Launch") &&
           !absl::StrContains(name, "Synchronize") && !absl::StartsWith(name, "cuGraphUpload");
  }
  const auto noise = {"cudaGetDevice",       "cudaSetDevice",   "cudaGetLastError",
                      "cudaPeekAtLastError", "cudaEventCreate", "cudaEventCreateWithFlags",
                      "cudaEventDestroy"};
  return std::find(noise.begin(), noise.end(), name) != noise.end();
}

ParsedBuffer ParsedBuffer::Parse(const Cupti& cupti, std::uint8_t* buffer, std::size_t size) {
  ParsedBuffer parsed;
  if (size == 0) return parsed;
  CUpti_Activity* record = nullptr;
  const std::uint8_t* last_read = buffer;
  CUptiResult result = CUPTI_SUCCESS;
  // CUPTI before CUDA 12.5 cannot switch off single functions, so the noise is also filtered here.
  support::HashMap<std::pair<bool, std::uint32_t>, bool> is_noise;
  while ((result = cupti.get_next_record(buffer, size, &record)) == CUPTI_SUCCESS) {
    last_read = reinterpret_cast<const std::uint8_t*>(record);
    const bool is_driver = record->kind == CUPTI_ACTIVITY_KIND_DRIVER;
    if (is_driver || record->kind == CUPTI_ACTIVITY_KIND_RUNTIME) {
      const std::uint32_t id = As<CUpti_ActivityAPI>(record).cbid;
      const auto [known, is_new] = is_noise.try_emplace({is_driver, id});
      if (is_new) known->second = IsNoise(cupti.NameOf(is_driver, id), is_driver);
      if (known->second) continue;
    }
    Add(parsed, record);
  }
  if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) parsed.unread_bytes = buffer + size - last_read;
  return parsed;
}

}  // namespace keyway::cupti
