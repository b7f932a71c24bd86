// The one form in which an event is held. The recorder, device tracers and the trace reader produce
// Results; KinetoEvents, summaries and exports only read them.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_RESULT_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_RESULT_H_

#include <cstdint>
#include <limits>
#include <variant>

#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

// Of a Result or a Track.
using Index = std::uint32_t;
inline constexpr Index kNone = std::numeric_limits<Index>::max();

// Into one of ProfileData's tables, in each of which 0 is the empty value.
using Id = std::uint32_t;

struct OperatorPayload {
  Id overload = 0;  // strings
  Id key = 0;       // strings
  Id inputs = 0;
  Id sequence = 0;
  std::uint64_t flops = 0;
};

struct ScopePayload {
  Id sequence = 0;
};

struct GraphPayload {
  std::int64_t id = 0;
  Id sequence = 0;
};

struct AllocationPayload {
  std::uint64_t address = 0;
  std::int64_t bytes = 0;  // Negative for a free.
  int device = -1;
};

// Its device and stream are its track's pid and tid.
struct DevicePayload {
  DeviceTrace::Activity::Kind kind{};
  Id attributes = 0;
  Index launch = kNone;
  std::int64_t bytes = 0;
};

struct RuntimePayload {
  bool is_driver = false;
  Id attributes = 0;
};

struct Result {
  // In the order of EventKind.
  using Payload = std::variant<OperatorPayload, ScopePayload, GraphPayload, AllocationPayload,
                               DevicePayload, RuntimePayload>;

  EventKind kind() const { return static_cast<EventKind>(payload.index()); }
  std::int64_t duration_ns() const { return end_ns - start_ns; }

  // Whether it is an operator, a scope or a graph: what device work and memory are charged to.
  bool can_own() const { return kind() <= EventKind::kGraph; }
  // Whether its duration is time on a thread.
  bool is_cpu_time() const { return can_own() || kind() == EventKind::kRuntimeCall; }

  template <class P>
  const P* As() const {
    return std::get_if<P>(&payload);
  }
  template <class P>
  P* As() {
    return std::get_if<P>(&payload);
  }

  Id sequence() const {
    const Id* const id = SequenceOf(*this);
    return id != nullptr ? *id : 0;
  }
  void set_sequence(Id sequence) {
    if (Id* const id = SequenceOf(*this)) *id = sequence;
  }

  std::int64_t start_ns = 0;  // Since the Unix epoch.
  std::int64_t end_ns = 0;
  std::uint64_t correlation_id = 0;
  Id name = 0;  // strings
  Id stack = 0;
  Index track = 0;
  Index parent = kNone;
  Index graph = kNone;  // Itself or its innermost ancestor that is one. Set by Finish.
  bool finished = true;
  bool is_async = false;  // Then it has no parent and no children.
  // A call of a Python function, from a trace. It is no event, and is in ProfileData::frame_order
  // alone.
  bool is_frame = false;
  bool has_stack_of_frames = false;  // Its stack was not given, but made from those.
  Payload payload;

 private:
  template <class Self>
  static auto SequenceOf(Self& self) -> decltype(&self.template As<ScopePayload>()->sequence) {
    if (auto* op = self.template As<OperatorPayload>()) return &op->sequence;
    if (auto* scope = self.template As<ScopePayload>()) return &scope->sequence;
    auto* graph = self.template As<GraphPayload>();
    return graph != nullptr ? &graph->sequence : nullptr;
  }
};

static_assert(sizeof(Result) == 80);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_RESULT_H_
