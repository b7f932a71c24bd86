// Runs the callbacks for one event. A "pair" is one Callbacks object, with its start and its end.
//
// This code is kept out of the public headers because it must end an event even if the kernel
// throws, and only keyway's own files are sure to be built with exceptions.

#ifndef KEYWAY_DISPATCHER_RUNTIME_OBSERVER_H_
#define KEYWAY_DISPATCHER_RUNTIME_OBSERVER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/kernel.h"
#include "keyway/dispatcher/internal/observation.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/process_state.h"
#include "keyway/support/interruptions.h"

namespace keyway::internal {

// Most events are seen by one pair of callbacks, such as a profiler's, while any others are gated
// off. If `*others` is 0, only `pair` is active, so the loop over all the pairs can be skipped.
struct SoleCallbacks {
  Callbacks pair;
  Gate others;
};

// Immutable and never freed, so that an event can hold one without a lock or a count.
// Equal lists are one object.
struct CallbackList {
  SoleCallbacks for_operators;
  SoleCallbacks for_scopes;  // Also used for graphs.

  const Callbacks* callbacks;
  std::size_t size;
};

inline bool Wants(const Callbacks& callbacks, Event::Kind kind) {
  if (kind == Event::Kind::kOperator) return callbacks.operators;
  return kind == Event::Kind::kScope ? callbacks.scopes : callbacks.graphs;
}

// Returns the pair of callbacks if exactly one sees this thread's next event of this kind. Returns
// null if the general loop is needed: other pairs may be active, or the thread is inside a
// callback.
[[gnu::always_inline]] inline const Callbacks* SolePair(SoleCallbacks CallbackList::* kind,
                                                        const ThreadContext& thread) {
  const SoleCallbacks& sole = process_callbacks.load(std::memory_order_acquire)->*kind;
  const std::uint64_t unusual = __atomic_load_n(sole.others, __ATOMIC_RELAXED) |
                                reinterpret_cast<std::uintptr_t>(thread.callbacks) |
                                thread.in_callback;
  return __builtin_expect(unusual != 0, 0) ? nullptr : &sole.pair;
}

// The pair that a bit of Observation::started stands for.
inline const Callbacks& PairAt(const Observation& observation, int position) {
  return observation.lists[position / kMaxCallbacks]->callbacks[position % kMaxCallbacks];
}

// Reports a callback's exception on stderr, the first time only. It must be called from a catch
// block. If the exception is a thread cancellation, it restores `thread.in_callback` and rethrows.
[[gnu::cold]] void ReportException(const Event& event, ThreadContext& thread,
                                   std::uintptr_t was_in_callback);

[[gnu::noinline]] ThreadContext& ThisThreadByName();

// ThisThread() for use after a kernel has run. A kernel on a fiber may have yielded and been
// resumed on another thread, but the compiler assumes that the thread pointer never changes, and
// would reuse the value from before the kernel.
[[gnu::always_inline]] inline ThreadContext& ThisThreadAgain() {
#if defined(__x86_64__)
  const auto offset = __atomic_load_n(&process_context.thread_context_offset, __ATOMIC_RELAXED);
  if (__builtin_expect(offset != 0, 1)) {
    char* thread_pointer = nullptr;
    __asm__ volatile("mov {%%fs:0, %0|%0, fs:0}" : "=r"(thread_pointer));
    return *reinterpret_cast<ThreadContext*>(thread_pointer + offset);
  }
#endif
  return ThisThreadByName();
}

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

class Observer {
 public:
  // Runs an operator's kernel between its callbacks.
  static void Run(const KernelCode& kernel, Frame& frame, KeySet keys);

  // The two halves of any event. Start returns whether End has anything to do.
  static bool Start(const Event& event, Observation& observation) noexcept;
  [[gnu::noinline]] static void End(const Event& event, const Observation& observation) noexcept;

  // Start and End for the single pair that SolePair returned. Only a thread cancellation can unwind
  // out of StartOne.
  [[gnu::always_inline]] static bool StartOne(const Event& event, const Callbacks& pair,
                                              ThreadContext& thread, std::uint64_t& state) {
    return Shielded(event, thread, 0, [&] { state = pair.start(event, pair.context); });
  }
  [[gnu::always_inline]] static void EndOne(const Event& event, const Callbacks& pair,
                                            std::uint64_t state) noexcept {
    const support::CancellationBlocked blocked(pair.may_block);
    ThreadContext& thread = ThisThread();
    Shielded(event, thread, thread.in_callback, [&] { pair.end(event, pair.context, state); });
  }

  // Returns a copy of a starting event, changed to be what the end callbacks should see.
  static Event AtEnd(Event event, bool failed) {
    event.phase_ = failed ? Event::Phase::kFailed : Event::Phase::kDone;
    event.has_stack_ = false;
    return event;
  }

  // TokenOf makes the token for an external event that `pair` has started, and End ends the event
  // from that token.
  static EventToken TokenOf(const Event& event, const void* subject, const Callbacks& pair,
                            std::uint64_t state) {
    EventToken token;
    token.callbacks_ = &pair;
    token.state_ = state;
    token.is_operator_ = event.kind_ == Event::Kind::kOperator;
    token.subject_ = subject;
    return token;
  }
  [[gnu::always_inline]] static void End(const EventToken& token, bool failed) noexcept {
    if (token.callbacks_ == nullptr) return;
    Event event = token.is_operator_
                      ? Event(static_cast<const Frame*>(token.subject_), KeySet())
                      : Event(static_cast<const ScopeLabel*>(token.subject_), nullptr, nullptr);
    event.phase_ = failed ? Event::Phase::kFailed : Event::Phase::kDone;
    EndOne(event, *token.callbacks_, token.state_);
  }

 private:
  class Call;
  static void RunWithMany(const KernelCode& kernel, Frame& frame, KeySet keys);
};

// An operator call that a single pair of callbacks observes. Everything needed afterwards is kept
// in this object. It has to be in memory anyway, since the callbacks get its address, so no
// register needs saving across them.
class Observer::Call {
 public:
  Call(const KernelCode& kernel, Frame& frame, KeySet keys, const Callbacks& pair)
      : event_(&frame, keys), kernel_(&kernel), pair_(&pair) {}

  [[gnu::always_inline]] void Run() {
    if (!Shielded(event_, ThisThread(), 0,
                  [this] { state_ = pair_->start(event_, pair_->context); })) {
      return RunKernel();
    }
    absl::Cleanup on_exception = [this] { EndAfterException(); };
    RunKernel();
    std::move(on_exception).Cancel();
    End(Event::Phase::kDone);
  }

 private:
  [[gnu::always_inline]] void RunKernel() const {
    kernel_->boxed(*kernel_, const_cast<Frame&>(*event_.frame_), event_.keys_);
  }

  [[gnu::always_inline]] void End(Event::Phase phase) {
    event_.phase_ = phase;
    Shielded(event_, ThisThreadAgain(), 0, [this] { pair_->end(event_, pair_->context, state_); });
  }
  [[gnu::cold, gnu::noinline]] void EndAfterException() noexcept {
    const support::CancellationBlocked blocked;
    End(Event::Phase::kFailed);
  }

  Event event_;
  const KernelCode* kernel_;
  const Callbacks* pair_;
  std::uint64_t state_;
};

[[gnu::always_inline]] inline void Observer::Run(const KernelCode& kernel, Frame& frame,
                                                 KeySet keys) {
  const Callbacks* const sole = SolePair(&CallbackList::for_operators, ThisThread());
  if (sole == nullptr) return RunWithMany(kernel, frame, keys);
  Call(kernel, frame, keys, *sole).Run();
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_OBSERVER_H_
