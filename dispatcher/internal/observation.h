#ifndef KEYWAY_DISPATCHER_INTERNAL_OBSERVATION_H_
#define KEYWAY_DISPATCHER_INTERNAL_OBSERVATION_H_

#include <cstddef>
#include <cstdint>

#include "keyway/dispatcher/internal/key_bits.h"
#include "keyway/dispatcher/internal/state.h"

namespace keyway::internal {

// The most callbacks that the process, and that each thread, can have.
inline constexpr int kMaxCallbacks = 16;

// For each key index, what Event::key_name_id() gives. Relaxed atomics are enough, for the same
// reason as in KeyOrder.
struct KeyNameIds {
  std::uint8_t by_index[kKeyCount + 1];
};
extern KeyNameIds key_name_ids;

// The name of a scope or a graph, as callbacks see it.
struct ScopeLabel {
  const char* name;  // With a graph's prefix, and NUL-terminated.
  std::size_t size;
  std::int64_t graph_id;
  std::uint32_t id;  // Zero unless the label is interned.
  bool is_graph;
};

// What an event remembers between its start and its end. It is left uninitialised until the start,
// so that a Scope which nobody watches does not pay for it.
struct Observation {
  const CallbackList* lists[2];  // The process's and the thread's, as they were at the start.
  // A bit for each pair of callbacks whose start ran, and whose end is therefore due. The process's
  // pairs have the low kMaxCallbacks bits, and the thread's have the rest.
  std::uint32_t started;
  // What each start returned, indexed as the bits of `started` are.
  std::uint64_t states[2 * kMaxCallbacks];
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_INTERNAL_OBSERVATION_H_
