#include "keyway/profiler_plugin/explain/moment.h"

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/analysis/frames.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

namespace {

constexpr std::string_view kLoaderWithWorkers = "_MultiProcessingDataLoaderIter";

bool HasAny(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [text](auto part) { return absl::StrContains(text, part); });
}

bool IsScope(OpenEvent event) {
  return event.kind == EventKind::kScope || event.kind == EventKind::kGraph;
}

bool IsScopeWith(OpenEvent event, std::initializer_list<std::string_view> parts) {
  return IsScope(event) && std::any_of(parts.begin(), parts.end(), [event](auto part) {
           return absl::StrContainsIgnoreCase(event.name, part);
         });
}

bool IsCompilation(OpenEvent event) {
  return absl::StartsWith(event.name, kCompilePrefix) ||
         absl::StartsWith(event.name, kRecompilePrefix) ||
         absl::EndsWith(event.name, "(dynamo_timed)");
}

// What the open events and the stack show, each of which may hide the ones after it.
struct Signs {
  std::string_view compilation;
  bool compiles = false;
  bool sets_up = false;
  bool loads_data = false;
  bool waits_for_workers = false;
  bool communicates = false;
  bool waits_for_device = false;
  bool is_backward = false;
  bool optimizes = false;
  bool is_past_a_break = false;
  std::string_view outermost_operator;
  std::string_view innermost_scope;
};

void ReadEvents(absl::Span<const OpenEvent> events, Signs& signs) {
  for (const OpenEvent event : events) {
    if (IsCompilation(event) && !std::exchange(signs.compiles, true))
      signs.compilation = event.name;
    signs.loads_data |= IsScopeWith(event, {"dataloader", "data_load", "load_data"}) ||
                        (IsScope(event) && event.name == "data");
    signs.waits_for_workers |= IsScope(event) && absl::StrContains(event.name, kLoaderWithWorkers);
    signs.communicates |= IsCollectiveEvent(event);
    signs.waits_for_device |= WaitsForDevice(event);
    signs.is_backward |= IsBackwardEvent(event);
    // An optimizer may be given a closure that runs the model.
    if (IsScopeWith(event, {"forward", "training_step"})) signs.optimizes = false;
    if (IsScopeWith(event, {"optimizer"})) signs.optimizes = true;
    if (event.kind != EventKind::kScope && signs.outermost_operator.empty())
      signs.outermost_operator = event.name;
    // An operator inside a compiled graph or region says more than that does.
    if (event.kind == EventKind::kOperator &&
        (absl::StartsWith(signs.outermost_operator, "graph_") ||
         absl::StartsWith(signs.outermost_operator, "Torch-Compiled")))
      signs.outermost_operator = event.name;
    if (IsScope(event) && !IsStep(event.name)) signs.innermost_scope = event.name;
  }
}

void ReadStack(Stack stack, Signs& signs) {
  bool is_in_graph = false;
  bool runs_model = false;
  signs.sets_up |= IsImporting(stack);
  for (const std::string_view frame : stack) {
    const std::string_view file = FileOf(frame);
    // An optimizer may be given a closure that runs the model, as Lightning does.
    runs_model |= HasAny(FunctionOf(frame), {"closure", "training_step"});
    is_in_graph |= HasAny(file, {"torchinductor", "<eval_with_key"});
    const std::size_t torch = file.rfind("torch/");
    if (torch == file.npos) continue;
    const std::string_view part = file.substr(torch + 6);
    if (part == "_dynamo/eval_frame.py" && FunctionOf(frame).find("disable") == frame.npos &&
        FunctionOf(frame).find("Disable") == frame.npos && !is_in_graph)
      signs.is_past_a_break = true;
    signs.compiles |= part == "_dynamo/convert_frame.py" && FunctionOf(frame) == "_compile";
    signs.loads_data |= part == "utils/data/dataloader.py" || part == "utils/data/_utils/fetch.py";
    signs.communicates |= part == "distributed/distributed_c10d.py" &&
                          !absl::StrContains(frame, "init_process_group");
    signs.waits_for_device |=
        absl::StartsWith(part, "cuda/") && absl::EndsWith(frame, "synchronize");
    signs.is_backward |= absl::StartsWith(part, "autograd/") && absl::EndsWith(frame, "backward");
    signs.waits_for_workers |= absl::StrContains(frame, kLoaderWithWorkers);
    runs_model |= part == "nn/modules/module.py";
    if (absl::StartsWith(part, "optim/") && runs_model) signs.optimizes = false;
  }
}

Signs SignsOf(const Moment& moment) {
  Signs signs;
  signs.sets_up = moment.starts_device;
  signs.is_backward = moment.is_backward;
  signs.communicates = moment.waits_for_collective;
  ReadEvents(moment.events, signs);
  ReadStack(moment.stack, signs);
  // With a stack, ReadStack has already told the closure from the optimizer's own work.
  if (moment.is_in_closure && moment.stack.empty()) signs.optimizes = false;
  return signs;
}

Phase PhaseOf(const Signs& signs) {
  if (signs.compiles) return Phase::kCompile;
  if (signs.sets_up) return Phase::kSetup;
  if (signs.loads_data) return Phase::kData;
  if (signs.communicates) return Phase::kCommunication;
  if (signs.waits_for_device) return Phase::kDeviceWait;
  if (signs.is_backward) return Phase::kBackward;
  if (signs.optimizes) return Phase::kOptimizer;
  return signs.outermost_operator.empty() ? Phase::kOutside : Phase::kForward;
}

}  // namespace

bool IsBackwardEvent(OpenEvent event) {
  return IsEngineRange(event.name) || IsScopeWith(event, {"backward"});
}

bool IsCollectiveEvent(OpenEvent event) {
  for (const std::string_view prefix :
       {"c10d::", "_c10d_functional::", "gloo:", "nccl:", "mpi:", "record_param_comms"}) {
    if (absl::StartsWith(event.name, prefix)) return true;
  }
  return IsScopeWith(event,
                     {"all_reduce", "allreduce", "all_gather", "reduce_scatter", "all_to_all"});
}

bool WaitsForDevice(OpenEvent event) {
  return event.kind == EventKind::kRuntimeCall &&
         HasAny(event.name, {"Synchronize", "Memcpy", "memcpy"});
}

bool IsOptimizerStep(std::string_view name) {
  return absl::StartsWith(name, "Optimizer.step#") || absl::EqualsIgnoreCase(name, "optimizer");
}

Phase PhaseOf(const Moment& moment) { return PhaseOf(SignsOf(moment)); }

bool MakesParameters(const Moment& moment) {
  return std::any_of(moment.events.begin(), moment.events.end(), [](OpenEvent event) {
    return IsScope(event) && absl::EqualsIgnoreCase(event.name, "parameters");
  });
}

std::string ModuleOf(const Moment& moment) {
  if (!moment.stack.empty()) return ModuleOf(moment.stack);
  std::string path;
  for (const OpenEvent event : moment.events) {
    if (IsScope(event) && GroupName(event.name) != kStepsName)
      absl::StrAppend(&path, path.empty() ? "" : ".", event.name);
  }
  return path;
}

bool IsInAModule(const Moment& moment) {
  return !ModuleOf(moment).empty() ||
         std::any_of(moment.stack.begin(), moment.stack.end(),
                     [](auto frame) { return absl::StartsWith(frame, kModuleFrame); });
}

Site SiteOf(const Moment& moment) {
  const Signs signs = SignsOf(moment);
  Site site;
  site.phase = PhaseOf(signs);
  site.line = moment.stack.empty() ? std::string(signs.innermost_scope) : UsersLine(moment.stack);
  site.is_direct = IsCalledByUser(moment.stack);
  site.event = signs.compiles ? signs.compilation : signs.outermost_operator;
  if (site.phase == Phase::kOutside) site.cause = moment.gap;
  if (site.phase == Phase::kData && signs.waits_for_workers) site.cause = Cause::kWorkers;
  // A short wait for the device, as in a loop of .item() calls, is overhead. A long one is not.
  if ((site.phase == Phase::kForward || site.phase == Phase::kDeviceWait) && moment.is_tiny)
    site.cause = Cause::kTinyOperator;
  // PyTorch's event for a compiled region stays open across a break, and so would pass for an
  // operator.
  if (site.phase == Phase::kForward && signs.is_past_a_break) site.cause = Cause::kGraphBreak;
  return site;
}

}  // namespace keyway::profiler::internal
