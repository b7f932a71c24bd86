#include "keyway/dispatcher/runtime/observer.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <string>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/observation.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/entry.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

// To be called from a catch block.
[[gnu::cold, gnu::noinline]] void ReportException(const Event& event) noexcept {
  static std::atomic<bool> reported{false};
  if (reported.exchange(true)) return;
  const auto report = [&event](const char* what) {
    static_cast<void>(std::fprintf(
        stderr, "keyway: a callback threw during %s: %s. This and any more are ignored.\n",
        support::Printable(event.name()).c_str(), support::Printable(what).c_str()));
  };
  try {
    throw;
  } catch (const std::exception& error) {
    report(error.what());
  } catch (...) {
    report("not a std::exception");
  }
}

// True with a chance of one in `n`, from a linear congruential sequence that differs by thread.
bool Sample(ThreadContext& thread, std::uint32_t n) {
  thread.sampler =
      (thread.sampler * 6364136223846793005U) + (reinterpret_cast<std::uintptr_t>(&thread) | 1U);
  return (thread.sampler >> 32) * n < (std::uint64_t{1} << 32);
}

[[gnu::always_inline]] inline bool Selects(const Callbacks& callbacks, Event::Kind kind,
                                           ThreadContext& thread) {
  return Wants(callbacks, kind) &&
         (callbacks.gate == nullptr || __atomic_load_n(callbacks.gate, __ATOMIC_RELAXED) != 0) &&
         (callbacks.sample_one_in <= 1 || Sample(thread, callbacks.sample_one_in));
}

// Runs `callback` with this thread's events switched off. Returns false if it threw.
template <class Callback>
[[gnu::always_inline]] inline bool Shielded(const Event& event, ThreadContext& thread,
                                            bool was_in_callback, Callback callback) noexcept {
  bool returned = true;
  thread.in_callback = true;
  try {
    callback();
  } catch (...) {
    ReportException(event);
    returned = false;
  }
  thread.in_callback = was_in_callback;
  return returned;
}

}  // namespace

bool Observer::Start(const Event& event, Observation& observation) noexcept {
  ThreadContext& thread = thread_context;
  if (thread.in_callback) return false;
  observation.lists[0] = process_callbacks.load(std::memory_order_acquire);
  observation.lists[1] = thread.callbacks;
  observation.started = 0;
  for (std::size_t which = 0; which < 2; ++which) {
    const CallbackList* const list = observation.lists[which];
    for (std::size_t i = 0; list != nullptr && i < list->size; ++i) {
      const Callbacks& pair = list->callbacks[i];
      const std::size_t slot = (which * kMaxCallbacks) + i;
      const auto start = [&] { observation.states[slot] = pair.start(event, pair.context); };
      if (Selects(pair, event.kind(), thread) && Shielded(event, thread, false, start)) {
        observation.started |= std::uint32_t{1} << slot;
      }
    }
  }
  return observation.started != 0;
}

void Observer::End(const Event& event, const Observation& observation) noexcept {
  ThreadContext& thread = thread_context;
  for (std::uint32_t rest = observation.started; rest != 0;) {
    const int slot = 31 - __builtin_clz(rest);
    rest ^= std::uint32_t{1} << slot;
    const Callbacks& pair =
        observation.lists[slot / kMaxCallbacks]->callbacks[slot % kMaxCallbacks];
    Shielded(event, thread, thread.in_callback,
             [&] { pair.end(event, pair.context, observation.states[slot]); });
  }
}

// A destructor, and not a catch block, finishes the event, so that an exception that nobody catches
// still ends the program where it was thrown.
template <class Finish>
[[gnu::always_inline]] inline void Observer::RunKernel(const Kernel& kernel, Frame& frame,
                                                       Event& event, Finish finish) {
  struct Finisher {
    [[gnu::always_inline]] ~Finisher() {
      ending.phase_ = phase;
      run_ends();
    }
    Event& ending;
    Finish run_ends;
    Event::Phase phase;
  } finisher{event, finish, Event::Phase::kFailed};
  kernel.boxed(kernel, frame, event.keys());
  finisher.phase = Event::Phase::kDone;
}

[[gnu::noinline]] void Observer::RunWithMany(const Kernel& kernel, Frame& frame, KeySet keys) {
  Event event(&frame, keys);
  Observation observation;
  if (!Start(event, observation)) return kernel.boxed(kernel, frame, keys);
  RunKernel(kernel, frame, event, [&] { End(event, observation); });
}

// One pair for the process is the usual case, and needs no loop and no Observation.
void Observer::Run(const Kernel& kernel, Frame& frame, KeySet keys) {
  ThreadContext& thread = thread_context;
  const CallbackList* const list = process_callbacks.load(std::memory_order_acquire);
  if (list == nullptr || list->size != 1 || thread.callbacks != nullptr || thread.in_callback) {
    return RunWithMany(kernel, frame, keys);
  }
  const Callbacks& pair = *list->callbacks;
  Event event(&frame, keys);
  std::uint64_t state = 0;
  if (!Selects(pair, Event::Kind::kOperator, thread) ||
      !Shielded(event, thread, false, [&] { state = pair.start(event, pair.context); })) {
    return kernel.boxed(kernel, frame, keys);
  }
  RunKernel(kernel, frame, event, [&event, &pair, state]() __attribute__((always_inline)) {
    Shielded(event, thread_context, false, [&] { pair.end(event, pair.context, state); });
  });
}

}  // namespace keyway::internal
