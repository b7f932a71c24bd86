#include "keyway/dispatcher/events/observer.h"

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
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/events/observation.h"
#include "keyway/dispatcher/events/subscriptions.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/types/boxing.h"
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
  return Wants(callbacks, kind) && IsGateUp(callbacks) &&
         (callbacks.sample_one_in <= 1 || Sample(thread, callbacks.sample_one_in));
}

// Calls `visit(subscription, callbacks)` under a pin for each of the process's pairs, and then for
// each of the thread's. Returns the version of the registrations that it saw.
template <class Visit>
[[gnu::always_inline]] inline std::uint64_t ForEachPair(ThreadContext& thread, Visit visit) {
  const PairList process = ProcessPairs();
  // The list is copied because a callback may replace it.
  PairList own;
  own.size = 0;
  if (thread.callbacks != nullptr) own = *thread.callbacks;
  for (const PairList* list : {&process, &std::as_const(own)}) {
    for (const Subscription* each : list->all()) {
      IfStillRegistered(*each, list->version, thread,
                        [&](const Callbacks& pair) { visit(each, pair); });
    }
  }
  return process.version;
}

// Handles an event that begins while the thread is inside a callback. If a signal handler raised
// the event, this runs each pair's `missed` function. An event that the callback raised itself is
// ignored.
[[gnu::cold]] void ReportMissed(const Event& event, ThreadContext& thread) {
  std::optional<bool> is_missed;  // Finding out is slow, and most pairs do not ask.
  ForEachPair(thread, [&](const Subscription* /*each*/, const Callbacks& pair) {
    if (pair.missed == nullptr || !Selects(pair, event.kind(), thread)) return;
    if (!is_missed) is_missed = HasInterruptedACallback();
    if (*is_missed) pair.missed(event, pair.context);
  });
}

[[gnu::noinline]] ThreadContext& ThisThreadByName() {
  __asm__ volatile("");  // Stops the compiler from reusing the result of an earlier call.
  return thread_context;
}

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

}  // namespace

const Subscription kNobody(Callbacks{});
std::array<std::atomic<const Subscription*>, kChannelCount> sole_pairs{&kNobody, &kNobody};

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
  observation.size = 0;
  observation.version = ForEachPair(thread, [&](const Subscription* each, const Callbacks& pair) {
    if (!Selects(pair, event.kind(), thread)) return;
    // Reading inputs runs the program's Describe, which may do anything.
    const support::CancellationBlocked blocked(pair.may_block || pair.reads_inputs);
    std::uint64_t& state = observation.states[observation.size];
    if (Shielded(event, thread, 0, [&] { state = pair.start(event, pair.context); }))
      observation.pairs[observation.size++] = each;
  });
  return observation.size != 0;
}

void Observer::End(const Event& event, const Observation& observation) noexcept {
  for (int i = observation.size - 1; i >= 0; --i)
    EndOne(event, {observation.pairs[i], observation.version, observation.states[i]});
}

void Observer::PinAndEnd(const Event& event, const StartedPair& started) noexcept {
  IfStillRegistered(*started.pair, started.version, ThisThread(),
                    [&](const Callbacks& pair) { RunEnd(event, pair, started.state); });
}

void ObserveReroute(const Frame& frame, Key backend, bool falls_back) noexcept {
  ThreadContext& thread = ThisThread();
  if (thread.in_callback != 0) return;
  const auto event = Access::Make<Event>(&frame, KeySet(backend));
  ForEachPair(thread, [&](const Subscription* /*each*/, const Callbacks& pair) {
    if (pair.rerouted == nullptr || !pair.operators || !IsGateUp(pair)) return;
    const support::CancellationBlocked blocked(pair.may_block);
    Shielded(event, thread, 0, [&] { pair.rerouted(event, pair.context, falls_back); });
  });
}

// If the kernel throws, a destructor ends the event. A catch block would unwind the stack even for
// an exception that nobody else catches, and the core dump would no longer show where it was
// thrown.
[[gnu::noinline]] void RunWithAnyPairs(const KernelCode& kernel, Frame& frame, KeySet keys) {
  const auto event = Access::Make<Event>(&frame, keys);
  Observation observation;
  if (!Observer::Start(event, observation)) return kernel.boxed(kernel, frame, keys);
  bool failed = true;
  const absl::Cleanup end = [&] { Observer::End(Observer::AtEnd(event, failed), observation); };
  kernel.boxed(kernel, frame, keys);
  failed = false;
}

// An operator call that a single pair of callbacks observes. Everything needed afterwards is kept
// in this object. It has to be in memory anyway, since the callbacks get its address, so no
// register needs saving across them.
class Observer::Call {
 public:
  Call(const KernelCode& kernel, Frame& frame, KeySet keys)
      : event_(&frame, keys), kernel_(&kernel) {}

  // Returns false, and runs nothing, if the pair turns out not to be alone. Shielded keeps a signal
  // handler from taking the same slot.
  [[gnu::always_inline]] bool Run(const Subscription& sole, PinSlots& slots) {
    bool is_alone = true;
    const bool has_returned = Shielded(event_, ThisThread(), 0, [&] {
      const OutermostPin pin(sole, slots);
      is_alone = OthersWatch(sole, kOperators) == 0;
      started_.version = sole.live_since();
      if (__builtin_expect(is_alone, 1)) Start(sole);
    });
    if (!has_returned) return RunKernel(), true;
    if (!is_alone) return false;
    RunKernelUntilEnd();
    ThreadContext& thread = ThisThreadAgain();
    PinSlots* const slots_now = thread.pins;
    if (__builtin_expect(slots_now == nullptr, 0)) return PinAndEnd(event_, started_), true;
    const Subscription& pair = *started_.pair;
    Shielded(event_, thread, 0, [&] {
      const OutermostPin pin(pair, *slots_now);
      if (__builtin_expect(pair.HasLivedSince(started_.version), 1)) End(pair);
    });
    return true;
  }

 private:
  Frame& frame() const { return const_cast<Frame&>(*event_.frame_); }

  [[gnu::always_inline]] void Start(const Subscription& pair) {
    started_.pair = &pair;
    started_.state = pair.callbacks.start(event_, pair.callbacks.context);
  }
  [[gnu::always_inline]] void End(const Subscription& pair) const {
    pair.callbacks.end(event_, pair.callbacks.context, started_.state);
  }
  [[gnu::always_inline]] void RunKernel() const { kernel_->boxed(*kernel_, frame(), event_.keys_); }

  // Ends the event if the kernel throws, and otherwise leaves that to the caller.
  [[gnu::always_inline]] void RunKernelUntilEnd() {
    absl::Cleanup on_exception = [this] { EndAfterException(); };
    RunKernel();
    std::move(on_exception).Cancel();
    event_.phase_ = Event::Phase::kDone;
  }
  [[gnu::cold, gnu::noinline]] void EndAfterException() noexcept {
    const support::CancellationBlocked blocked;
    event_.phase_ = Event::Phase::kFailed;
    EndOne(event_, started_);
  }

  Event event_;
  const KernelCode* kernel_;
  StartedPair started_;
};

[[gnu::aligned(64)]] void RunObserved(const KernelCode& kernel, Frame& frame, KeySet keys) {
  const ThreadContext& thread = ThisThread();
  if (!IsWatched(process_context.operator_gate, thread)) return kernel.boxed(kernel, frame, keys);
  const Subscription& sole = *sole_pairs[kOperators];
  if (sole.is_immortal && sole.callbacks.inlined != nullptr && OthersWatch(sole, kOperators) == 0)
    return sole.callbacks.inlined(kernel, frame, keys);
  if (__builtin_expect(HasOrRunsCallbacks(thread) != 0 || thread.pins == nullptr, 0) ||
      !Observer::Call(kernel, frame, keys).Run(sole, *thread.pins))
    RunWithAnyPairs(kernel, frame, keys);
}

}  // namespace keyway::internal

bool keyway::HasInterruptedACallback() noexcept {
  const std::uintptr_t callback = internal::ThisThread().in_callback;
  return callback == internal::kInClosedCallback ||
         (callback != 0 && support::IsInSignalHandlerBelow(callback));
}
