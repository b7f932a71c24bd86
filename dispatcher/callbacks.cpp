#include "keyway/dispatcher/callbacks.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <new>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/internal/observation.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/runtime/interest_hook.h"
#include "keyway/dispatcher/runtime/locks.h"
#include "keyway/dispatcher/runtime/observer.h"
#include "keyway/dispatcher/runtime/process_state.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/mutex.h"

namespace keyway {
namespace internal {
namespace {

// The inline capacity is the limit on pairs, so a Pairs never allocates. Removing a pair happens in
// a destructor, which must not fail.
using Pairs = absl::InlinedVector<Callbacks, kMaxCallbacks>;

auto Identity(const Callbacks& c) {
  return std::make_tuple(c.start, c.end, c.context, c.operators, c.scopes, c.graphs,
                         c.sample_one_in, c.gate, c.reads_inputs, c.reads_stacks, c.may_block,
                         c.missed, c.hand_over, c.take_over);
}

struct PairsKey {
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const PairsKey& key) {
    for (const Callbacks& pair : key.pairs) hash = Hash::combine(std::move(hash), Identity(pair));
    return hash;
  }
  friend bool operator==(const PairsKey& a, const PairsKey& b) {
    return std::equal(a.pairs.begin(), a.pairs.end(), b.pairs.begin(), b.pairs.end(),
                      [](const auto& x, const auto& y) { return Identity(x) == Identity(y); });
  }

  absl::Span<const Callbacks> pairs;
};

// The gate that calls should test for events of either kind. It is kGateDown if no pair wants them,
// the pairs' own gate if they all share one, and otherwise kGateUp.
Gate SharedGate(const Pairs& pairs, Event::Kind kind, Event::Kind other_kind) {
  Gate shared = &kGateDown;
  for (const Callbacks& pair : pairs) {
    if (!Wants(pair, kind) && !Wants(pair, other_kind)) continue;
    if (pair.gate == nullptr || (shared != &kGateDown && shared != pair.gate)) return &kGateUp;
    shared = pair.gate;
  }
  return shared;
}

// Finds the first pair that sees every event of both kinds, and works out the shared gate of the
// other pairs.
SoleCallbacks FindSole(Pairs pairs, Event::Kind kind, Event::Kind other_kind) {
  const auto found = std::find_if(pairs.begin(), pairs.end(), [&](const Callbacks& pair) {
    return Wants(pair, kind) && Wants(pair, other_kind) && pair.gate == nullptr &&
           pair.sample_one_in <= 1;
  });
  if (found == pairs.end()) return {{}, &kGateUp};
  const Callbacks sole = *found;
  pairs.erase(found);
  return {sole, SharedGate(pairs, kind, other_kind)};
}

// `kept` is a copy of `pairs` that is never freed.
CallbackList MakeList(const Pairs& pairs, const Callbacks* kept) {
  return {FindSole(pairs, Event::Kind::kOperator, Event::Kind::kOperator),
          FindSole(pairs, Event::Kind::kScope, Event::Kind::kGraph), kept, pairs.size()};
}

// The permanent list that holds exactly these pairs, or null if `pairs` is empty.
const CallbackList* ListOf(const Pairs& pairs) ABSL_EXCLUSIVE_LOCKS_REQUIRED(CallbacksMutex()) {
  if (pairs.empty()) return nullptr;
  static absl::NoDestructor<support::HashMap<PairsKey, CallbackList>> lists;
  if (const auto found = lists->find({pairs}); found != lists->end()) return &found->second;
  auto kept = std::make_unique<Callbacks[]>(pairs.size());
  std::copy(pairs.begin(), pairs.end(), kept.get());
  const CallbackList* const list =
      &lists->emplace(PairsKey{{kept.get(), pairs.size()}}, MakeList(pairs, kept.get()))
           .first->second;
  [[maybe_unused]] const Callbacks* const owned_by_the_list = kept.release();
  return list;
}

// ListOf for a destructor, which must not fail. If memory has run out, the list comes from a static
// reserve.
const CallbackList* ListOfWithoutFail(const Pairs& pairs) noexcept
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(CallbacksMutex()) {
  struct Reserved {
    CallbackList list;
    std::array<Callbacks, kMaxCallbacks> pairs;
  };
  static std::array<std::optional<Reserved>, 64> reserve;
  static std::size_t used = 0;
  try {
    return ListOf(pairs);
  } catch (const std::bad_alloc&) {
    Reserved& reserved = reserve.at(used++).emplace();
    std::copy(pairs.begin(), pairs.end(), reserved.pairs.begin());
    return &(reserved.list = MakeList(pairs, reserved.pairs.data()));
  }
}

Pairs PairsOf(const CallbackList* list) {
  return list == nullptr ? Pairs() : Pairs(list->callbacks, list->callbacks + list->size);
}

const CallbackList* With(const CallbackList* list, const Callbacks& added)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(CallbacksMutex()) {
  Pairs pairs = PairsOf(list);
  if (pairs.size() == kMaxCallbacks) {
    throw Error(absl::StrCat("keyway: ", kMaxCallbacks, " pairs of callbacks are registered, ",
                             "which is the limit. Remove one first."));
  }
  pairs.push_back(added);
  return ListOf(pairs);
}

const CallbackList* Without(const CallbackList* list, const Callbacks& removed)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(CallbacksMutex()) {
  Pairs pairs = PairsOf(list);
  const auto found = std::find_if(pairs.rbegin(), pairs.rend(), [&](const Callbacks& pair) {
    return Identity(pair) == Identity(removed);
  });
  if (found != pairs.rend()) pairs.erase(std::next(found).base());
  return ListOfWithoutFail(pairs);
}

void PublishForProcess(const CallbackList* list) ABSL_EXCLUSIVE_LOCKS_REQUIRED(CallbacksMutex()) {
  using Kind = Event::Kind;
  const Pairs pairs = PairsOf(list);
  process_callbacks.store(list != nullptr ? list : &kNoCallbacks, std::memory_order_release);
  __atomic_store_n(&process_context.operator_gate,
                   SharedGate(pairs, Kind::kOperator, Kind::kOperator), __ATOMIC_RELEASE);
  __atomic_store_n(&process_context.scope_gate, SharedGate(pairs, Kind::kScope, Kind::kGraph),
                   __ATOMIC_RELEASE);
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

}  // namespace

}  // namespace internal

CallbackRegistration AddCallbacks(const Callbacks& callbacks) {
  const Callbacks pair = internal::Completed(callbacks);
  {
    const support::MutexLock lock(internal::CallbacksMutex());
    internal::PublishForProcess(internal::With(internal::process_callbacks, pair));
  }
  internal::NotifyInterestWatches();
  return {pair, CallbackRegistration::Reach::kProcess};
}

CallbackRegistration AddThreadCallbacks(const Callbacks& callbacks) {
  const Callbacks pair = internal::Completed(callbacks);
  {
    const support::MutexLock lock(internal::CallbacksMutex());
    internal::thread_context.callbacks = internal::With(internal::thread_context.callbacks, pair);
  }
  internal::CountThreadCallbacks(pair, 1);
  return {pair, CallbackRegistration::Reach::kThread};
}

CallbackRegistration::~CallbackRegistration() {
  if (reach_ == Reach::kNone) return;
  if (reach_ == Reach::kProcess) {
    {
      const support::MutexLock lock(internal::CallbacksMutex());
      internal::PublishForProcess(internal::Without(internal::process_callbacks, callbacks_));
    }
    internal::NotifyInterestWatches();
  } else {
    {
      const support::MutexLock lock(internal::CallbacksMutex());
      internal::thread_context.callbacks =
          internal::Without(internal::thread_context.callbacks, callbacks_);
    }
    internal::CountThreadCallbacks(callbacks_, -1);
  }
}

}  // namespace keyway
