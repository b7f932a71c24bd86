#include "keyway/dispatcher/runtime/observer.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/kernel.h"
#include "keyway/dispatcher/internal/observation.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/support/text.h"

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

}  // namespace

void ReportException(const Event& event) noexcept {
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

bool Observer::Start(const Event& event, Observation& observation) noexcept {
  ThreadContext& thread = ThisThread();
  if (thread.in_callback != 0) return false;
  observation.lists[0] = process_callbacks.load(std::memory_order_acquire);
  observation.lists[1] = thread.callbacks;
  observation.started = 0;
  for (std::size_t which = 0; which < 2; ++which) {
    const CallbackList* const list = observation.lists[which];
    for (std::size_t i = 0; list != nullptr && i < list->size; ++i) {
      const Callbacks& pair = list->callbacks[i];
      const std::size_t position = (which * kMaxCallbacks) + i;
      const auto start = [&] { observation.states[position] = pair.start(event, pair.context); };
      if (Selects(pair, event.kind(), thread) && Shielded(event, thread, 0, start)) {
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

// Destructors, and not catch blocks, end the events of kernels that throw, so that an exception
// that nobody catches still ends the program where it was thrown.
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
