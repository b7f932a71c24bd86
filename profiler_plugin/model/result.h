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

// Of a Result or a Track.
using Index = std::uint32_t;
inline constexpr Index kNone = std::numeric_limits<Index>::max();

// Into one of ProfileData's tables, in each of which 0 is the empty value.
using Id = std::uint32_t;

// A Result has 20 bytes for one of these. It aligns them so that no member is misaligned.
#pragma pack(push, 4)

struct OperatorPayload {
  static constexpr EventKind kKind = EventKind::kOperator;
  Id dispatch = 0;
  Id inputs = 0;
  std::uint64_t flops = 0;
  Id sequence = 0;
};

struct ScopePayload {
  static constexpr EventKind kKind = EventKind::kScope;
  Id sequence = 0;
  Id arguments = 0;  // attributes
};

struct GraphPayload {
  static constexpr EventKind kKind = EventKind::kGraph;
  std::int64_t id = 0;
  Id sequence = 0;
  Id arguments = 0;  // attributes
};

struct AllocationPayload {
  static constexpr EventKind kKind = EventKind::kAllocation;
  std::uint64_t address = 0;
  std::int64_t bytes = 0;  // Negative for a free.
  int device = -1;
};

// Its device and stream are its track's pid and tid.
struct DevicePayload {
  static constexpr EventKind kKind = EventKind::kDeviceActivity;
  DeviceTrace::Activity::Kind kind{};
  Id attributes = 0;
  std::int64_t bytes = 0;
  Index launch = kNone;
};

struct RuntimePayload {
  static constexpr EventKind kKind = EventKind::kRuntimeCall;
  bool is_driver = false;
  Id attributes = 0;
};

#pragma pack(pop)

// It is an operator until it is given another payload.
class Result {
 public:
  Result() : is_async(false), is_frame(false), has_stack_of_frames(false), is_adopted(false) {}

  EventKind kind() const { return kind_; }
  std::int64_t duration_ns() const { return end_ns - start_ns; }

  // Whether it is an operator, a scope or a graph: what device work and memory are charged to.
  bool can_own() const { return kind() <= EventKind::kGraph; }
  // Whether its duration is time on a thread.
  bool is_cpu_time() const { return can_own() || kind() == EventKind::kRuntimeCall; }

  // Null if it is of another kind.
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

  // Those of a scope or a graph.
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
  Id name = 0;  // strings
  Id stack = 0;
  Index track = 0;
  // The event around it on its own thread. For device work, the event that launched it.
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
  bool is_async : 1;  // Then it has no `parent`, and is no other's.
  // A call of a Python function, from a trace. It is no event, and is in ProfileData::frame_order
  // alone.
  bool is_frame : 1;
  bool has_stack_of_frames : 1;  // Its stack was not given, but made from those.
  bool is_adopted : 1;           // It is in ProfileData::adoptions.
};

static_assert(sizeof(Result) == 64);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_RESULT_H_
