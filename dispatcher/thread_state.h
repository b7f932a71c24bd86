// Carries a thread's keys and callbacks over to the worker that does its work.
//
//   pool.Run([state = keyway::ThreadState::Capture()] {
//     keyway::ScopedThreadState restore(state);
//     add(a, b);
//   });

#ifndef KEYWAY_DISPATCHER_THREAD_STATE_H_
#define KEYWAY_DISPATCHER_THREAD_STATE_H_

#include "keyway/dispatcher/internal/key_guard.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway {

// A thread's included keys, excluded keys and thread callbacks: three words, safe to copy anywhere
// and to keep after that thread has ended. Default-constructed, it is that of a new thread.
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
    return state;
  }

 private:
  friend class ScopedThreadState;

  KeySet included_;
  KeySet allowed_ = KeySet::All();
  const internal::CallbackList* callbacks_ = nullptr;
};

// Replaces this thread's state for a scope, in a few stores. Thread callbacks made
// inside the scope must end inside it, and those made before it must outlast it.
class [[nodiscard]] ScopedThreadState {
 public:
  explicit ScopedThreadState(const ThreadState& state,
                             SourceLocation where = SourceLocation::Here())
      : guard_({KeySet::All(), state.included_, KeySet::All(), KeySet::All() - state.allowed_},
               where) {
    internal::thread_context.callbacks = state.callbacks_;
  }
  ~ScopedThreadState() { internal::thread_context.callbacks = previous_callbacks_; }

 private:
  const internal::CallbackList* previous_callbacks_ = internal::thread_context.callbacks;
  internal::KeyGuard guard_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_THREAD_STATE_H_
