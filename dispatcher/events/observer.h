// Runs the callbacks for one event. A "pair" is one Callbacks object, with its start and its end.
//
// This code is kept out of the public headers because it must end an event even if the kernel
// throws, and only keyway's own files are sure to be built with exceptions.

#ifndef KEYWAY_DISPATCHER_EVENTS_OBSERVER_H_
#define KEYWAY_DISPATCHER_EVENTS_OBSERVER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "keyway/dispatcher/base/pins.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/events/observation.h"
#include "keyway/dispatcher/events/subscriptions.h"
#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/inlined_callbacks.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/support/interruptions.h"

namespace keyway::internal {

// Reports a callback's exception on stderr, the first time only. It must be called from a catch
// block. If the exception is a thread cancellation, it restores `thread.in_callback` and rethrows.
[[gnu::cold]] void ReportException(const Event& event, ThreadContext& thread,
                                   std::uintptr_t was_in_callback);

// Runs `callback` with this thread's events switched off. Returns false if it threw.
template <class Callback>
[[gnu::always_inline]] inline bool Shielded(const Event& event, ThreadContext& thread,
                                            std::uintptr_t was_in_callback, Callback callback) {
  bool returned = true;
  thread.in_callback = reinterpret_cast<std::uintptr_t>(&event);
  try {
    callback();
  } catch (...) {
    ReportException(event, thread, was_in_callback);
    returned = false;
  }
  thread.in_callback = was_in_callback;
  return returned;
}

// An event may skip the loop over all the pairs if this and HasOrRunsCallbacks are zero. Removal
// raises a pair's `others`, so this is also the test that it is still registered.
[[gnu::always_inline]] inline std::uint64_t OthersWatch(const Subscription& sole, Channel channel) {
  return __atomic_load_n(sole.others[channel].load(), __ATOMIC_RELAXED);
}

class Observer {
 public:
  // The two halves of any event. Start returns whether End has anything to do.
  static bool Start(const Event& event, Observation& observation) noexcept;
  [[gnu::noinline]] static void End(const Event& event, const Observation& observation) noexcept;

  // Starts an event that exactly one pair sees. It returns false, and runs nothing, if Start is
  // needed instead: other pairs may be active, or the thread is inside a callback. A thread
  // cancellation unwinds out of this unless `kIsNoexcept`.
  template <Channel kChannel, bool kIsNoexcept = false>
  [[gnu::always_inline]] static bool StartSole(const Event& event, StartedPair& started) {
    const Subscription& sole = *sole_pairs[kChannel];
    if (__builtin_expect(!sole.is_immortal, 0))
      return PinAndStart<kChannel, kIsNoexcept>(event, sole, started);
    return StartIfAlone<kChannel, kIsNoexcept>(event, sole, started);
  }

  [[gnu::always_inline]] static void EndOne(const Event& event,
                                            const StartedPair& started) noexcept {
    if (__builtin_expect(!started.pair->is_immortal, 0)) return PinAndEnd(event, started);
    RunEnd(event, started.pair->callbacks, started.state);
  }

  // Returns a copy of a starting event, changed to be what the end callbacks should see.
  static Event AtEnd(Event event, bool failed) {
    event.phase_ = failed ? Event::Phase::kFailed : Event::Phase::kDone;
    event.has_stack_ = false;
    return event;
  }

  // TokenOf makes the token for an external event that has started, and End ends the event from
  // that token.
  static EventToken TokenOf(const Event& event, const void* subject, const StartedPair& started) {
    EventToken token;
    token.started_ = started;
    token.is_operator_ = event.kind_ == Event::Kind::kOperator;
    token.subject_ = subject;
    return token;
  }
  [[gnu::always_inline]] static void End(const EventToken& token, bool failed) noexcept {
    if (token.started_.pair == nullptr) return;
    Event event = token.is_operator_
                      ? Event(static_cast<const Frame*>(token.subject_), KeySet())
                      : Event(static_cast<const ScopeLabel*>(token.subject_), nullptr, nullptr);
    event.phase_ = failed ? Event::Phase::kFailed : Event::Phase::kDone;
    EndOne(event, token.started_);
  }

 private:
  friend void RunObserved(const KernelCode& kernel, Frame& frame, KeySet keys);
  class Call;

  // These two need the pair to be pinned, or immortal.
  template <Channel kChannel, bool kIsNoexcept>
  [[gnu::always_inline]] static bool StartIfAlone(const Event& event, const Subscription& sole,
                                                  StartedPair& started) {
    ThreadContext& thread = ThisThread();
    if (__builtin_expect((OthersWatch(sole, kChannel) | HasOrRunsCallbacks(thread)) != 0, 0))
      return false;
    started.pair = &sole;
    started.version = sole.live_since();
    const Callbacks& pair = sole.callbacks;
    const support::CancellationBlocked blocked(kIsNoexcept && pair.may_block);
    if (!Shielded(event, thread, 0, [&] { started.state = pair.start(event, pair.context); }))
      started.pair = &kNobody;
    return true;
  }
  [[gnu::always_inline]] static void RunEnd(const Event& event, const Callbacks& pair,
                                            std::uint64_t state) noexcept {
    const support::CancellationBlocked blocked(pair.may_block);
    ThreadContext& thread = ThisThread();
    Shielded(event, thread, thread.in_callback, [&] { pair.end(event, pair.context, state); });
  }

  template <Channel kChannel, bool kIsNoexcept>
  [[gnu::noinline]] static bool PinAndStart(const Event& event, const Subscription& sole,
                                            StartedPair& started) {
    const Pin pin(sole, ThisThread().pins, Pin::kBrief);
    return StartIfAlone<kChannel, kIsNoexcept>(event, sole, started);
  }
  [[gnu::noinline]] static void PinAndEnd(const Event& event, const StartedPair& started) noexcept;
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_EVENTS_OBSERVER_H_
