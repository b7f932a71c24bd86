// The per-thread and per-process words that a call reads.

#ifndef KEYWAY_DISPATCHER_KEYS_STATE_H_
#define KEYWAY_DISPATCHER_KEYS_STATE_H_

#include <cstdint>

#include "keyway/dispatcher/base/relaxed.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/version.h"

namespace keyway::internal {

struct PinSlots;
struct ThreadCallbacks;
class KeyGuard;

// Stands for a callback that calls nothing, so that only a signal handler can find it running.
inline constexpr std::uintptr_t kInClosedCallback = 1;

// Constant-initialised and never destroyed, so that using it needs no initialisation check, and
// operators still work in thread-exit and static destructors.
struct ThreadContext {
  KeySet included;
  KeySet allowed = KeySet::All();              // The complement of the excluded keys.
  const ThreadCallbacks* callbacks = nullptr;  // Null if this thread has none of its own.
  KeyGuard* newest_guard = nullptr;
  // The state of the random number generator behind Callbacks::sample_one_in.
  std::uint64_t sampler = 0;
  // While a callback runs, an address in its caller's frame, or kInClosedCallback. Otherwise zero.
  std::uintptr_t in_callback = 0;
  PinSlots* pins = nullptr;  // See base/pins.h.
};
extern __thread ThreadContext thread_context;

// A gate is a word that is non-zero ("up") while some callback may want events, and zero ("down")
// otherwise. See Callbacks::gate.
using Gate = const std::uint64_t*;

// Words for a Gate to point at when the answer is fixed: nobody watches, or somebody may.
extern const std::uint64_t kGateDown;
extern const std::uint64_t kGateUp;

// `included` is written under KeysMutex(), the gate pointers under CallbacksMutex(), and the offset
// once at start-up. The gate pointers are stored with release and loaded with acquire, so that the
// word they point at is seen initialised. Everything else can be relaxed, because a thread that
// finds a gate up goes on to load the list of callbacks with acquire.
struct alignas(64) ProcessContext {
  // The keys that Library::IncludeEverywhere adds to every call.
  std::uint64_t included;
  Gate operator_gate;
  Gate scope_gate;
  std::intptr_t thread_context_offset;  // From the thread pointer; zero unless it is known.
};
inline namespace KEYWAY_INTERNAL_ABI_NAMESPACE {
extern ProcessContext process_context;
}  // namespace KEYWAY_INTERNAL_ABI_NAMESPACE

// Sets `thread_context_offset`. Until then ThisThread() is correct, but slow in a shared library.
void FindThreadContextOffset();

// Returns `thread_context`, for the paths that every call takes. In a shared library, using that
// variable by name costs a call to __tls_get_addr, which takes as long as the rest of a dispatch.
// See support/static_tls.h.
inline ThreadContext& ThisThread() {
#if defined(__x86_64__) && defined(__PIC__) && !defined(__PIE__)
  const auto offset = __atomic_load_n(&process_context.thread_context_offset, __ATOMIC_RELAXED);
  if (__builtin_expect(offset != 0, 1)) {
    return *reinterpret_cast<ThreadContext*>(static_cast<char*>(__builtin_thread_pointer()) +
                                             offset);
  }
#endif
  return thread_context;
}

// Adds the included keys to those of a call's arguments, and takes away the excluded ones.
inline KeySet WithAmbientKeys(KeySet argument_keys, const ThreadContext& thread = ThisThread()) {
  const KeySet own = argument_keys | thread.included;
  return KeySet::FromBits(OrRelaxed(own.bits(), process_context.included)) & thread.allowed;
}

// Whether a callback may want this thread's events of the kind that `gate` stands for.
inline bool IsWatched(const Gate& gate, const ThreadContext& thread = ThisThread()) {
  return (__atomic_load_n(__atomic_load_n(&gate, __ATOMIC_ACQUIRE), __ATOMIC_RELAXED) |
          reinterpret_cast<std::uintptr_t>(thread.callbacks)) != 0;
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_KEYS_STATE_H_
