#include "keyway/profiler_plugin/trace_reader/producers.h"

#include <fnmatch.h>

#include <algorithm>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {
namespace {

using Activity = DeviceTrace::Activity::Kind;

// Kineto's categories that are neither CPU time nor device work, or that repeat device work.
constexpr std::string_view kLeftOut[] = {
    "trace",    "gpu_user_annotation", "cuda_sync",    "cuda_event",         "cuda_profiler_range",
    "overhead", "collective_comm",     "mtia_insight", "xpu_scope_profiler",
};

// PyTorch's profiler before Kineto. It records no kernels. Instead it times each operator on the
// device too, in a range that includes the operators inside it.
constexpr LaneRule kLegacyPyTorch[] = {
    {"CUDA functions", "*", LaneRole::kDeviceRanges},
    {"CPU functions", "*", LaneRole::kOperators},
};

// torch_npu. Its "CANN" process shows the threads of "Python" again.
constexpr LaneRule kTorchNpu[] = {
    {"Python", "*", LaneRole::kScopes},
    {"Ascend Hardware", "*", LaneRole::kDeviceWork},
    {"HCCL", "*Communication*", LaneRole::kDeviceWork},
    {"Communication", "*Communication*", LaneRole::kDeviceWork},
    {"*", "*", LaneRole::kRepeats},
};

// TensorFlow's timeline. A process that is named after a GPU, but not after a stream, shows the
// host's side of that GPU's work.
constexpr LaneRule kTensorFlow[] = {
    {"*/stream:all*", "*", LaneRole::kRepeats},
    {"*/memcpy*", "*", LaneRole::kRepeats},
    {"*/stream:*", "*", LaneRole::kDeviceWork},
    {"*", "*", LaneRole::kOperators},
};

// XLA's profiler, under JAX and TensorFlow 2. A TPU has no streams, only a lane of operators.
constexpr LaneRule kXla[] = {
    {"*/device:*", "Stream*", LaneRole::kDeviceWork},
    {"*/device:TPU*", "XLA Ops", LaneRole::kDeviceRanges},
    {"*/device:*", "*", LaneRole::kRepeats},
    {"*", "Steps", LaneRole::kRepeats},
    {"*", "* Name Scope", LaneRole::kRepeats},
    {"*", "Framework Ops", LaneRole::kRepeats},
    {"*", "TensorFlow Ops", LaneRole::kRepeats},
};

// Nsight Systems, through nsys2json. It shows each NVTX range again, over the range's kernels.
constexpr LaneRule kNsys[] = {
    {"Device *", "Stream *", LaneRole::kDeviceWork},
    {"*", "NVTX Kernel*", LaneRole::kRepeats},
    {"*", "CUDA API*", LaneRole::kCalls},
};

constexpr LaneRule kRocprof[] = {
    {"GPU Barriers*", "*", LaneRole::kRepeats},
    {"GPU[0-9]*", "*", LaneRole::kDeviceWork},
    {"COPY", "*", LaneRole::kCopies},
    {"CPU * API", "*", LaneRole::kCalls},
};

constexpr Producer kProducers[] = {
    {"CPU functions", "CUDA", kLegacyPyTorch, "cpu_to_cuda", false, "[device time]"},
    {"Ascend Hardware", "NPU", kTorchNpu, "async_npu"},
    {"Overlap Analysis", "NPU", kTorchNpu, "async_npu"},
    {"CANN", "NPU", kTorchNpu, "async_npu"},
    {"/* Compute", "GPU", kTensorFlow},
    {"*/device:TPU:*", "TPU", kXla, "", true},
    {"*/device:GPU:*", "GPU", kXla, "", true},
    {"*/host:CPU*", "GPU", kXla, "", true},
    {"Device [0-9]*", "CUDA", kNsys, "", false, nullptr, true},
    {"CPU H?? API", "GPU", kRocprof, "", false, nullptr, true},
    {"GPU[0-9]*", "GPU", kRocprof, "", false, nullptr, true},
};

bool Matches(const char* glob, const std::string& text) {
  return fnmatch(glob, text.c_str(), FNM_CASEFOLD) == 0;
}

}  // namespace

Category CategoryNamed(std::string_view name) {
  using Kind = Category::Kind;
  const std::string lower = absl::AsciiStrToLower(name);
  if (lower == "cpu_op" || lower == "operator") return {Kind::kEvent, OperatorPayload{}};
  if (lower == "user_annotation") return {Kind::kEvent, ScopePayload{}};
  if (lower == "python_function") return {Kind::kPythonFrame, ScopePayload{}};
  if (lower == "kernel") return {Kind::kEvent, DevicePayload{Activity::kKernel}};
  if (lower == "mtia_ccp_events")
    return {Kind::kEvent, DevicePayload{Activity::kKernel}, "MTIA", true};
  if (lower == "gpu_memcpy" || lower == "memcpy")
    return {Kind::kEvent, DevicePayload{Activity::kCopy}};
  if (lower == "gpu_memset" || lower == "memset")
    return {Kind::kEvent, DevicePayload{Activity::kMemset}};
  if (lower == "runtime") return {Kind::kEvent, RuntimePayload{false}};
  if (std::string_view vendor = lower;
      absl::ConsumeSuffix(&vendor, "_runtime") || absl::ConsumeSuffix(&vendor, "_driver")) {
    return {Kind::kEvent, RuntimePayload{absl::EndsWith(lower, "_driver")},
            absl::AsciiStrToUpper(vendor)};
  }
  const bool is_left_out = std::count(std::begin(kLeftOut), std::end(kLeftOut), lower) > 0;
  return {is_left_out ? Kind::kLeftOut : Kind::kUnknown, ScopePayload{}};
}

LaneRole Producer::RoleOf(const std::string& process, const std::string& thread) const {
  for (const LaneRule& rule : rules) {
    if (Matches(rule.process, process) && Matches(rule.thread, thread)) return rule.role;
  }
  return LaneRole::kScopes;
}

const Producer* FindProducer(const std::vector<std::string>& process_names) {
  for (const Producer& producer : kProducers) {
    for (const std::string& name : process_names) {
      if (Matches(producer.signature, name)) return &producer;
    }
  }
  return nullptr;
}

bool IsLaunchFlow(std::string_view category) {
  return !category.empty() && std::any_of(std::begin(kProducers), std::end(kProducers),
                                          [category](const Producer& producer) {
                                            return producer.launch_flows == category;
                                          });
}

bool IsDeviceLabel(const std::string& labels) {
  return Matches("* [0-9]*", labels) && !Matches("* *[!0-9]*", labels) && !Matches("CPU*", labels);
}

bool LaunchesKernels(const std::string& call) {
  return Matches("*Launch*Kernel*", call) || Matches("*KernelLaunch*", call) ||
         Matches("*GraphLaunch*", call);
}

bool IsDeviceQueue(const std::string& thread) { return Matches("Stream * Queue", thread); }

}  // namespace keyway::profiler::internal
