// Join, which turns the parsed buffers into a DeviceTrace. It gives records the names and
// attributes that Kineto would, and gives each call its external id.

#include <cuda_occupancy.h>
#include <cupti.h>
#include <cxxabi.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/cupti/driver.h"
#include "keyway/profiler_plugin/cupti/libraries.h"
#include "keyway/profiler_plugin/cupti/records.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/support/hash_map.h"

namespace keyway::cupti {
namespace {

using profiler::DeviceTrace;

std::string Demangle(const std::string& name) {
  if (!absl::StartsWith(name, "_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return text != nullptr ? text.get() : name;
}

// The share of a multiprocessor's threads that the kernel can keep busy.
int OccupancyPercent(const Description& kernel, const DeviceInfo& device, int threads,
                     double blocks_per_sm) {
  cudaOccDeviceProp properties;
  properties.computeMajor = device.Get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  properties.computeMinor = device.Get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  properties.maxThreadsPerBlock = device.Get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  properties.maxThreadsPerMultiprocessor =
      device.Get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  properties.regsPerBlock = device.Get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK);
  properties.regsPerMultiprocessor =
      device.Get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
  properties.warpSize = device.Get(CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  properties.sharedMemPerBlock = device.Get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
  properties.sharedMemPerMultiprocessor =
      device.Get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  properties.sharedMemPerBlockOptin =
      device.Get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  properties.reservedSharedMemPerBlock =
      device.Get(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
  properties.numSms = device.Get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  cudaOccFuncAttributes function;
  function.maxThreadsPerBlock = properties.maxThreadsPerBlock;
  function.numRegs = kernel.registers;
  // The kernel ran, so it must have been allowed this much shared memory.
  function.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  function.maxDynamicSharedSizeBytes = kernel.shared_bytes;
  const cudaOccDeviceState state;
  cudaOccResult result{};
  if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &properties, &function, &state, threads,
                                              kernel.shared_bytes) != CUDA_OCC_SUCCESS) {
    return 0;
  }
  const double blocks = std::min<double>(result.activeBlocksPerMultiprocessor, blocks_per_sm);
  return static_cast<int>(
      std::lround(100 * blocks * threads / properties.maxThreadsPerMultiprocessor));
}

DeviceTrace::Attributes AttributesOf(const Description& work,
                                     const std::vector<DeviceInfo>& devices) {
  using List = std::vector<std::int64_t>;
  DeviceTrace::Attributes out = {{"context", work.context}};
  if (work.graph != 0) {
    out.emplace_back("graph id", work.graph);
    out.emplace_back("graph node id", static_cast<std::int64_t>(work.graph_node));
  }
  const int threads = work.block[0] * work.block[1] * work.block[2];
  if (threads <= 0) return out;
  out.insert(out.end(), {{"queued", 0},
                         {"registers per thread", work.registers},
                         {"shared memory", work.shared_bytes},
                         {"grid", List(work.grid.begin(), work.grid.end())},
                         {"block", List(work.block.begin(), work.block.end())}});
  const int sms = work.device < devices.size()
                      ? devices[work.device].Get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
                      : 0;
  if (sms <= 0) return out;
  constexpr int kWarpSize = 32;
  const double blocks_per_sm = 1.0 * work.grid[0] * work.grid[1] * work.grid[2] / sms;
  out.emplace_back("blocks per SM", blocks_per_sm);
  out.emplace_back("warps per SM", blocks_per_sm * threads / kWarpSize);
  out.emplace_back("est. achieved occupancy %",
                   OccupancyPercent(work, devices[work.device], threads, blocks_per_sm));
  return out;
}

class Joiner {
 public:
  Joiner(const Cupti& cupti, const std::vector<DeviceInfo>& devices, std::int64_t stop_ns)
      : cupti_(cupti), devices_(devices), stop_ns_(stop_ns) {
    for (const DeviceInfo& device : devices) {
      DeviceTrace::Attributes properties = {
          {"id", static_cast<std::int64_t>(trace_.device_properties.size())},
          {"name", device.name},
          {"totalGlobalMem", static_cast<std::int64_t>(device.memory_bytes)}};
      for (const auto& [attribute, name] : kDeviceAttributes) {
        properties.emplace_back(name, device.Get(attribute));
      }
      trace_.device_properties.push_back(std::move(properties));
    }
  }

  // The first pass collects the ids that the other two need.
  void NoteIds(const ParsedBuffer& parsed) {
    for (const DeviceTrace::Call& call : parsed.calls) {
      if (!call.is_driver) runtime_calls_.insert(call.correlation_id);
      if (call.start_ns > stop_ns_) late_calls_.insert(call.correlation_id);
    }
    external_ids_.insert(parsed.external_ids.begin(), parsed.external_ids.end());
  }

  // The second adds the device's work. Of what was launched after the stop, that is only what has
  // finished, for an event that was still open.
  void AddActivities(const ParsedBuffer& parsed) {
    std::vector<Label> labels(parsed.descriptions.size());
    for (const auto& [description, index] : parsed.descriptions) {
      const auto [entry, is_new] = work_labels_.try_emplace(description);
      if (is_new) {
        entry->second = NewLabel(Demangle(description.name), AttributesOf(description, devices_));
      }
      labels[index] = entry->second;
    }
    for (DeviceTrace::Activity activity : parsed.activities) {
      if (late_calls_.count(activity.correlation_id) != 0 &&
          (activity.end_ns == 0 || external_ids_.count(activity.correlation_id) == 0))
        continue;
      std::tie(activity.name, activity.attributes) = labels[activity.name];
      launches_.insert(activity.correlation_id);
      trace_.activities.push_back(activity);
    }
  }

  // The third adds the host's calls. A driver call made by a runtime call is left out.
  void AddCalls(const ParsedBuffer& parsed) {
    for (DeviceTrace::Call call : parsed.calls) {
      std::tie(call.name, call.attributes) = LabelOfCall(call.is_driver, call.name);
      const bool launched = call.correlation_id != 0 && launches_.count(call.correlation_id) != 0;
      const bool serves_runtime = call.is_driver && runtime_calls_.count(call.correlation_id) != 0;
      if (serves_runtime || (!launched && call.start_ns > stop_ns_)) continue;
      const auto external = external_ids_.find(call.correlation_id);
      if (external != external_ids_.end()) call.external_id = external->second;
      trace_.calls.push_back(call);
    }
  }

  DeviceTrace Finish() && { return std::move(trace_); }

 private:
  // Indices into DeviceTrace::names and DeviceTrace::attributes.
  using Label = std::pair<std::uint32_t, std::uint32_t>;

  Label NewLabel(std::string_view name, DeviceTrace::Attributes attributes) {
    trace_.names.emplace_back(name);
    trace_.attributes.push_back(std::move(attributes));
    return Label(trace_.names.size() - 1, trace_.attributes.size() - 1);
  }

  Label LabelOfCall(bool is_driver, std::uint32_t id) {
    const auto [entry, is_new] = call_labels_.try_emplace({is_driver, id});
    if (!is_new) return entry->second;
    const std::string name = cupti_.NameOf(is_driver, id);
    return entry->second =
               NewLabel(name.empty() ? absl::StrCat("CUDA call ", id) : name, {{"cbid", id}});
  }

  const Cupti& cupti_;
  const std::vector<DeviceInfo>& devices_;
  const std::int64_t stop_ns_;
  DeviceTrace trace_;
  support::HashMap<Description, Label> work_labels_;
  support::HashMap<std::pair<bool, std::uint32_t>, Label> call_labels_;
  support::HashMap<std::uint64_t, std::uint64_t> external_ids_;  // By correlation id.
  // The correlation ids of device work, of runtime calls, and of calls that began after the stop.
  support::HashSet<std::uint64_t> launches_;
  support::HashSet<std::uint64_t> runtime_calls_;
  support::HashSet<std::uint64_t> late_calls_;
};

}  // namespace

DeviceTrace Join(const Cupti& cupti, const std::vector<ParsedBuffer>& buffers,
                 const std::vector<DeviceInfo>& devices, std::int64_t stop_ns) {
  Joiner joiner(cupti, devices, stop_ns);
  for (const ParsedBuffer& parsed : buffers) joiner.NoteIds(parsed);
  for (const ParsedBuffer& parsed : buffers) joiner.AddActivities(parsed);
  for (const ParsedBuffer& parsed : buffers) joiner.AddCalls(parsed);
  return std::move(joiner).Finish();
}

}  // namespace keyway::cupti
