#ifndef KEYWAY_DISPATCHER_RUNTIME_STATIC_TLS_H_
#define KEYWAY_DISPATCHER_RUNTIME_STATIC_TLS_H_

#include <cstdint>

namespace keyway::internal {

// How far `thread_context` is from the thread pointer, if that is the same on every thread, and
// otherwise zero. It is the same if the loader has put the runtime's variables in static TLS:
// always for what is loaded at start-up, and for what dlopen loads if there is room to spare.
// Unlike the initial-exec model, asking this way cannot make dlopen fail.
std::intptr_t FindThreadContextOffset() noexcept;

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_STATIC_TLS_H_
