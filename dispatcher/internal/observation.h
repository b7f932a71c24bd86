#ifndef KEYWAY_DISPATCHER_INTERNAL_OBSERVATION_H_
#define KEYWAY_DISPATCHER_INTERNAL_OBSERVATION_H_

#include <cstdint>

#include "keyway/dispatcher/internal/state.h"

namespace keyway::internal {

// The most callbacks that the process, and that each thread, can have.
inline constexpr int kMaxCallbacks = 16;

// What an event remembers between its start and its end. It is left uninitialised until the start,
// so that a Scope which nobody watches does not pay for it.
struct Observation {
  const CallbackList* lists[2];  // The process's and the thread's, as they were at the start.
  std::uint32_t started;         // Bit i: callback i of those lists has an end to run.
  std::uint64_t states[2 * kMaxCallbacks];
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_INTERNAL_OBSERVATION_H_
