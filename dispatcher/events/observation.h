#ifndef KEYWAY_DISPATCHER_EVENTS_OBSERVATION_H_
#define KEYWAY_DISPATCHER_EVENTS_OBSERVATION_H_

#include <cstddef>
#include <cstdint>

namespace keyway::internal {

// The most callbacks that the process, and that each thread, can have.
inline constexpr int kMaxCallbacks = 16;

// The name of a scope or a graph, as callbacks see it.
struct ScopeLabel {
  const char* name;  // With a graph's prefix, and NUL-terminated.
  std::size_t size;
  std::int64_t graph_id;
  std::uint32_t id;  // Zero unless the label is interned.
  bool is_graph;
};

// One registered pair of callbacks. See subscriptions.h.
struct Subscription;

// The pairs whose start, or whose hand_over, has run, and what each returned. It is left
// uninitialised until then, so that a Scope which nobody watches does not pay for it.
template <int kCapacity>
struct StartedPairs {
  // The version of the registrations at the start. A Subscription that is newer has been reused.
  std::uint64_t version;
  int size;
  const Subscription* pairs[kCapacity];
  std::uint64_t states[kCapacity];
};

// What an event remembers between its start and its end, for the process's pairs and the thread's.
using Observation = StartedPairs<2 * kMaxCallbacks>;

// What an event remembers if just one pair saw it.
struct StartedPair {
  const Subscription* pair;
  std::uint64_t version;
  std::uint64_t state;
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_EVENTS_OBSERVATION_H_
