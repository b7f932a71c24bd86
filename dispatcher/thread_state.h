// Carries a thread's keys, callbacks and open event over to the worker that does its work.
//
//   pool.Run([state = keyway::ThreadState::Capture()] {
//     keyway::ScopedThreadState restore(state);
//     add(a, b);
//   });

#ifndef KEYWAY_DISPATCHER_THREAD_STATE_H_
#define KEYWAY_DISPATCHER_THREAD_STATE_H_

#include <cstdint>

#include "keyway/dispatcher/internal/key_guard.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway {

namespace internal {

// The states that the process's callbacks gave for one ThreadState. See Callbacks::hand_over.
struct HandOver {
  static constexpr int kMaxPairs = 8;

  void Begin() noexcept;
  void TakeOver(bool begins) const noexcept;

  const CallbackList* list = nullptr;  // Null if no pair follows the work.
  std::uint64_t states[kMaxPairs] = {};
};

}  // namespace internal

// A thread's included keys, excluded keys and thread callbacks, and its place in each profile that
// is being recorded. There, a worker's events become children of the event that was open at
// Capture(), and a session for this thread alone records them too. It is twelve words, safe to copy
// anywhere and to keep after that thread has ended. Default-constructed, it is that of a new
// thread.
//
// It keeps the callbacks that it captured even when their thread has removed them since, so their
// contexts must outlive its use.
class ThreadState {
 public:
  static ThreadState Capture() {
    ThreadState state;
    state.included_ = internal::thread_context.included;
    state.allowed_ = internal::thread_context.allowed;
    state.callbacks_ = internal::thread_context.callbacks;
    if (internal::IsWatched(internal::process_context.operator_gate) ||
        internal::IsWatched(internal::process_context.scope_gate)) {
      state.hand_over_.Begin();
    }
    return state;
  }

 private:
  friend class ScopedThreadState;

  KeySet included_;
  KeySet allowed_ = KeySet::All();
  const internal::CallbackList* callbacks_ = nullptr;
  internal::HandOver hand_over_;
};

// Replaces this thread's state for a scope, in a few stores, and two records for each session.
// Thread callbacks made inside the scope must end inside it, and those made before it must outlast
// it.
class [[nodiscard]] ScopedThreadState {
 public:
  explicit ScopedThreadState(const ThreadState& state,
                             SourceLocation where = SourceLocation::Here())
      : guard_({KeySet::All(), state.included_, KeySet::All(), KeySet::All() - state.allowed_},
               where),
        hand_over_(state.hand_over_) {
    internal::thread_context.callbacks = state.callbacks_;
    if (hand_over_.list != nullptr) hand_over_.TakeOver(true);
  }
  ~ScopedThreadState() {
    if (hand_over_.list != nullptr) hand_over_.TakeOver(false);
    internal::thread_context.callbacks = previous_callbacks_;
  }

 private:
  const internal::CallbackList* previous_callbacks_ = internal::thread_context.callbacks;
  internal::KeyGuard guard_;
  internal::HandOver hand_over_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_THREAD_STATE_H_
