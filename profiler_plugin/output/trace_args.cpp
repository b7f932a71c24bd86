#include "keyway/profiler_plugin/output/trace_args.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "keyway/profiler_plugin/input.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/json.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

// Bounded, since a scalar that differs on every call makes every set of inputs distinct.
template <class Make>
const std::string& Cached(support::HashMap<Id, std::string>& cache, Id id, Make make) {
  constexpr std::size_t kMaxEntries = 1 << 14;
  if (const auto found = cache.find(id); found != cache.end()) return found->second;
  if (cache.size() == kMaxEntries) cache.clear();
  return cache[id] = make();
}

std::string InputMembers(const std::vector<Input>& inputs) {
  std::vector<std::string_view> texts;
  std::vector<std::string_view> types;
  for (const Input& input : inputs) {
    texts.push_back(input.text);
    types.push_back(input.dtype);
  }
  std::string members;
  JsonMembers(members)
      .Add("Concrete Inputs", JsonStrings(texts))
      .Add("Input type", JsonStrings(types))
      .Add("Input Strides", FormatExtents(inputs, &Input::strides))
      .Add("Input Dims", FormatExtents(inputs, &Input::sizes));
  return members;
}

}  // namespace

std::string_view TraceArgs::Category(const Result& result) {
  static constexpr std::string_view kByKind[] = {"cpu_op", "user_annotation", "user_annotation",
                                                 "cpu_instant_event"};
  static constexpr std::string_view kByActivity[] = {"kernel", "gpu_memcpy", "gpu_memset"};
  if (const auto* activity = result.As<DevicePayload>()) {
    return kByActivity[static_cast<int>(activity->kind)];
  }
  if (const auto* call = result.As<RuntimePayload>()) {
    return call->is_driver ? "cuda_driver" : "cuda_runtime";
  }
  return kByKind[static_cast<int>(result.kind())];
}

const std::string& TraceArgs::Quoted(Id string) {
  if (strings_[string].empty()) strings_[string] = JsonString(data_.strings[string]);
  return strings_[string];
}

void TraceArgs::Write(const Result& result, std::string& out) {
  JsonMembers members(out);
  std::visit([&](const auto& payload) { this->Visit(result, payload, members); }, result.payload);
  if (const auto graph_id = data_.GraphIdOf(result)) members.Add("Graph id", *graph_id);
  if (!result.finished) members.Add("finished", "false");
}

void TraceArgs::Visit(const Result& result, const OperatorPayload& op, JsonMembers& out) {
  WriteOwnIds(result, out);
  if (op.overload != 0) out.Add("Overload name", Quoted(op.overload));
  if (op.key != 0) out.Add("Dispatch key", Quoted(op.key));
  if (op.flops != 0) out.Add("Flops", op.flops);
  if (op.inputs == 0) return;
  out.Splice(Cached(inputs_, op.inputs,
                    [&] { return InputMembers(DecodeInputs(data_.inputs[op.inputs])); }));
}

void TraceArgs::Visit(const Result& result, const ScopePayload& /*scope*/, JsonMembers& out) {
  WriteOwnIds(result, out);
}

void TraceArgs::Visit(const Result& result, const GraphPayload& /*graph*/, JsonMembers& out) {
  WriteOwnIds(result, out);
  out.Add("Is graph", "true");
}

void TraceArgs::Visit(const Result& /*result*/, const AllocationPayload& allocation,
                      JsonMembers& out) {
  const std::uint64_t total = allocated_[allocation.device] += allocation.bytes;
  out.Add("Total Allocated", std::max<std::int64_t>(static_cast<std::int64_t>(total), 0))
      .Add("Bytes", allocation.bytes)
      .Add("Addr", allocation.address)
      .Add("Device Id", allocation.device)
      .Add("Device Type", allocation.device < 0 ? 0 : 1);
}

void TraceArgs::Visit(const Result& result, const DevicePayload& activity, JsonMembers& out) {
  WriteLinkedIds(result, out);
  const Track& track = data_.tracks[result.track];
  out.Add("device", track.pid).Add("stream", track.tid);
  WriteAttributes(activity.attributes, out);
  if (activity.kind == DeviceTrace::Activity::Kind::kKernel) return;
  out.Add("bytes", activity.bytes);
  if (result.duration_ns() == 0) return;
  const double rate =
      static_cast<double>(activity.bytes) / static_cast<double>(result.duration_ns());
  out.Add("memory bandwidth (GB/s)", support::FormatDouble(rate));
}

void TraceArgs::Visit(const Result& result, const RuntimePayload& call, JsonMembers& out) {
  WriteLinkedIds(result, out);
  WriteAttributes(call.attributes, out);
}

void TraceArgs::WriteAttributes(Id attributes, JsonMembers& out) {
  out.Splice(
      Cached(attributes_, attributes, [&] { return JsonMembersOf(data_.attributes[attributes]); }));
}

void TraceArgs::WriteOwnIds(const Result& result, JsonMembers& out) {
  out.Add("External id", result.correlation_id);
  if (result.sequence() != 0) {
    // As in PyTorch's traces, a backward event is one whose forward thread is not 0.
    const Sequence& sequence = data_.sequences[result.sequence()];
    std::int64_t forward_thread = sequence.is_backward ? -1 : 0;
    if (sequence.forward != kNone) forward_thread = data_.View(sequence.forward).thread_id();
    out.Add("Sequence number", sequence.number).Add("Fwd thread id", forward_thread);
  }
  if (result.stack == 0) return;
  out.Add("Call stack", Cached(stacks_, result.stack, [&] {
            const auto frame = [](std::string* text, const std::string& line) {
              *text += absl::StrReplaceAll(line, {{";", ":"}});
            };
            return JsonString(absl::StrJoin(data_.Frames(result.stack), ";", frame));
          }));
}

void TraceArgs::WriteLinkedIds(const Result& result, JsonMembers& out) const {
  const Index owner = data_.OwnerOf(result);
  if (owner != kNone) out.Add("External id", data_.results[owner].correlation_id);
  out.Add("correlation", result.correlation_id);
}

}  // namespace keyway::profiler::internal
