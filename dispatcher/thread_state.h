// Carries a thread's keys, callbacks and open event over to the worker that does its work.
//
//   pool.Run([state = keyway::ThreadState::Capture()] {
//     keyway::ScopedThreadState restore(state);
//     add(a, b);
//   });

#ifndef KEYWAY_DISPATCHER_THREAD_STATE_H_
#define KEYWAY_DISPATCHER_THREAD_STATE_H_

#include <cstdint>
#include <utility>

#include "keyway/dispatcher/events/observation.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_guard.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway {

namespace internal {

// The states that the process's callbacks gave for one ThreadState. See Callbacks::hand_over.
struct HandOver : StartedPairs<kMaxCallbacks> {
  static bool is_wanted;  // Whether any pair has a hand_over. Read and written atomically.

  void Begin() noexcept;
  void TakeOver(bool begins) const noexcept;
};

// A counted reference to a thread's list of callbacks, or to none. A thread holds one count too.
class SharedCallbacks {
 public:
  // Takes over a count.
  explicit SharedCallbacks(const ThreadCallbacks* list = nullptr) : list_(list) {}
  SharedCallbacks(const SharedCallbacks& other) noexcept : list_(Retain(other.list_)) {}
  SharedCallbacks& operator=(SharedCallbacks other) noexcept {
    std::swap(list_, other.list_);
    return *this;
  }
  ~SharedCallbacks() {
    if (list_ != nullptr) Release();
  }

  static SharedCallbacks OfThisThread() {
    return SharedCallbacks(Retain(thread_context.callbacks));
  }
  void SwapWithThisThread() { std::swap(list_, thread_context.callbacks); }

 private:
  static const ThreadCallbacks* Retain(const ThreadCallbacks* list) noexcept {
    if (list != nullptr) AddOwner(*list);
    return list;
  }
  static void AddOwner(const ThreadCallbacks& list) noexcept;
  void Release() noexcept;

  const ThreadCallbacks* list_;
};

}  // namespace internal

// A thread's included keys, excluded keys and thread callbacks, and its place in each profile that
// is being recorded. There, a worker's events become children of the event that was open at
// Capture(), and a session for this thread alone records them too. It allocates nothing, and is
// safe to copy anywhere and to keep after that thread has ended. Default-constructed, it is that of
// a new thread. Callbacks that have been removed since no longer run.
class ThreadState {
 public:
  static ThreadState Capture() {
    ThreadState state;
    state.included_ = internal::thread_context.included;
    state.allowed_ = internal::thread_context.allowed;
    state.callbacks_ = internal::SharedCallbacks::OfThisThread();
    if (__atomic_load_n(&internal::HandOver::is_wanted, __ATOMIC_RELAXED)) state.hand_over_.Begin();
    return state;
  }

 private:
  friend class ScopedThreadState;

  KeySet included_;
  KeySet allowed_ = KeySet::All();
  internal::SharedCallbacks callbacks_;
  internal::HandOver hand_over_{};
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
        other_callbacks_(state.callbacks_) {
    other_callbacks_.SwapWithThisThread();
    hand_over_.size = 0;
    if (state.hand_over_.size != 0) (hand_over_ = state.hand_over_).TakeOver(true);
  }
  ~ScopedThreadState() {
    if (hand_over_.size != 0) hand_over_.TakeOver(false);
    other_callbacks_.SwapWithThisThread();
  }

 private:
  internal::KeyGuard guard_;
  internal::SharedCallbacks other_callbacks_;  // The thread's own, while the scope lasts.
  internal::HandOver hand_over_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_THREAD_STATE_H_
