#include "keyway/dispatcher/callbacks.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <iterator>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/internal/observation.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/runtime/interest_hook.h"
#include "keyway/dispatcher/runtime/locks.h"
#include "keyway/dispatcher/runtime/observer.h"

namespace keyway {
namespace internal {
namespace {

constexpr std::uint64_t kDown = 0;
constexpr std::uint64_t kUp = 1;

using Pairs = std::vector<Callbacks>;

auto Identity(const Callbacks& c) {
  return std::make_tuple(c.start, c.end, c.context, c.operators, c.scopes, c.graphs,
                         c.sample_one_in, c.gate, c.reads_inputs, c.reads_stacks);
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

  Pairs pairs;
};

constexpr CallbackList kNoCallbacks = {{{}, &kUp}, {{}, &kUp}, nullptr, 0};

// The one word that says whether any of `pairs` may want an event of either kind.
Gate SharedGate(const Pairs& pairs, Event::Kind kind, Event::Kind other_kind) {
  Gate shared = &kDown;
  for (const Callbacks& pair : pairs) {
    if (!Wants(pair, kind) && !Wants(pair, other_kind)) continue;
    if (pair.gate == nullptr || (shared != &kDown && shared != pair.gate)) return &kUp;
    shared = pair.gate;
  }
  return shared;
}

// The first pair that sees every event of both kinds, and the gate of the rest.
SoleCallbacks FindSole(Pairs pairs, Event::Kind kind, Event::Kind other_kind) {
  const auto found = std::find_if(pairs.begin(), pairs.end(), [&](const Callbacks& pair) {
    return Wants(pair, kind) && Wants(pair, other_kind) && pair.gate == nullptr &&
           pair.sample_one_in <= 1;
  });
  if (found == pairs.end()) return {{}, &kUp};
  const Callbacks sole = *found;
  pairs.erase(found);
  return {sole, SharedGate(pairs, kind, other_kind)};
}

// Null if there are none. Needs Mutex::kCallbacks.
const CallbackList* ListOf(const Pairs& pairs) {
  if (pairs.empty()) return nullptr;
  static absl::NoDestructor<absl::node_hash_map<PairsKey, CallbackList>> lists;
  auto& [key, list] = *lists->try_emplace({pairs}).first;
  if (list.size == 0) {
    list = {FindSole(pairs, Event::Kind::kOperator, Event::Kind::kOperator),
            FindSole(pairs, Event::Kind::kScope, Event::Kind::kGraph), key.pairs.data(),
            key.pairs.size()};
  }
  return &list;
}

Pairs PairsOf(const CallbackList* list) {
  return list == nullptr ? Pairs() : Pairs(list->callbacks, list->callbacks + list->size);
}

const CallbackList* With(const CallbackList* list, const Callbacks& added) {
  Pairs pairs = PairsOf(list);
  if (pairs.size() == kMaxCallbacks) {
    throw Error(absl::StrCat("keyway: ", kMaxCallbacks, " pairs of callbacks are registered, ",
                             "which is the limit. Remove one first."));
  }
  pairs.push_back(added);
  return ListOf(pairs);
}

const CallbackList* Without(const CallbackList* list, const Callbacks& removed) {
  Pairs pairs = PairsOf(list);
  const auto found = std::find_if(pairs.rbegin(), pairs.rend(), [&](const Callbacks& pair) {
    return Identity(pair) == Identity(removed);
  });
  if (found != pairs.rend()) pairs.erase(std::next(found).base());
  return ListOf(pairs);
}

void PublishForProcess(const CallbackList* list) {
  using Kind = Event::Kind;
  const Pairs pairs = PairsOf(list);
  process_callbacks.store(list != nullptr ? list : &kNoCallbacks, std::memory_order_release);
  __atomic_store_n(&process_context.operator_gate,
                   SharedGate(pairs, Kind::kOperator, Kind::kOperator), __ATOMIC_RELEASE);
  __atomic_store_n(&process_context.scope_gate, SharedGate(pairs, Kind::kScope, Kind::kGraph),
                   __ATOMIC_RELEASE);
}

// With both functions present, an event has two tests fewer to make.
Callbacks Completed(Callbacks callbacks) {
  if (callbacks.start == nullptr) {
    callbacks.start = [](const Event&, void*) { return std::uint64_t{0}; };
  }
  if (callbacks.end == nullptr) callbacks.end = [](const Event&, void*, std::uint64_t) {};
  return callbacks;
}

}  // namespace

ProcessContext process_context = {0, &kDown, &kDown, 0};
std::atomic<const CallbackList*> process_callbacks{&kNoCallbacks};

}  // namespace internal

CallbackRegistration AddCallbacks(const Callbacks& callbacks) {
  const Callbacks pair = internal::Completed(callbacks);
  {
    const auto lock = internal::Lock(internal::Mutex::kCallbacks);
    internal::PublishForProcess(internal::With(internal::process_callbacks, pair));
  }
  internal::NotifyInterestWatches();
  return {pair, CallbackRegistration::Reach::kProcess};
}

CallbackRegistration AddThreadCallbacks(const Callbacks& callbacks) {
  const Callbacks pair = internal::Completed(callbacks);
  {
    const auto lock = internal::Lock(internal::Mutex::kCallbacks);
    internal::thread_context.callbacks = internal::With(internal::thread_context.callbacks, pair);
  }
  internal::CountThreadCallbacks(pair, 1);
  return {pair, CallbackRegistration::Reach::kThread};
}

CallbackRegistration::~CallbackRegistration() {
  if (reach_ == Reach::kNone) return;
  auto lock = internal::Lock(internal::Mutex::kCallbacks);
  if (reach_ == Reach::kProcess) {
    internal::PublishForProcess(internal::Without(internal::process_callbacks, callbacks_));
    lock.unlock();
    internal::NotifyInterestWatches();
  } else {
    internal::thread_context.callbacks =
        internal::Without(internal::thread_context.callbacks, callbacks_);
    lock.unlock();
    internal::CountThreadCallbacks(callbacks_, -1);
  }
}

}  // namespace keyway
