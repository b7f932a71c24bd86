// Decides each event's category and arguments in a trace. Both trace formats use this code, so they
// always agree.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_ARGS_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_ARGS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/model/argument_table.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Kineto's names for the categories of events.
inline constexpr std::array<std::string_view, 9> kCategories = {
    "cpu_op",      "user_annotation", "cpu_instant_event", "python_function", "cuda_runtime",
    "cuda_driver", "kernel",          "gpu_memcpy",        "gpu_memset"};

// An index into kCategories.
inline int CategoryOf(const Result& result) {
  if (const auto* const activity = result.As<DevicePayload>())
    return 6 + static_cast<int>(activity->kind);
  if (const auto* const call = result.As<RuntimePayload>()) return call->is_driver ? 5 : 4;
  if (result.is_python_frame) return 3;
  if (result.kind() == EventKind::kAllocation) return 2;
  return result.kind() == EventKind::kOperator ? 0 : 1;
}

// The arguments that differ from event to event, in the order of kArgNames.
enum class Arg : unsigned char {
  kExternalId,
  kSequenceNumber,
  kForwardThread,
  kFlops,
  kGraphId,
  kIsGraph,
  kFinished,
  kTotalAllocated,
  kBytes,
  kAddress,
  kDeviceId,
  kDeviceType,
  kCorrelation,
  kOwnerId,
  kDevice,
  kStream,
  kCopiedBytes,
  kBandwidth,
  kParentId,
};
inline constexpr std::array<std::string_view, 19> kArgNames = {
    "External id", "Sequence number", "Fwd thread id",
    "Flops",       "Graph id",        "Is graph",
    "finished",    "Total Allocated", "Bytes",
    "Addr",        "Device Id",       "Device Type",
    "correlation", "Owner id",        "device",
    "stream",      "bytes",           "memory bandwidth (GB/s)",
    "Parent id"};

// Refers to a group of arguments that many events share, such as a set of inputs, so that a writer
// can encode the group once.
struct SharedArgs {
  enum class Kind : unsigned char { kDispatch, kInputs, kStack, kAttributes };

  // A single argument.
  struct Argument {
    std::string key;
    AttributeValue value;
    bool is_json = false;  // The value is a string of JSON text.
  };
  // Looks the group up in `data`, and returns its arguments.
  std::vector<Argument> Expand(const ProfileData& data) const;

  Kind kind;
  Id id;  // An id in the table of ProfileData that `kind` selects.
};

// Caches a writer's encoding of each SharedArgs. The cache is emptied when it reaches a limit,
// because a scalar that differs on every call makes every set of inputs distinct.
class SharedArgsCache {
 public:
  // Returns the cached encoding, calling `encode()` if there is none. The reference is valid until
  // the next call.
  template <class Encode>
  const std::string& Get(SharedArgs args, Encode encode) {
    const std::uint64_t key = (std::uint64_t{args.id} << 8) | static_cast<unsigned char>(args.kind);
    Entry*& recent =
        recent_[(args.id + (static_cast<std::size_t>(args.kind) * 7)) % recent_.size()];
    if (recent != nullptr && recent->first == key) return recent->second;
    return Find(key, encode, recent);
  }

 private:
  using Entry = std::pair<const std::uint64_t, std::string>;

  template <class Encode>
  [[gnu::noinline]] const std::string& Find(std::uint64_t key, Encode encode, Entry*& recent) {
    constexpr std::size_t kMaxEntries = 1 << 14;
    if (entries_.size() == kMaxEntries) {
      entries_.clear();
      recent_ = {};
    }
    const auto [entry, is_new] = entries_.try_emplace(key);
    if (is_new) entry->second = encode();
    recent = &*entry;
    return entry->second;
  }

  support::HashMap<std::uint64_t, std::string> entries_;
  std::array<Entry*, 32> recent_ = {};  // A direct-mapped cache of `entries_`.
};

// Passes each event's arguments to a sink, which encodes them. Results must be visited in the order
// of their start, because each allocation reports a running total. A Sink has these methods:
//
//   void Integer(Arg, std::int64_t);    void Unsigned(Arg, std::uint64_t);    void Flag(Arg, bool);
//   void Shared(SharedArgs);            void Argument(Id name, ArgumentTable::Value);  // A
//   scope's. void Derived(Arg, T);  // For an integer or a double that a reader can work out from
//   the rest.
class TraceArgs {
 public:
  // The bytes in use by rank and device, modulo 2^64.
  using Allocated = support::HashMap<std::pair<int, int>, std::uint64_t>;

  // Visit adds each allocation to `allocated`. The caller owns the totals, so that a stream can
  // carry them from one piece to the next.
  TraceArgs(const ProfileData& data, Allocated& allocated) : data_(data), allocated_(allocated) {}

  template <class Sink>
  void Visit(const Result& result, Sink& out) {
    if (result.is_python_frame) return;
    if (result.can_own()) {
      VisitOwner(result, out);
    } else if (const auto* const allocation = result.As<AllocationPayload>()) {
      VisitAllocation(result, *allocation, out);
    } else {
      VisitLinked(result, out);
    }
    if (const auto graph_id = data_.GraphIdOf(result)) {
      result.kind() == EventKind::kGraph ? out.Integer(Arg::kGraphId, *graph_id)
                                         : out.Derived(Arg::kGraphId, *graph_id);
    }
    if (!result.finished) out.Flag(Arg::kFinished, false);
  }

 private:
  using Kind = SharedArgs::Kind;

  template <class Sink>
  void VisitOwner(const Result& result, Sink& out) const {
    out.Unsigned(Arg::kExternalId, result.correlation_id);
    if (result.sequence() != 0) {
      // As in PyTorch's traces, a backward event is one whose forward thread is not 0.
      const AutogradSequence& sequence = data_.sequences[result.sequence()];
      std::int64_t forward_thread = sequence.is_backward ? -1 : 0;
      if (sequence.forward != kNone && data_.View(sequence.forward).thread_id() != 0)
        forward_thread = data_.View(sequence.forward).thread_id();
      out.Integer(Arg::kSequenceNumber, sequence.number);
      sequence.is_backward ? out.Integer(Arg::kForwardThread, forward_thread)
                           : out.Derived(Arg::kForwardThread, forward_thread);
    }
    if (result.stack != 0 && !result.has_derived_stack) out.Shared({Kind::kStack, result.stack});
    if (result.kind() == EventKind::kGraph) out.Flag(Arg::kIsGraph, true);
    if (result.is_adopted) out.Unsigned(Arg::kParentId, data_.AdoptionOf(result)->parent_id);
    data_.arguments.ForEach(result, [&out](Id name, auto value) { out.Argument(name, value); });
    const auto* const op = result.As<OperatorPayload>();
    if (op == nullptr) return;
    if (op->dispatch != 0) out.Shared({Kind::kDispatch, op->dispatch});
    if (op->flops != 0) out.Unsigned(Arg::kFlops, op->flops);
    if (op->inputs != 0) out.Shared({Kind::kInputs, op->inputs});
  }

  template <class Sink>
  void VisitAllocation(const Result& result, const AllocationPayload& allocation, Sink& out) {
    const std::uint64_t total = allocated_[{data_.tracks[result.track].rank, allocation.device}] +=
        allocation.bytes;
    out.Integer(Arg::kTotalAllocated, std::max<std::int64_t>(static_cast<std::int64_t>(total), 0));
    out.Integer(Arg::kBytes, allocation.bytes);
    out.Unsigned(Arg::kAddress, allocation.address);
    allocation.device < 0 ? out.Derived(Arg::kDeviceId, allocation.device)
                          : out.Integer(Arg::kDeviceId, allocation.device);
    out.Derived(Arg::kDeviceType, allocation.device < 0 ? 0 : 1);
    if (result.stack != 0 && !result.has_derived_stack) out.Shared({Kind::kStack, result.stack});
  }

  // A runtime call, or device work.
  template <class Sink>
  void VisitLinked(const Result& result, Sink& out) const {
    const Index owner = data_.OwnerOf(result);
    if (owner != kNone) out.Derived(Arg::kExternalId, data_.results[owner].correlation_id);
    out.Unsigned(Arg::kCorrelation, result.correlation_id);
    const auto* const activity = result.As<DevicePayload>();
    if (activity == nullptr)
      return out.Shared({Kind::kAttributes, result.As<RuntimePayload>()->attributes});
    if (owner != kNone && activity->launch == kNone)
      out.Unsigned(Arg::kOwnerId, data_.results[owner].correlation_id);
    out.Derived(Arg::kDevice, data_.tracks[result.track].pid);
    out.Derived(Arg::kStream, data_.tracks[result.track].tid);
    out.Shared({Kind::kAttributes, activity->attributes});
    if (activity->kind == DeviceTrace::Activity::Kind::kKernel) return;
    out.Integer(Arg::kCopiedBytes, activity->bytes);
    if (result.duration_ns() == 0) return;
    out.Derived(Arg::kBandwidth,
                static_cast<double>(activity->bytes) / static_cast<double>(result.duration_ns()));
  }

  const ProfileData& data_;
  Allocated& allocated_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_ARGS_H_
