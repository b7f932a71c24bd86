#include "keyway/dispatcher/runtime/observer.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/kernel.h"
#include "keyway/dispatcher/internal/observation.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/process_state.h"
#include "keyway/support/fixed_text.h"
#include "keyway/support/interruptions.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/stack_trace.h"

namespace keyway::internal {
namespace {

// True with a chance of one in `n`, from a linear congruential sequence that differs by thread.
bool Sample(ThreadContext& thread, std::uint32_t n) {
  constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15U;
  static std::atomic<std::uint64_t> threads{0};
  if (thread.sampler == 0) thread.sampler = ++threads * kOdd;
  thread.sampler = (thread.sampler * 6364136223846793005U) + kOdd;
  return (thread.sampler >> 32) * n < (std::uint64_t{1} << 32);
}

[[gnu::always_inline]] inline bool Selects(const Callbacks& callbacks, Event::Kind kind,
                                           ThreadContext& thread) {
  return Wants(callbacks, kind) &&
         (callbacks.gate == nullptr || __atomic_load_n(callbacks.gate, __ATOMIC_RELAXED) != 0) &&
         (callbacks.sample_one_in <= 1 || Sample(thread, callbacks.sample_one_in));
}

// Handles an event that begins while the thread is inside a callback. If a signal handler raised
// the event, this runs each pair's `missed` function. An event that the callback raised itself is
// ignored.
[[gnu::cold]] void ReportMissed(const Event& event, ThreadContext& thread) {
  std::optional<bool> is_missed;  // Finding out is slow, and most pairs do not ask.
  for (const CallbackList* list :
       {process_callbacks.load(std::memory_order_acquire), thread.callbacks}) {
    for (std::size_t i = 0; list != nullptr && i < list->size; ++i) {
      const Callbacks& pair = list->callbacks[i];
      if (pair.missed == nullptr || !Selects(pair, event.kind(), thread)) continue;
      if (!is_missed) is_missed = HasInterruptedACallback();
      if (*is_missed) pair.missed(event, pair.context);
    }
  }
}

}  // namespace

ThreadContext& ThisThreadByName() {
  __asm__ volatile("");  // Stops the compiler from reusing the result of an earlier call.
  return thread_context;
}

void ReportException(const Event& event, ThreadContext& thread, std::uintptr_t was_in_callback) {
  absl::Cleanup leave_callback = [&] { thread.in_callback = was_in_callback; };
  support::RethrowIfCancelled();
  std::move(leave_callback).Cancel();
  static std::atomic<bool> reported{false};
  if (reported.exchange(true)) return;
  // The exception may be std::bad_alloc, so this does not allocate.
  const auto report = [&event](const char* what) {
    std::array<char, 1000> buffer;
    support::FixedText text(buffer.data(), buffer.size());
    text.Add("keyway: a callback threw during ").AddStartOf(event.name(), 100).Add(": ");
    text.AddStartOf(what, 120).Add(". This and any more are ignored.\n");
    const support::CancellationBlocked blocked;
    support::QuietWriteAll(STDERR_FILENO, text.view());
  };
  try {
    throw;
  } catch (const std::exception& error) {
    report(error.what());
  } catch (...) {
    report("not a std::exception");
  }
}

bool Observer::Start(const Event& event, Observation& observation) noexcept {
  ThreadContext& thread = ThisThread();
  if (thread.in_callback != 0) return ReportMissed(event, thread), false;
  observation.lists[0] = process_callbacks.load(std::memory_order_acquire);
  observation.lists[1] = thread.callbacks;
  observation.started = 0;
  for (std::size_t which = 0; which < 2; ++which) {
    const CallbackList* const list = observation.lists[which];
    for (std::size_t i = 0; list != nullptr && i < list->size; ++i) {
      const Callbacks& pair = list->callbacks[i];
      const std::size_t position = (which * kMaxCallbacks) + i;
      const auto start = [&] { observation.states[position] = pair.start(event, pair.context); };
      if (!Selects(pair, event.kind(), thread)) continue;
      // Reading inputs runs the program's Describe, which may do anything.
      const support::CancellationBlocked blocked(pair.may_block || pair.reads_inputs);
      if (Shielded(event, thread, 0, start)) {
        observation.started |= std::uint32_t{1} << position;
      }
    }
  }
  return observation.started != 0;
}

void Observer::End(const Event& event, const Observation& observation) noexcept {
  for (std::uint32_t rest = observation.started; rest != 0;) {
    const int position = 31 - __builtin_clz(rest);
    rest ^= std::uint32_t{1} << position;
    EndOne(event, PairAt(observation, position), observation.states[position]);
  }
}

// If the kernel throws, a destructor ends the event. A catch block would unwind the stack even for
// an exception that nobody else catches, and the core dump would no longer show where it was
// thrown.
[[gnu::noinline]] void Observer::RunWithMany(const KernelCode& kernel, Frame& frame, KeySet keys) {
  Event event(&frame, keys);
  Observation observation;
  if (!Start(event, observation)) return kernel.boxed(kernel, frame, keys);
  const absl::Cleanup end = [&] { End(event, observation); };
  event.phase_ = Event::Phase::kFailed;
  kernel.boxed(kernel, frame, keys);
  event.phase_ = Event::Phase::kDone;
}

}  // namespace keyway::internal

bool keyway::HasInterruptedACallback() noexcept {
  const std::uintptr_t callback = internal::ThisThread().in_callback;
  return callback != 0 && support::IsInSignalHandlerBelow(callback);
}
