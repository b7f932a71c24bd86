// The process-wide variables that calls read without a lock. All are constant-initialised, so they
// are valid before the runtime has started.
//
// process_state.cpp also defines `process_context`, which internal/state.h declares because inlined
// call sites read it. The per-thread `thread_context` is defined in dispatch.cpp.

#ifndef KEYWAY_DISPATCHER_RUNTIME_PROCESS_STATE_H_
#define KEYWAY_DISPATCHER_RUNTIME_PROCESS_STATE_H_

#include <atomic>
#include <cstdint>

#include "keyway/dispatcher/internal/state.h"

namespace keyway::internal {

// Words for a Gate to point at when the answer is fixed: nobody watches, or somebody may.
extern const std::uint64_t kGateDown;
extern const std::uint64_t kGateUp;

// The callbacks that are registered for every thread. Never null: without any, it points at
// kNoCallbacks. Stored with release under CallbacksMutex(), and loaded with acquire.
extern std::atomic<const CallbackList*> process_callbacks;
extern const CallbackList kNoCallbacks;

// Whether any dispatch trace is on. A relaxed load is enough, because the traces themselves are
// read under TraceMutex().
extern std::atomic<bool> tracing;

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_PROCESS_STATE_H_
