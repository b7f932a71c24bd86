// Runs the callbacks for one event. They are paired here, in keyway's own files, which are always
// built with exceptions.

#ifndef KEYWAY_DISPATCHER_RUNTIME_OBSERVER_H_
#define KEYWAY_DISPATCHER_RUNTIME_OBSERVER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/kernel.h"
#include "keyway/dispatcher/internal/observation.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/key_set.h"

namespace keyway::internal {

// Immutable and never freed, so that an event can hold one without a lock or a count.
// Equal lists are one object.
struct CallbackList {
  // Most operators are seen by one pair, such as a profiler's, while any others are gated off. As
  // long as `others` is down, that pair is `sole`, and there is nothing to loop over or to test.
  Callbacks sole;
  Gate others;

  const Callbacks* callbacks;
  std::size_t size;
};

// Never null. Stored with release under Mutex::kCallbacks, and loaded with acquire.
extern std::atomic<const CallbackList*> process_callbacks;

inline bool Wants(const Callbacks& callbacks, Event::Kind kind) {
  if (kind == Event::Kind::kOperator) return callbacks.operators;
  return kind == Event::Kind::kScope ? callbacks.scopes : callbacks.graphs;
}

// To be called from a catch block.
[[gnu::cold]] void ReportException(const Event& event) noexcept;

// Runs `callback` with this thread's events switched off. Returns false if it threw.
template <class Callback>
[[gnu::always_inline]] inline bool Shielded(const Event& event, std::uintptr_t was_in_callback,
                                            Callback callback) noexcept {
  bool returned = true;
  thread_context.in_callback = 1;
  try {
    callback();
  } catch (...) {
    ReportException(event);
    returned = false;
  }
  thread_context.in_callback = was_in_callback;
  return returned;
}

class Observer {
 public:
  // Runs an operator's kernel between its callbacks.
  static void Run(const KernelCode& kernel, Frame& frame, KeySet keys);

  // The two halves for a scope. Start returns whether End has anything to do.
  static bool Start(const Event& event, Observation& observation) noexcept;
  static void End(const Event& event, const Observation& observation) noexcept;

 private:
  class Call;
  static void RunWithMany(const KernelCode& kernel, Frame& frame, KeySet keys);
};

// An operator's event with one pair of callbacks. All that it needs is in this one object, whose
// address the callbacks get, so no register has to be saved across them.
class Observer::Call {
 public:
  Call(const KernelCode& kernel, Frame& frame, KeySet keys, const Callbacks& pair)
      : event_(&frame, keys), kernel_(&kernel), pair_(&pair) {}

  [[gnu::always_inline]] void Run() {
    if (!Shielded(event_, 0, [this] { state_ = pair_->start(event_, pair_->context); })) {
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

  [[gnu::always_inline]] void End(Event::Phase phase) noexcept {
    event_.phase_ = phase;
    Shielded(event_, 0, [this] { pair_->end(event_, pair_->context, state_); });
  }
  [[gnu::cold, gnu::noinline]] void EndAfterException() noexcept { End(Event::Phase::kFailed); }

  Event event_;
  const KernelCode* kernel_;
  const Callbacks* pair_;
  std::uint64_t state_;
};

[[gnu::always_inline]] inline void Observer::Run(const KernelCode& kernel, Frame& frame,
                                                 KeySet keys) {
  const CallbackList& list = *process_callbacks.load(std::memory_order_acquire);
  const std::uint64_t unusual = __atomic_load_n(list.others, __ATOMIC_RELAXED) |
                                reinterpret_cast<std::uintptr_t>(thread_context.callbacks) |
                                thread_context.in_callback;
  if (__builtin_expect(unusual != 0, 0)) return RunWithMany(kernel, frame, keys);
  Call(kernel, frame, keys, list.sole).Run();
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_OBSERVER_H_
