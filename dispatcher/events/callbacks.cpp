#include "keyway/dispatcher/callbacks.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <tuple>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "keyway/dispatcher/base/locks.h"
#include "keyway/dispatcher/base/pins.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/events/interest_hook.h"
#include "keyway/dispatcher/events/observation.h"
#include "keyway/dispatcher/events/subscriptions.h"
#include "keyway/dispatcher/keys/key_registry.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/thread_state.h"
#include "keyway/support/concat.h"
#include "keyway/support/mutex.h"

namespace keyway {
namespace internal {
namespace {

// The process's list is kept twice, and the lowest bit of the version says which copy is in force.
// A change fills the other copy first, so a reader never waits, even in a signal handler that has
// interrupted the change.
struct PublishedList {
  std::atomic<std::size_t> size;
  std::array<std::atomic<const Subscription*>, kMaxCallbacks> pairs;
};
std::array<PublishedList, 2> published;
std::atomic<std::uint64_t> latest_version{0};

// Subscriptions that have been removed. An immortal one stays live, for the ends that are still
// due, and so serves again only for equal callbacks.
Subscription* unused ABSL_GUARDED_BY(CallbacksMutex()) = nullptr;

auto Identity(const Callbacks& c) {
  return std::tie(c.start, c.end, c.context, c.operators, c.scopes, c.graphs, c.sample_one_in,
                  c.gate, c.reads_inputs, c.reads_stacks, c.may_block, c.missed, c.hand_over,
                  c.take_over, c.rerouted, c.is_immortal, c.inlined);
}

// Fills in a missing start or end with a function that does nothing, so that events need not test
// for null.
Callbacks Completed(Callbacks callbacks) {
  if (callbacks.start == nullptr) {
    callbacks.start = [](const Event&, void*) { return std::uint64_t{0}; };
  }
  if (callbacks.end == nullptr) callbacks.end = [](const Event&, void*, std::uint64_t) {};
  return callbacks;
}

void ChooseCallRunner() ABSL_EXCLUSIVE_LOCKS_REQUIRED(CallbacksMutex()) {
  const Subscription& sole = *sole_pairs[kOperators];
  const bool is_inlined =
      sole.callbacks.inlined != nullptr && sole.others[kOperators] == &kGateDown;
  __atomic_store_n(&call_runner, is_inlined ? sole.callbacks.inlined : &RunObserved,
                   __ATOMIC_RELEASE);
}

// Appends a Subscription that is live from `list.version` on.
Subscription& Subscribe(const Callbacks& callbacks, PairList& list)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(CallbacksMutex()) {
  if (callbacks.inlined != nullptr && !callbacks.is_immortal)
    throw Error("keyway: only immortal callbacks can be inlined. Set is_immortal.");
  if (list.size == kMaxCallbacks) {
    throw Error(support::Concat("keyway: ", kMaxCallbacks, " pairs of callbacks are registered, ",
                                "which is the limit. Remove one first."));
  }
  FindThreadContextOffset();
  ChooseCallRunner();
  const auto can_serve = [&](const Subscription& old) {
    return callbacks.is_immortal ? Identity(old.callbacks) == Identity(callbacks) : !old.is_live();
  };
  Subscription** link = &unused;
  while (*link != nullptr && !can_serve(**link)) link = &(*link)->next_unused;
  Subscription& pair =
      *link != nullptr ? *std::exchange(*link, (*link)->next_unused) : *new Subscription(callbacks);
  if (!pair.is_live()) {
    pair.callbacks = callbacks;
    pair.Revive(list.version);
  }
  list.pairs[list.size++] = &pair;
  return pair;
}

// The gate that calls should test for a channel's events, as if `except` were not there. It is
// kGateDown if no pair wants them, the pairs' own gate if they all share one, and otherwise
// kGateUp.
Gate SharedGate(const PairList& list, Channel channel, const Subscription* except) {
  Gate shared = &kGateDown;
  for (const Subscription* each : list.all()) {
    const Callbacks& pair = each->callbacks;
    if (each == except || !(channel == kOperators ? pair.operators : pair.scopes || pair.graphs))
      continue;
    if (pair.gate == nullptr || (shared != &kGateDown && shared != pair.gate)) return &kGateUp;
    shared = pair.gate;
  }
  return shared;
}

// Makes the first pair that sees all of a channel's events its sole pair.
void ChooseSolePair(const PairList& list, Channel channel) {
  const auto* const found = std::find_if(list.all().begin(), list.all().end(), [&](auto* each) {
    const Callbacks& pair = each->callbacks;
    return (channel == kOperators ? pair.operators : pair.scopes && pair.graphs) &&
           pair.gate == nullptr && pair.sample_one_in <= 1;
  });
  const Subscription* const sole = found != list.all().end() ? *found : &kNobody;
  const auto set_others = [channel](const Subscription* pair, Gate gate) {
    if (pair != &kNobody) const_cast<Subscription*>(pair)->others[channel] = gate;
  };
  set_others(sole_pairs[channel].exchange(sole), &kGateUp);
  set_others(sole, SharedGate(list, channel, sole));
}

// `list.version` must be the next one.
void PublishForProcess(const PairList& list) ABSL_EXCLUSIVE_LOCKS_REQUIRED(CallbacksMutex()) {
  PublishedList& copy = published[list.version % 2];
  copy.size = list.size;
  std::copy(list.all().begin(), list.all().end(), copy.pairs.begin());
  latest_version = list.version;
  ChooseSolePair(list, kOperators);
  ChooseSolePair(list, kScopes);
  ChooseCallRunner();
  const auto follows = [](const Subscription* each) {
    return each->callbacks.hand_over != nullptr;
  };
  __atomic_store_n(&HandOver::is_wanted, std::any_of(list.all().begin(), list.all().end(), follows),
                   __ATOMIC_RELAXED);
  __atomic_store_n(&process_context.operator_gate, SharedGate(list, kOperators, nullptr),
                   __ATOMIC_RELEASE);
  __atomic_store_n(&process_context.scope_gate, SharedGate(list, kScopes, nullptr),
                   __ATOMIC_RELEASE);
}

// The pairs of this thread's list that have not been removed. Removal leaves a list as it is, so
// that it never has to allocate.
PairList LivePairsOfThisThread() {
  PairList live{};
  if (const ThreadCallbacks* const list = thread_context.callbacks) {
    for (const Subscription* pair : list->all()) {
      if (pair->HasLivedSince(list->version)) live.pairs[live.size++] = pair;
    }
  }
  return live;
}

}  // namespace

PairList ProcessPairs() noexcept {
  PairList list;
  do {
    list.version = latest_version;
    const PublishedList& copy = published[list.version % 2];
    list.size = copy.size;
    for (std::size_t i = 0; i < list.size; ++i) list.pairs[i] = copy.pairs[i];
  } while (list.version != latest_version);
  return list;
}

}  // namespace internal

CallbackRegistration AddCallbacks(const Callbacks& callbacks) {
  if ((callbacks.hand_over == nullptr) != (callbacks.take_over == nullptr))
    throw Error("keyway: hand_over and take_over work only together. Give both, or neither.");
  CallbackRegistration registration;
  {
    const support::MutexLock lock(internal::CallbacksMutex());
    internal::PairList list = internal::ProcessPairs();
    ++list.version;
    registration.pair_ = &internal::Subscribe(internal::Completed(callbacks), list);
    internal::PublishForProcess(list);
  }
  internal::NotifyInterestWatches();
  return registration;
}

CallbackRegistration AddThreadCallbacks(const Callbacks& callbacks) {
  if (callbacks.hand_over != nullptr || callbacks.take_over != nullptr || callbacks.is_immortal) {
    throw Error(
        "keyway: hand_over, take_over and is_immortal are for AddCallbacks. A thread's own "
        "callbacks follow its work without them.");
  }
  CallbackRegistration registration;
  {
    const support::MutexLock lock(internal::CallbacksMutex());
    std::unique_ptr<internal::ThreadCallbacks> list(
        new internal::ThreadCallbacks{internal::LivePairsOfThisThread(), 1});
    // A step of two leaves the same copy of the process's list in force.
    list->version = internal::latest_version += 2;
    registration.pair_ = &internal::Subscribe(internal::Completed(callbacks), *list);
    registration.is_for_thread_ = true;
    internal::SharedCallbacks(list.release()).SwapWithThisThread();
  }
  internal::CountThreadCallbacks(callbacks, 1);
  return registration;
}

CallbackRegistration::~CallbackRegistration() {
  if (pair_ == nullptr) return;
  const Callbacks callbacks = pair_->callbacks;
  if (!is_for_thread_) {
    const support::MutexLock lock(internal::CallbacksMutex());
    internal::PairList list = internal::ProcessPairs();
    ++list.version;
    list.size =
        std::remove(list.pairs.data(), list.pairs.data() + list.size, pair_) - list.pairs.data();
    internal::PublishForProcess(list);
  }
  if (!callbacks.is_immortal) {
    const internal::ThreadContext& thread = internal::thread_context;
    pair_->Retire();
    internal::FlushPins(thread.pins);
    pair_->AwaitBriefPins(thread.pins, thread.in_callback != 0);
  }
  {
    const support::MutexLock lock(internal::CallbacksMutex());
    pair_->next_unused = std::exchange(internal::unused, pair_);
  }
  if (!is_for_thread_) {
    internal::NotifyInterestWatches();
    return;
  }
  // Without a list, the thread's calls are back on the fast path.
  if (internal::LivePairsOfThisThread().size == 0) internal::SharedCallbacks().SwapWithThisThread();
  internal::CountThreadCallbacks(callbacks, -1);
}

const char* FindKeyNameById(std::uint8_t id) noexcept { return internal::KeyNameById(id); }

}  // namespace keyway
