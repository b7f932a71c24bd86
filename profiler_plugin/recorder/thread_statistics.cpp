#include "keyway/profiler_plugin/recorder/thread_statistics.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/counted_names.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/tally.h"
#include "keyway/profiler_plugin/recorder/this_thread.h"

namespace keyway::profiler::internal {
namespace {

// Stored with release under the RecorderLock, and loaded with acquire.
std::atomic<const ThreadStatistics*> newest{nullptr};
ThreadStatistics* first_idle ABSL_GUARDED_BY(recorder_mutex) =
    nullptr;  // The list of objects whose threads have exited.

// Returns null if the system has no memory. It cannot use malloc, since the event may come from
// inside malloc.
void* MapZeroes(std::size_t bytes) {
  const int callers_errno = errno;
  void* const pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  errno = callers_errno;
  if (pages != MAP_FAILED) return pages;
  ThreadStatistics::Losses().Add(Loss::kNoMemory);
  return nullptr;
}

// A thread that moves between cores may see the counter go back a little.
std::uint64_t Between(std::uint64_t from, std::uint64_t to) { return std::max(from, to) - from; }

// An event that starts when every Open is in use is "unplaced". Its state is its start time with
// the low bit set, which no Open's address has.
constexpr std::uint64_t StateOfUnplaced(std::uint64_t ticks) { return ticks | 1; }
constexpr bool IsUnplaced(std::uint64_t state) { return (state & 1) != 0; }

NameNumber NumberOf(const Event& event) {
  const NameNumber known = KnownNameOf(event).load(std::memory_order_relaxed);
  return known != kUnknownName ? known : NumberName(event);
}

template <bool kQuick>
[[gnu::always_inline]] inline ThreadStatistics* OfThisThread() {
  return (kQuick ? ThisThreadsLogs::GetQuickly() : ThisThreadsLogs::Get()).statistics;
}

}  // namespace

LossCounts& ThreadStatistics::Losses() {
  static LossCounts losses;
  return losses;
}

const ThreadStatistics* ThreadStatistics::Newest() {
  return newest.load(std::memory_order_acquire);
}

void ThreadStatistics::ForgetAll() noexcept {
  newest = first_idle = nullptr;
  Losses().Clear();
}

void ThreadStatistics::Release() noexcept {
  // What is still open can now end only on another thread.
  while (innermost_ != &root_) Unnest(*innermost_);
  next_idle_ = std::exchange(first_idle, this);
}

ThreadStatistics* ThreadStatistics::Attach() {
  ThreadStatistics*& own = ThisThreadsLogs::Get().statistics;
  if (own != nullptr) return own;
  {
    const RecorderLock lock(WaitUnlessForking());
    if (!lock.is_held()) return Losses().Add(Loss::kFork), nullptr;
    if (first_idle != nullptr) {
      own = std::exchange(first_idle, first_idle->next_idle_);
    } else if (void* const pages = MapZeroes(sizeof(ThreadStatistics))) {
      own = ::new (pages) ThreadStatistics;
      own->older_ = newest;
      newest.store(own, std::memory_order_release);
    }
  }
  ReleaseAtThreadExit();
  return own;
}

Tally* ThreadStatistics::TallyOf(NameNumber name, bool is_async) {
  if (name == kUnknownName) return Losses().Add(Loss::kFork), nullptr;
  std::atomic<Tally*>& place = tallies_[is_async ? 1 : 0][name];
  // Pairs with the acquire in FindTally.
  if (place.load(std::memory_order_relaxed) == nullptr)
    place.store(static_cast<Tally*>(MapZeroes(sizeof(Tally))), std::memory_order_release);
  return place.load(std::memory_order_relaxed);
}

[[gnu::always_inline]] inline ThreadStatistics::Open& ThreadStatistics::Push(NameNumber name,
                                                                             bool is_operator,
                                                                             Tally& tally) {
  Open& open = *std::exchange(free_, free_->outer);
  open.covered_before = covered_ticks_;
  open.total_before = tally.total.get();
  open.tally = &tally;
  open.name = name;
  open.is_operator = is_operator;
  open.is_nested = true;
  open.outer = std::exchange(innermost_, &open);
  open.outer->inner = &open;
  return open;
}

[[gnu::always_inline]] inline void ThreadStatistics::Free(Open& open) {
  open.outer = std::exchange(free_, &open);
}

[[gnu::always_inline]] inline void ThreadStatistics::Pop(Open& open, std::uint64_t ticks) {
  const std::uint64_t in_children = covered_ticks_ - open.covered_before;
  const std::uint64_t elapsed = ticks - open.start_ticks;
  Tally& tally = *open.tally;
  // These two overwrite what the event's children have added, since its time includes theirs.
  covered_ticks_ = open.covered_before + elapsed;
  tally.total.set(open.total_before + elapsed);
  tally.self.Add(elapsed - in_children);
  tally.Count(elapsed);
  innermost_ = open.outer;
  Free(open);
}

void ThreadStatistics::CountAsync(NameNumber name, std::uint64_t ticks) {
  if (Tally* const tally = TallyOf(name, true)) {
    tally->total.Add(ticks);
    tally->Count(std::min(ticks, Tally::kMaxTicks));
  }
}

void ThreadStatistics::Unnest(Open& open) {
  if (!std::exchange(open.is_nested, false)) return;
  if (&open == innermost_) {
    innermost_ = open.outer;
  } else {
    open.inner->outer = open.outer;
    open.outer->inner = open.inner;
  }
}

void ThreadStatistics::FreeThoseEndedElsewhere() {
  if (!has_ends_from_elsewhere_.exchange(false)) return;
  for (Open& open : absl::MakeSpan(open_.data(), used_)) {
    if (!open.has_ended_elsewhere.load(std::memory_order_acquire)) continue;
    open.has_ended_elsewhere.store(false, std::memory_order_relaxed);
    Unnest(open);
    Free(open);
  }
}

void ThreadStatistics::EndOutOfOrder(Open& open, std::uint64_t ticks) {
  FreeThoseEndedElsewhere();
  bool keeps_its_place = open.is_nested && (open.is_operator || &open == innermost_);
  // Events that are still open when the operator around them ends become async. If one of them is
  // another operator, as happens with fibers, their times cannot be told apart, so this operator
  // becomes async too.
  while (open.is_nested && open.is_operator && innermost_ != &open) {
    keeps_its_place &= !innermost_->is_operator;
    Unnest(*innermost_);
  }
  if (keeps_its_place)
    return Pop(open,
               std::min(std::max(ticks, EarliestEnd(open)), open.start_ticks + Tally::kMaxTicks));
  CountAsync(open.name, Between(open.start_ticks, ticks));
  Unnest(open);
  Free(open);
}

[[gnu::noinline]] std::uint64_t ThreadStatistics::StartAny(const Event& event) {
  ThreadStatistics* const own = Attach();
  if (own == nullptr) return 0;
  const NameNumber name = NumberOf(event);
  Tally* const tally = own->TallyOf(name, false);
  if (tally == nullptr) return 0;
  if (own->free_ == nullptr) own->FreeThoseEndedElsewhere();
  if (own->free_ == nullptr) {
    if (own->used_ == kMaxOpen) return StateOfUnplaced(ReadTicks(ChooseTickSource()));
    own->free_ = &own->open_[own->used_++];
    own->free_->owner = own;
  }
  Open& open = own->Push(name, event.kind() == Event::Kind::kOperator, *tally);
  open.start_ticks = ReadTicks(ChooseTickSource());
  return reinterpret_cast<std::uintptr_t>(&open);
}

[[gnu::noinline]] void ThreadStatistics::EndAny(const Event& event, std::uint64_t state,
                                                std::uint64_t ticks) {
  if (state == 0) return;
  ThreadStatistics* const own = Attach();
  if (IsUnplaced(state)) {
    if (own != nullptr) own->CountAsync(NumberOf(event), Between(state, ticks));
    return;
  }
  Open& open = *reinterpret_cast<Open*>(state);  // NOLINT(performance-no-int-to-ptr)
  ThreadStatistics* const owner = open.owner;
  if (owner == own) return own->EndOutOfOrder(open, ticks);
  if (own != nullptr) own->CountAsync(open.name, Between(open.start_ticks, ticks));
  open.has_ended_elsewhere.store(true, std::memory_order_release);
  owner->has_ends_from_elsewhere_ = true;
}

template <TickSource kSource, bool kQuick>
[[gnu::aligned(64)]] std::uint64_t ThreadStatistics::StartQuickly(const Event& event,
                                                                  void* /*context*/) {
  // Read the clock first, so that the processor does the rest while the read is in flight.
  const std::uint64_t ticks = ReadTicks(kSource);
  ThreadStatistics* const own = OfThisThread<kQuick>();
  if (__builtin_expect(own == nullptr, 0)) return StartAny(event);
  const NameNumber name = KnownNameOf(event).load(std::memory_order_relaxed);
  Tally* const tally = own->tallies_[0][name].load(std::memory_order_relaxed);
  if (__builtin_expect(tally == nullptr || own->free_ == nullptr, 0)) return StartAny(event);
  Open& open = own->Push(name, event.kind() == Event::Kind::kOperator, *tally);
  open.start_ticks = ticks;
  return reinterpret_cast<std::uintptr_t>(&open);
}

template <TickSource kSource, bool kQuick>
[[gnu::aligned(64)]] void ThreadStatistics::EndQuickly(const Event& event, void* /*context*/,
                                                       std::uint64_t state) {
  const std::uint64_t ticks = ReadTicks(kSource);
  ThreadStatistics* const own = OfThisThread<kQuick>();
  if (__builtin_expect(own == nullptr || reinterpret_cast<std::uintptr_t>(own->innermost_) != state,
                       0))
    return EndAny(event, state, ticks);
  Open& open = *own->innermost_;
  if (__builtin_expect(
          ticks < own->EarliestEnd(open) || ticks - open.start_ticks > Tally::kMaxTicks, 0))
    return EndAny(event, state, ticks);
  own->Pop(open, ticks);
}

Callbacks ThreadStatistics::MakeCallbacks() {
  constexpr auto kSystem = TickSource::kSystemClock;
  constexpr auto kCycles = TickSource::kCycleCounter;
  Callbacks callbacks{&StartQuickly<kSystem, false>, &EndQuickly<kSystem, false>};
  if (ChooseTickSource() == kCycles) {
    callbacks = ThisThreadsLogs::Prepare()
                    ? Callbacks{&StartQuickly<kCycles, true>, &EndQuickly<kCycles, true>}
                    : Callbacks{&StartQuickly<kCycles, false>, &EndQuickly<kCycles, false>};
  }
  callbacks.missed = [](const Event& /*event*/, void* /*context*/) {
    Losses().Add(Loss::kSignalHandler);
  };
  callbacks.reads_inputs = callbacks.may_block = false;
  return callbacks;
}

}  // namespace keyway::profiler::internal
