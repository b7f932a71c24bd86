#include "keyway/profiler_plugin/analysis/device_work.h"

#include <fnmatch.h>

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {
namespace {

// Beside the kTellingArguments, a rule can read these.
constexpr std::string_view kOperator = "(the name of the operator or scope that launched it)";
constexpr std::string_view kName = "(its own name, without a template's or a function's arguments)";

struct Rule {
  std::string_view source;
  Work work;
  std::string_view globs;  // Separated by '|'. Case is ignored.
};

// For each source, the first rule that matches decides.
constexpr Rule kRules[] = {
    // Kineto, from the process group.
    {"Collective name", Work::kCommunication, "*"},
    // MTIA.
    {"direction", Work::kCopy, "*_TO_*"},
    {"wait_on_stream", Work::kWait, "*"},
    // XLA. What only says "async-done" or "data formatting" is left to its name.
    {"hlo_category", Work::kCommunication,
     "*all-reduce*|all-gather*|*all-to-all*|reduce-scatter*|collective-*|send|send-done|recv|recv-"
     "done"},
    {"hlo_category", Work::kCopy, "copy|copy-start|copy-done"},
    {"hlo_category", Work::kWait, "*infeed*|*outfeed*|host send*|host recv*"},

    // Symmetric memory has products that are fused with a collective, and a memset.
    {kOperator, Work::kCompute, "symm_mem::*matmul*|symm_mem::*_mm*|symm_mem::memset*"},
    {kOperator, Work::kCommunication,
     "record_param_comms|[nrx]ccl:[!:]*|ucc:[!:]*|c10d::*|_c10d_functional::*|symm_mem::*"},
    // vLLM, SGLang and TensorRT-LLM.
    {kOperator, Work::kCommunication,
     "_C_custom_ar::*|vllm::all_reduce|sgl*::*all_reduce|trtllm::allreduce"},

    // The vendors' libraries.
    {kName, Work::kCommunication, "nccl*|rccl*|*msccl*|hcom*|oneccl*|*nvshmem*"},
    // Inductor names a kernel after the nodes around it, and products may be fused with a
    // collective.
    {kName, Work::kCompute, "triton_???_fused*|*gemm*|*matmul*"},
    // The all-reduces of inference servers, symmetric memory, and Transformer Engine.
    {kName, Work::kCommunication,
     "*cross_device_reduce*|*quickreduce*|*allreduce*|*all_reduce*|*allgather*|*all_gather*|*"
     "reducescatter*|"
     "*reduce_scatter*|*alltoall*|*all_to_all*|*all2all*|*multimem*|*symmetric_memory::*|*intra_"
     "node_comm::*|*userbuffers*"},
    // DeepEP, under its public name and DeepSeek's own, and its kin.
    {kName, Work::kCommunication, "deep_ep::*|dpsk::ep::*|hybrid_ep::*|pplx::*|mori::*"},
    // XLA's instructions.
    {kName, Work::kCommunication,
     "*all-reduce*|all-gather*|*all-to-all*|reduce-scatter*|collective-*|async-collective*"},
    {kName, Work::kCopy,
     "memcpy*|dma_request|copy|copy.[0-9]*|copy-start*|copy-done*|*slice-start*|*slice-done*"},
    {kName, Work::kMemset, "memset*"},
    // ROCm copies and fills with kernels of its own.
    {kName, Work::kCopy, "__amd_rocclr_copy*"},
    {kName, Work::kMemset, "__amd_rocclr_fill*"},
    {kName, Work::kWait, "event_wait*|event_record*|notify_wait*|barrier-cores*|infeed*|outfeed*"},
};

std::optional<Work> Decide(std::string_view source, const std::string& text) {
  for (const Rule& rule : kRules) {
    if (rule.source != source) continue;
    for (const std::string_view glob : absl::StrSplit(rule.globs, '|')) {
      if (fnmatch(std::string(glob).c_str(), text.c_str(), FNM_CASEFOLD) == 0) return rule.work;
    }
  }
  return std::nullopt;
}

std::optional<Work> DecideByArguments(const Attributes& arguments) {
  for (const auto& [key, value] : arguments) {
    const auto* const text = std::get_if<std::string>(&value.held);
    if (const std::optional<Work> work = Decide(key, text != nullptr ? *text : "")) return work;
  }
  return std::nullopt;
}

// "a::b" for "void (anonymous namespace)::a::b<float>(int)".
std::string BareName(std::string_view kernel) {
  const std::string name =
      absl::StrReplaceAll(absl::StripPrefix(kernel, "void "), {{"(anonymous namespace)::", ""}});
  return name.substr(0, name.find_first_of("<("));
}

}  // namespace

Work WorkSorter::Of(const Result& activity) {
  const auto once = [](Answers& answers, Id id, auto decide) {
    const auto [answer, is_new] = answers.try_emplace(id);
    if (is_new) answer->second = decide();
    return answer->second;
  };
  const Id attributes = activity.As<DevicePayload>()->attributes;
  std::optional<Work> work = once(by_attributes_, attributes,
                                  [&] { return DecideByArguments(data_.attributes[attributes]); });
  if (!work && activity.parent != kNone) {
    const Id name = data_.results[activity.parent].name;
    work = once(by_operator_, name, [&] { return Decide(kOperator, data_.strings[name]); });
  }
  if (!work)
    work = once(by_name_, activity.name,
                [&] { return Decide(kName, BareName(data_.strings[activity.name])); });
  return work.value_or(Work::kCompute);
}

}  // namespace keyway::profiler::internal
