// For a pair of callbacks so short that calling it would cost more than running it. Its code is
// compiled into the function that calls the kernel, which is used for operator calls whenever no
// other pair watches them. `start` and `end` still serve all other events.
//
//   struct Timing {
//     // What `start` and `end` do.
//     static std::uint64_t Start(const keyway::Event& event);
//     static void End(std::uint64_t state);
//     // Quicker forms for the usual case. In any other, they change nothing and return false.
//     // They are quickest if they call no function.
//     static bool TryStart(const keyway::Event& event, std::uint64_t& state);
//     static bool TryEnd(std::uint64_t state);
//   };
//   callbacks.is_immortal = true;
//   callbacks.inlined = keyway::Inlined<Timing>();
//
// None of them may throw, the ends must not reach a cancellation point, and TryEnd must not call
// the program's code. The event of a kernel that throws is ended only if the file that calls
// Inlined is compiled with exceptions.

#ifndef KEYWAY_DISPATCHER_INLINED_CALLBACKS_H_
#define KEYWAY_DISPATCHER_INLINED_CALLBACKS_H_

#include <cstdint>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/types/boxing.h"

namespace keyway {
namespace internal {

// The CallRunner that suits any set of callbacks.
void RunWithAnyPairs(const KernelCode& kernel, Frame& frame, KeySet keys);

// Not zero if the thread has callbacks of its own, or is inside a callback.
[[gnu::always_inline]] inline std::uint64_t HasOrRunsCallbacks(const ThreadContext& thread) {
  return reinterpret_cast<std::uintptr_t>(thread.callbacks) | thread.in_callback;
}

// Switches this thread's events off while it lives. `frame` is for ThreadContext::in_callback.
class InCallback {
 public:
  InCallback(ThreadContext& thread, const void* frame)
      : InCallback(thread, reinterpret_cast<std::uintptr_t>(frame)) {}
  InCallback(ThreadContext& thread, std::uintptr_t mark) : thread_(thread) {
    thread_.in_callback = mark;
    // A signal handler on this thread must see the mark whenever the callback's work is half done.
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
  }
  InCallback(const InCallback&) = delete;
  InCallback& operator=(const InCallback&) = delete;
  ~InCallback() {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread_.in_callback = 0;
  }

 private:
  ThreadContext& thread_;
};

// Each usual path leaves for its general one by a jump, and so has no registers to save for it.
template <class Pair>
class InlinedRunner {
 public:
  [[gnu::aligned(64)]] static void Run(const KernelCode& kernel, Frame& frame, KeySet keys) {
    ThreadContext& thread = ThisThread();
    if (__builtin_expect(HasOrRunsCallbacks(thread) != 0, 0))
      return RunWithAnyPairs(kernel, frame, keys);
    std::uint64_t state = 0;
    if (__builtin_expect(!TryStart(thread, frame, keys, state), 0))
      return RunAny(kernel, frame, keys);
    RunStarted(kernel, frame, keys, state);
  }

 private:
  // Without optimisation, its variables would take stack for as long as the kernel runs.
#ifdef __OPTIMIZE__
  [[gnu::always_inline]]
#endif
  static bool TryStart(ThreadContext& thread, Frame& frame, KeySet keys, std::uint64_t& state) {
    const InCallback in_callback(thread, &frame);
    return Pair::TryStart(Access::Make<Event>(&frame, keys), state);
  }

  [[gnu::noinline]] static void RunAny(const KernelCode& kernel, Frame& frame, KeySet keys) {
    const std::uint64_t state =
        (InCallback(ThisThread(), &frame), Pair::Start(Access::Make<Event>(&frame, keys)));
    RunStarted(kernel, frame, keys, state);
  }

  [[gnu::always_inline]] static void RunStarted(const KernelCode& kernel, Frame& frame, KeySet keys,
                                                std::uint64_t state) {
    {
      struct OnException {
        ~OnException() {
          if (is_due) EndAny(state);
        }
        std::uint64_t state;
        bool is_due;
      } on_exception{state, true};
      kernel.boxed(kernel, frame, keys);
      on_exception.is_due = false;
    }
    End(state);
  }

  // This is a function of its own because a kernel on a fiber may return on another thread. Within
  // one function, the compiler would reuse the addresses of thread-local variables.
  [[gnu::noinline, gnu::aligned(64)]] static void End(std::uint64_t state) noexcept {
    const bool has_ended = (InCallback(ThisThread(), kInClosedCallback), Pair::TryEnd(state));
    if (__builtin_expect(!has_ended, 0)) EndAny(state);
  }

  [[gnu::noinline]] static void EndAny(std::uint64_t state) noexcept {
    const InCallback in_callback(ThisThread(), &state);
    Pair::End(state);
  }
};

}  // namespace internal

// The value for Callbacks::inlined.
template <class Pair>
constexpr internal::CallRunner Inlined() {
  return &internal::InlinedRunner<Pair>::Run;
}

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_INLINED_CALLBACKS_H_
