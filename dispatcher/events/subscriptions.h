// The registered pairs of callbacks, as events read them: without a lock, and under a Pin.
// callbacks.cpp changes them.

#ifndef KEYWAY_DISPATCHER_EVENTS_SUBSCRIPTIONS_H_
#define KEYWAY_DISPATCHER_EVENTS_SUBSCRIPTIONS_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "keyway/dispatcher/base/pins.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/events/observation.h"
#include "keyway/dispatcher/keys/state.h"

namespace keyway::internal {

// Operators have one gate, and scopes and graphs share the other.
enum Channel : unsigned char { kOperators, kScopes, kChannelCount };

struct Subscription : Retirable {
  constexpr explicit Subscription(const Callbacks& pair, std::uint64_t since = 0)
      : Retirable(since), is_immortal(pair.is_immortal), callbacks(pair) {}

  // An immortal pair is never retired or changed, so the shortest paths do not pin it.
  const bool is_immortal;
  // For each channel, a gate that is down only while this is the one pair that sees its events, as
  // a profiler usually is. An event can then skip the loop over all the pairs.
  std::array<std::atomic<Gate>, kChannelCount> others{&kGateUp, &kGateUp};
  // Read it only under a Pin, and after finding that the Subscription is still the same one.
  Callbacks callbacks;
  Subscription* next_unused = nullptr;
};

// Pairs in the order of their registration. Any may have been removed since `version`.
struct PairList {
  absl::Span<const Subscription* const> all() const { return {pairs.data(), size}; }

  std::uint64_t version;
  std::size_t size;
  std::array<const Subscription*, kMaxCallbacks> pairs;
};

// A thread's pairs. Immutable, and shared by the threads and the ThreadStates that have it.
struct ThreadCallbacks : PairList {
  mutable std::atomic<std::size_t> owners;
};

// The process's pairs now. It takes no lock, and is async-signal-safe.
PairList ProcessPairs() noexcept;

// The CallRunner for when no `inlined` pair is known to be alone. Whatever can register a pair
// names it, and so also links the weak ObserveReroute, which is in the same file.
void RunObserved(const KernelCode& kernel, Frame& frame, KeySet keys);

// For each channel, the only pair whose `others` may be down, or else kNobody.
extern const Subscription kNobody;
extern std::array<std::atomic<const Subscription*>, kChannelCount> sole_pairs;

// Runs `use(callbacks)`, unless the pair has been removed since `version`. Removal waits for it.
template <class Use>
[[gnu::always_inline]] inline void IfStillRegistered(const Subscription& pair,
                                                     std::uint64_t version, ThreadContext& thread,
                                                     Use use) {
  const Pin pin(pair, thread.pins, Pin::kBrief);
  if (__builtin_expect(pair.HasLivedSince(version), 1)) use(pair.callbacks);
}

inline bool Wants(const Callbacks& callbacks, Event::Kind kind) {
  if (kind == Event::Kind::kOperator) return callbacks.operators;
  return kind == Event::Kind::kScope ? callbacks.scopes : callbacks.graphs;
}

inline bool IsGateUp(const Callbacks& callbacks) {
  return callbacks.gate == nullptr || __atomic_load_n(callbacks.gate, __ATOMIC_RELAXED) != 0;
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_EVENTS_SUBSCRIPTIONS_H_
