// The one form in which an event is held. The recorder, device tracers and the trace reader produce
// Results; KinetoEvents, summaries and exports only read them.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_RESULT_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_RESULT_H_

#include <cstdint>
#include <limits>
#include <new>

#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

// A position in ProfileData::results or ProfileData::tracks.
using Index = std::uint32_t;
inline constexpr Index kNone = std::numeric_limits<Index>::max();

// The id of an entry in one of ProfileData's tables. In every table, 0 is the empty value.
using Id = std::uint32_t;

// The payloads hold the fields that are specific to each kind of event. A Result has 20 bytes for
// its payload, so they are packed. Result places the payload at a multiple of 8 bytes, so no member
// is actually misaligned.
#pragma pack(push, 4)

struct OperatorPayload {
  static constexpr EventKind kKind = EventKind::kOperator;
  Id dispatch = 0;  // In ProfileData::dispatches.
  Id inputs = 0;    // In ProfileData::inputs.
  std::uint64_t flops = 0;
  Id sequence = 0;  // In ProfileData::sequences.
};

struct ScopePayload {
  static constexpr EventKind kKind = EventKind::kScope;
  Id sequence = 0;
  Id arguments = 0;  // In ProfileData::arguments.
};

struct GraphPayload {
  static constexpr EventKind kKind = EventKind::kGraph;
  std::int64_t id = 0;
  Id sequence = 0;
  Id arguments = 0;  // In ProfileData::arguments.
};

struct AllocationPayload {
  static constexpr EventKind kKind = EventKind::kAllocation;
  std::uint64_t address = 0;
  std::int64_t bytes = 0;  // Negative for a free.
  int device = -1;         // Negative for the host.
};

// A kernel, a copy or a memset. The pid of its track is the device, and the tid is the stream.
struct DevicePayload {
  static constexpr EventKind kKind = EventKind::kDeviceActivity;
  DeviceTrace::Activity::Kind kind{};
  Id attributes = 0;
  std::int64_t bytes = 0;
  Index launch = kNone;  // The runtime call that launched this work, if it is known.
};

struct RuntimePayload {
  static constexpr EventKind kKind = EventKind::kRuntimeCall;
  bool is_driver = false;
  Id attributes = 0;
};

#pragma pack(pop)

// One event. A new Result is an operator until Set gives it another payload.
class Result {
 public:
  Result() : is_async(false), is_python_frame(false), has_derived_stack(false), is_adopted(false) {}

  EventKind kind() const { return kind_; }
  std::int64_t duration_ns() const { return end_ns - start_ns; }

  // Whether this is an operator, a scope or a graph. Device work and memory are charged only to
  // these kinds, and such an event is called their "owner".
  bool can_own() const { return kind() <= EventKind::kGraph; }
  // Whether the duration is time spent on a thread, unlike that of device work or an allocation.
  bool is_cpu_time() const { return can_own() || kind() == EventKind::kRuntimeCall; }

  // Returns the payload, or null if the result is of another kind.
  template <class Payload>
  const Payload* As() const {
    return kind_ == Payload::kKind ? reinterpret_cast<const Payload*>(&payload_) : nullptr;
  }
  template <class Payload>
  Payload* As() {
    return kind_ == Payload::kKind ? reinterpret_cast<Payload*>(&payload_) : nullptr;
  }
  template <class Payload>
  void Set(Payload payload) {
    kind_ = Payload::kKind;
    ::new (&payload_) Payload(payload);
  }

  // An id in ProfileData::sequences, or 0 if the event has no sequence number.
  Id sequence() const {
    if (kind_ == EventKind::kOperator) return payload_.op.sequence;
    if (kind_ == EventKind::kScope) return payload_.scope.sequence;
    return kind_ == EventKind::kGraph ? payload_.graph.sequence : 0;
  }
  void set_sequence(Id sequence) {
    if (kind_ == EventKind::kOperator) payload_.op.sequence = sequence;
    if (kind_ == EventKind::kScope) payload_.scope.sequence = sequence;
    if (kind_ == EventKind::kGraph) payload_.graph.sequence = sequence;
  }

  // A scope's or a graph's arguments, as an id in ProfileData::arguments. 0 for other kinds.
  Id arguments() const {
    if (kind_ == EventKind::kScope) return payload_.scope.arguments;
    return kind_ == EventKind::kGraph ? payload_.graph.arguments : 0;
  }
  void set_arguments(Id arguments) {
    if (kind_ == EventKind::kScope) payload_.scope.arguments = arguments;
    if (kind_ == EventKind::kGraph) payload_.graph.arguments = arguments;
  }

  std::int64_t start_ns = 0;  // Since the Unix epoch.
  std::int64_t end_ns = 0;
  std::uint64_t correlation_id = 0;
  Id name = 0;   // In ProfileData::strings.
  Id stack = 0;  // In ProfileData::stacks.
  Index track = 0;
  // The enclosing event on the same thread. For device work, the operator or scope that launched
  // it.
  Index parent = kNone;

 private:
  // A std::variant would take four bytes more, which the flags below need.
  union {
    OperatorPayload op = {};
    ScopePayload scope;
    GraphPayload graph;
    AllocationPayload allocation;
    DevicePayload device;
    RuntimePayload runtime;
  } payload_ = {};
  EventKind kind_ = EventKind::kOperator;

 public:
  bool finished = true;
  bool is_async : 1;  // An async event has no `parent`, and is no other CPU event's `parent`.
  // Whether this is a call of a Python function, read from a trace. Users do not see such a frame
  // as an event: it is listed in ProfileData::frame_order, and not in ProfileData::order.
  bool is_python_frame : 1;
  // Whether `stack` was built from the enclosing Python frames, instead of coming with the event.
  bool has_derived_stack : 1;
  bool is_adopted : 1;  // Whether ProfileData::adoptions has this result as a child.
};

static_assert(sizeof(Result) == 64);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_RESULT_H_
