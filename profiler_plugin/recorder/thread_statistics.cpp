#include "keyway/profiler_plugin/recorder/thread_statistics.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/inlined_callbacks.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/counted_names.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/tally.h"
#include "keyway/profiler_plugin/recorder/this_thread.h"

namespace keyway::profiler::internal {
namespace {

// Stored with release under the RecorderLock, and loaded with acquire.
std::atomic<ThreadStatistics*> newest{nullptr};
std::atomic<std::uint64_t> interleaved_count{0};
std::int64_t forked_at_ns = 0;  // Set while the child has one thread.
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

std::uint64_t ThreadStatistics::InterleavedCount() { return interleaved_count; }

std::int64_t ThreadStatistics::ForkedAtNs() { return forked_at_ns; }

void ThreadStatistics::ForgetAll() noexcept {
  forked_at_ns = MonotonicNs();
  for (ThreadStatistics* each = newest; each != nullptr; each = each->older_)
    each->is_forgotten_ = true;
  newest = first_idle = nullptr;
  interleaved_count = 0;
  Losses().Clear();
}

std::vector<ThreadStatistics::Running> ThreadStatistics::ReadRunning() const {
  std::vector<Running> running;
  for (const Block* block = newest_block_.load(std::memory_order_acquire); block != nullptr;
       block = block->older) {
    for (const Open& open : block->opens) {
      const Place place = open.place.get();
      const NameNumber name = open.name.get();
      const Tally* const tally = FindTally(name, false);
      if (tally == nullptr || (place != Place::kNested && place != Place::kDetached)) continue;
      running.push_back({name, place == Place::kDetached, open.start_ticks.get(),
                         Between(open.covered_before.get(), covered_ticks_.get()),
                         Between(open.total_before.get(), tally->total.get())});
    }
  }
  return running;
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
  if (own != nullptr) own->thread_id_.set(syscall(SYS_gettid));
  OnThreadAttached();
  return own;
}

Tally* ThreadStatistics::TallyOf(NameNumber name, bool is_async) {
  if (name == kUnknownName) return Losses().Add(Loss::kFork), nullptr;
  std::atomic<Tally*>& place = tallies_[is_async ? 1 : 0][name];
  if (Tally* const known = place.load(std::memory_order_relaxed)) return known;
  auto* const tally = static_cast<Tally*>(MapZeroes(sizeof(Tally)));
  if (tally != nullptr) tally->min.set(UINT64_MAX);
  place.store(tally, std::memory_order_release);  // Pairs with the acquire in FindTally.
  return tally;
}

[[gnu::always_inline]] inline std::uint64_t ThreadStatistics::Push(const Event& event,
                                                                   NameNumber name, Tally& tally,
                                                                   std::uint64_t ticks) {
  Open& open = *innermost_->inner;
  innermost_ = &open;
  open.covered_before.set(covered_ticks_.get());
  open.total_before.set(tally.total.get());
  open.tally = &tally;
  open.name.set(name);
  open.is_operator = event.kind() == Event::Kind::kOperator;
  open.start_ticks.set(ticks);
  open.place.set(Place::kNested);
  return reinterpret_cast<std::uintptr_t>(&open);
}

void ThreadStatistics::Free(Open& open) {
  open.place.set(Place::kNowhere);
  open.outer = innermost_;
  open.inner = std::exchange(innermost_->inner, &open);
  if (open.inner != nullptr) open.inner->outer = &open;
}

[[gnu::always_inline]] inline void ThreadStatistics::Pop(Open& open, std::uint64_t elapsed,
                                                         std::uint64_t self) {
  Tally& tally = *open.tally;
  covered_ticks_.Add(self);
  tally.self.Add(self);
  // This overwrites what the events inside have added, since its time includes theirs.
  tally.total.set(open.total_before.get() + elapsed);
  tally.Count(elapsed);
  innermost_ = open.outer;
  open.place.set(Place::kNowhere);
}

void ThreadStatistics::CountAsync(NameNumber name, std::uint64_t ticks) {
  if (Tally* const tally = TallyOf(name, true)) {
    tally->total.Add(ticks);
    tally->Count(ticks);
  }
}

bool ThreadStatistics::FindFreeOpens() {
  {
    const RecorderLock lock(WaitUnlessForking());
    FreeReturned();
  }
  if (innermost_->inner != nullptr) return true;
  auto* const block = static_cast<Block*>(MapZeroes(sizeof(Block)));
  if (block == nullptr) return false;
  for (Open& open : block->opens) {
    open.owner = this;
    Free(open);
  }
  block->older = newest_block_.load(std::memory_order_relaxed);
  newest_block_.store(block, std::memory_order_release);
  return true;
}

void ThreadStatistics::Unlink(Open& open, Place place) {
  if (&open == innermost_) innermost_ = open.outer;
  open.outer->inner = open.inner;
  if (open.inner != nullptr) open.inner->outer = open.outer;
  open.outer->is_watched |= std::exchange(open.is_watched, false);
  open.place.set(place);
}

void ThreadStatistics::Return(Open& open) { open.next = std::exchange(returned_, &open); }

void ThreadStatistics::FreeReturned() {
  while (returned_ != nullptr) {
    Open& open = *std::exchange(returned_, returned_->next);
    if (open.place.get() == Place::kEndedElsewhere) {
      // The late time is inside the events around this one, and not inside those that began later.
      const std::uint64_t late = std::exchange(open.late_ticks, 0);
      covered_ticks_.Add(late);
      for (Open* later = innermost_; late != 0 && later != &open; later = later->outer)
        later->covered_before.Add(late);
      Unlink(open, Place::kNowhere);
    }
    Free(open);
  }
}

void ThreadStatistics::LeaveUndecided(Open& scope, std::uint64_t ticks) {
  const std::uint64_t start = scope.start_ticks.get();
  scope.first_inside = scope.inner;
  scope.last_inside = innermost_;
  scope.end_ticks = ticks;
  scope.self_ticks = ticks - EarliestEnd(scope);
  scope.total_ticks = Between(scope.tally->total.get() - scope.total_before.get(), ticks - start);
  // This scope can nest only if the undecided scopes inside it do, so their time is not its own.
  for (const Open* inside = undecided_; inside != nullptr && inside->end_ticks > start;
       inside = inside->next) {
    scope.self_ticks = Between(inside->self_ticks, scope.self_ticks);
    if (inside->tally == scope.tally)
      scope.total_ticks = Between(inside->total_ticks, scope.total_ticks);
  }
  innermost_->is_watched = true;
  Unlink(scope, Place::kNowhere);
  scope.next = std::exchange(undecided_, &scope);
  ++undecided_count_;
}

void ThreadStatistics::Decide(Open*& link, bool nests, ThreadStatistics* counter) {
  Open& scope = *std::exchange(link, link->next);
  --undecided_count_;
  Return(scope);
  if (counter == nullptr) return;
  const std::uint64_t elapsed = scope.end_ticks - scope.start_ticks.get();
  if (!nests) return counter->CountAsync(scope.name.get(), elapsed);
  if (Tally* const tally = counter->TallyOf(scope.name.get(), false)) {
    tally->self.Add(scope.self_ticks);
    tally->total.Add(scope.total_ticks);
    tally->Count(elapsed);
  }
}

void ThreadStatistics::DecideAsync(std::uint64_t from, std::uint64_t to,
                                   ThreadStatistics* counter) {
  for (Open** link = &undecided_; *link != nullptr && (*link)->end_ticks >= from;) {
    if ((*link)->first_inside->start_ticks.get() <= to &&
        (*link)->last_inside->start_ticks.get() >= from) {
      Decide(*link, /*nests=*/false, counter);
    } else {
      link = &(*link)->next;
    }
  }
}

void ThreadStatistics::DecideAll() {
  for (ThreadStatistics* each = newest.load(std::memory_order_acquire); each != nullptr;
       each = each->older_) {
    if (const RecorderLock lock; each->undecided_ == nullptr) continue;
    ThreadStatistics* const counter = Attach();
    const RecorderLock lock;
    each->DecideAsync(0, UINT64_MAX, counter);
  }
}

void ThreadStatistics::Release() noexcept {
  // What is still open can now end only on another thread.
  while (undecided_ != nullptr) Decide(undecided_, /*nests=*/true, this);
  FreeReturned();
  while (innermost_ != &root_) Unlink(*innermost_, Place::kDetached);
  thread_id_.set(0);
  next_idle_ = std::exchange(first_idle, this);
}

void ThreadStatistics::DetachInside(Open& op) {
  std::uint64_t operators = 0;
  while (innermost_ != &op) {
    operators += innermost_->is_operator ? 1 : 0;
    Unlink(*innermost_, Place::kDetached);
  }
  if (operators == 0) return;
  // Operators have overlapped, as they do on fibers. Their times cannot be told apart, so every
  // operator that is open on the thread becomes async.
  DecideAsync(0, UINT64_MAX, this);
  for (Open* open = innermost_; open != &root_; open = open->outer) {
    if (!open->is_operator) continue;
    ++operators;
    Unlink(*open, Place::kDetached);
  }
  interleaved_count += operators;
}

void ThreadStatistics::EndHere(Open& open, std::uint64_t ticks) {
  FreeReturned();
  const std::uint64_t start = open.start_ticks.get();
  if (open.place.get() == Place::kNested) {
    DecideAsync(start, open.is_operator ? UINT64_MAX : start, this);
    if (open.is_operator) DetachInside(open);
  }
  if (open.place.get() == Place::kNested) {
    ticks = std::max(ticks, EarliestEnd(open));
    if (&open == innermost_) {
      open.is_watched = false;
      return Pop(open, ticks - start, ticks - EarliestEnd(open));
    }
    if (undecided_count_ < kMaxUndecided) return LeaveUndecided(open, ticks);
    Unlink(open, Place::kDetached);
  }
  CountAsync(open.name.get(), Between(start, ticks));
  Free(open);
}

void ThreadStatistics::EndElsewhere(Open& open, std::uint64_t ticks, ThreadStatistics* counter) {
  if (counter != nullptr)
    counter->CountAsync(open.name.get(), Between(open.start_ticks.get(), ticks));
  open.place.set(open.place.get() == Place::kNested ? Place::kEndedElsewhere : Place::kNowhere);
  Return(open);
  const auto has_ended = [](const Open* each) { return each->place.get() != Place::kNested; };
  for (Open** link = &undecided_; *link != nullptr;) {
    Open*& first = (*link)->first_inside;
    Open*& last = (*link)->last_inside;
    while (first != last && has_ended(first)) first = first->inner;
    while (first != last && has_ended(last)) last = last->outer;
    if (has_ended(first)) {
      open.late_ticks += (*link)->self_ticks;
      Decide(*link, /*nests=*/true, counter);
    } else {
      link = &(*link)->next;
    }
  }
}

[[gnu::noinline]] std::uint64_t ThreadStatistics::StartAny(const Event& event) {
  ThreadStatistics* const own = Attach();
  if (own == nullptr) return 0;
  const NameNumber name = NumberOf(event);
  Tally* const tally = own->TallyOf(name, false);
  if (tally == nullptr || (own->innermost_->inner == nullptr && !own->FindFreeOpens())) return 0;
  return own->Push(event, name, *tally, ReadTicks(ChooseTickSource()));
}

[[gnu::noinline]] void ThreadStatistics::EndAny(std::uint64_t state, std::uint64_t ticks) noexcept {
  if (state == 0) return;
  Open& open = *reinterpret_cast<Open*>(state);  // NOLINT(performance-no-int-to-ptr)
  if (open.owner->is_forgotten_) return;
  ThreadStatistics* const own = Attach();
  // The lock gives up only if this very thread holds it for a fork, which serves just as well.
  const RecorderLock lock(WaitUnlessForking());
  open.owner == own ? own->EndHere(open, ticks) : open.owner->EndElsewhere(open, ticks, own);
}

// They read the clock first, so that the processor does the rest while the read is in flight.
template <TickSource kSource, bool kQuick>
struct ThreadStatistics::FastPath {
  [[gnu::always_inline]] static bool TryStart(const Event& event, std::uint64_t& state) {
    const std::uint64_t ticks = ReadTicks(kSource);
    ThreadStatistics* const own = OfThisThread<kQuick>();
    if (__builtin_expect(own == nullptr, 0)) return false;
    const NameNumber name = KnownNameOf(event).load(std::memory_order_relaxed);
    Tally* const tally = own->tallies_[0][name].load(std::memory_order_relaxed);
    if (__builtin_expect(tally == nullptr || own->innermost_->inner == nullptr, 0)) return false;
    state = own->Push(event, name, *tally, ticks);
    return true;
  }

  static std::uint64_t Start(const Event& event) { return StartAny(event); }

  [[gnu::always_inline]] static bool TryEnd(std::uint64_t state) {
    const std::uint64_t ticks = ReadTicks(kSource);
    ThreadStatistics* const own = OfThisThread<kQuick>();
    if (__builtin_expect(
            own == nullptr || reinterpret_cast<std::uintptr_t>(own->innermost_) != state, 0))
      return false;
    Open& open = *own->innermost_;
    const std::uint64_t elapsed = ticks - open.start_ticks.own();
    const std::uint64_t self = elapsed + open.covered_before.own() - own->covered_ticks_.own();
    if (__builtin_expect(static_cast<std::int64_t>(self) < 0 || open.is_watched, 0)) return false;
    own->Pop(open, elapsed, self);
    return true;
  }

  static void End(std::uint64_t state) { EndAny(state, ReadTicks(kSource)); }

  static Callbacks MakeCallbacks() {
    Callbacks callbacks;
    callbacks.start = [](const Event& event, void* /*context*/) {
      std::uint64_t state = 0;
      return TryStart(event, state) ? state : Start(event);
    };
    callbacks.end = [](const Event& /*event*/, void* /*context*/, std::uint64_t state) {
      if (!TryEnd(state)) End(state);
    };
    callbacks.inlined = Inlined<FastPath>();
    return callbacks;
  }
};

Callbacks ThreadStatistics::MakeCallbacks() {
  constexpr auto kCycles = TickSource::kCycleCounter;
  Callbacks callbacks = FastPath<TickSource::kSystemClock, false>::MakeCallbacks();
  if (ChooseTickSource() == kCycles) {
    callbacks = ThisThreadsLogs::Prepare() ? FastPath<kCycles, true>::MakeCallbacks()
                                           : FastPath<kCycles, false>::MakeCallbacks();
  }
  callbacks.missed = [](const Event& /*event*/, void* /*context*/) {
    Losses().Add(Loss::kSignalHandler);
  };
  callbacks.reads_inputs = callbacks.may_block = false;
  callbacks.is_immortal = true;  // An event that stayed open would enclose all later ones.
  return callbacks;
}

}  // namespace keyway::profiler::internal
