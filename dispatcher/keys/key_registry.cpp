#include "keyway/dispatcher/keys/key_registry.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "keyway/dispatcher/base/locks.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_bits.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/keys/strings.h"
#include "keyway/dispatcher/source_location.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/support/concat.h"
#include "keyway/support/mutex.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

constexpr std::uint64_t Bit(int index) { return std::uint64_t{1} << index; }

constexpr KeyOrder OrderOfBits() {
  KeyOrder order{};
  for (int i = 0; i < kKeyCount; ++i) order.below[i] = ~(Bit(i) | (Bit(i) - 1));
  return order;
}

constexpr KeyNameIds FirstNameIds() {
  KeyNameIds ids{};
  for (int i = 0; i <= kNoKeyIndex; ++i) ids.by_index[i] = static_cast<std::uint8_t>(i);
  return ids;
}

// What a key is called until it has a name: "Backend(3)", "Layer(12)".
struct StandInNames {
  constexpr StandInNames() {
    for (int i = 0; i < kKeyCount; ++i) {
      const bool backend = (Bit(i) & kBackendBits) != 0;
      const int priority = (backend ? kLowestBackendIndex : kLowestLayerIndex) - i;
      char* out = &names[i][0];
      for (const char* c = backend ? "Backend(" : "Layer("; *c != '\0'; ++c) *out++ = *c;
      if (priority >= 10) *out++ = static_cast<char>('0' + (priority / 10));
      *out++ = static_cast<char>('0' + (priority % 10));
      *out = ')';
    }
  }
  char names[kKeyCount][12] = {};
};
constexpr StandInNames kStandIns;

// Each key's current name, by key index. Stored with release under KeysMutex(), so that KeyName can
// load it with acquire and needs no lock.
std::array<std::atomic<const char*>, kKeyCount> names_by_index;

struct KeyState {
  int claims = 0;
  SourceLocation claimed_at{};
  // The value of `releases` when this key was last released. The key that has been free longest is
  // reused first.
  std::uint64_t released_at = 0;
  int inclusions = 0;
  SourceLocation included_at{};
};
std::array<KeyState, kKeyCount> states ABSL_GUARDED_BY(KeysMutex());
std::uint64_t releases ABSL_GUARDED_BY(KeysMutex()) = 0;

// The names that keys have had, indexed by Event::key_name_id(). The id of a key's first name is
// the key's index, and later names get ids above kNoKeyIndex. Stored with release, and loaded with
// acquire in KeyNameById.
constexpr int kOverflowNameId = UINT8_MAX;
std::array<std::atomic<const char*>, kOverflowNameId> names_by_id;

std::uint8_t IdOfName(int index, const char* interned) ABSL_EXCLUSIVE_LOCKS_REQUIRED(KeysMutex()) {
  for (int id = index; id < kOverflowNameId; id = std::max(id, kNoKeyIndex) + 1) {
    if (names_by_id[id] == nullptr) names_by_id[id].store(interned, std::memory_order_release);
    if (names_by_id[id] == interned) return static_cast<std::uint8_t>(id);
  }
  return kOverflowNameId;
}

std::atomic<std::uint64_t> out_of_order{kRunTimeLayerBits};

std::optional<Key> Named(std::string_view name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(KeysMutex()) {
  for (int i = 0; i < kKeyCount; ++i) {
    if (states[i].claims > 0 && name == KeyName(i)) return KeyAt(i);
  }
  return std::nullopt;
}

void Claim(int index, std::string_view name, SourceLocation where)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(KeysMutex()) {
  KeyState& state = states[index];
  if (state.claims == 0) {
    if (const std::optional<Key> other = Named(name)) {
      throw Error(support::Concat("keyway: two keys are named '", Show(*other), "', at ",
                                  Show(states[other->index()].claimed_at), " and at ", Show(where),
                                  ". Rename one, or get the first from keyway::FindKey."));
    }
    const char* const interned = Intern(name);
    names_by_index[index].store(interned, std::memory_order_release);
    __atomic_store_n(&key_name_ids.by_index[index], IdOfName(index, interned), __ATOMIC_RELAXED);
    // No two key sets of a real program differ by a small multiple of this.
    __atomic_fetch_add(&key_name_ids.salt, 0x9E3779B97F4A7C15U, __ATOMIC_RELAXED);
    state.claimed_at = Intern(where);
  }
  ++state.claims;
}

Key ClaimOneOf(KeySet candidates, std::string_view kind, std::string_view name,
               SourceLocation where) ABSL_EXCLUSIVE_LOCKS_REQUIRED(KeysMutex()) {
  std::optional<Key> best;
  for (const Key key : candidates) {
    const KeyState& state = states[key.index()];
    if (state.claims == 0 && (!best || state.released_at <= states[best->index()].released_at)) {
      best = key;
    }
  }
  if (!best) {
    throw Error(support::Concat("keyway: no run-time ", kind, " is left for '",
                                support::Printable(name), "': all four are taken, by ",
                                Show(candidates), ". Destroy a Library that holds one, or declare ",
                                "this key with a fixed priority."));
  }
  Claim(best->index(), name, where);
  return *best;
}

// Ranks `key` immediately above or below `neighbour`. The other keys keep their relative order, so
// a concurrent call that does not hold `key` is correct whether it reads old words or new ones.
void Rank(Key key, Key neighbour, bool above) ABSL_EXCLUSIVE_LOCKS_REQUIRED(KeysMutex()) {
  std::array<Key, kKeyCount> order;
  Key* next_place = order.data();
  for (const Key other : KeySet::All() - key) {
    if (other == neighbour && above) *next_place++ = key;
    *next_place++ = other;
    if (other == neighbour && !above) *next_place++ = key;
  }
  KeySet below = KeySet::All();
  for (const Key next : order) {
    below -= next;
    __atomic_store_n(&key_order.below[next.index()], below.bits(), __ATOMIC_RELAXED);
  }
}

}  // namespace

KeyOrder key_order = OrderOfBits();
KeyNameIds key_name_ids = FirstNameIds();

const char* KeyName(int index) noexcept {
  if (index == kNoKeyIndex) return "Undefined";
  const char* const name = names_by_index[index].load(std::memory_order_acquire);
  return name != nullptr ? name : &kStandIns.names[index][0];
}

void KeyPriorityIsOutOfRange(bool backend, int priority, const char* name) {
  const int limit = backend ? Key::kMaxBackends : Key::kMaxLayers;
  throw Error(support::Concat(
      "keyway: ", backend ? "backend '" : "layer '", support::Printable(StringRef(name).data()),
      "' has priority ", priority, ", but there are only ", limit, ": use 0 to ", limit - 1, "."));
}

void ClaimKey(Key key, SourceLocation where) {
  const support::MutexLock lock(KeysMutex());
  KeyState& state = states[key.index()];
  const std::string_view name = key.name();
  if (state.claims > 0 && name != KeyName(key.index())) {
    throw Error(support::Concat("keyway: two names for ", &kStandIns.names[key.index()][0], ": '",
                                Show(KeyAt(key.index())), "' at ", Show(state.claimed_at), " and '",
                                Show(key), "' at ", Show(where),
                                ". Give one of them another priority."));
  }
  Claim(key.index(), name, where);
}

void ReleaseKey(Key key) {
  const support::MutexLock lock(KeysMutex());
  --states[key.index()].claims;
  states[key.index()].released_at = ++releases;
}

KeySet ClaimedKeys() {
  const support::MutexLock lock(KeysMutex());
  KeySet claimed;
  for (const Key key : KeySet::All()) {
    if (states[key.index()].claims > 0) claimed |= key;
  }
  return claimed;
}

std::optional<Key> FindClaimedKey(std::string_view name) {
  const support::MutexLock lock(KeysMutex());
  return Named(name);
}

KeySet KeysOutOfOrder() noexcept { return KeySet::FromBits(out_of_order); }

Key ClaimNewBackend(std::optional<Key> below, std::string_view name, SourceLocation where) {
  const KeySet run_time = KeySet::FromBits(kRunTimeBackendBits);
  if (below && (!below->is_backend() || run_time.Has(*below))) {
    throw Error(support::Concat("keyway: backend '", support::Printable(name),
                                "' cannot be placed below ", Show(*below),
                                ". Pass a backend that was declared with Key::Backend."));
  }
  const support::MutexLock lock(KeysMutex());
  const Key key = ClaimOneOf(run_time, "backend", name, where);
  const std::uint64_t bit = KeySet(key).bits();
  if (below) {
    Rank(key, *below, /*above=*/false);
    out_of_order |= bit;
  } else if (KeysOutOfOrder().Has(key)) {
    // Its last owner placed this key lower. Give it back the rank of its bit, which is right above
    // the next bit whose key was not placed.
    Rank(key, KeyAt(LowestBit(~(out_of_order | (bit - 1)))), /*above=*/true);
    out_of_order &= ~bit;
  }
  return key;
}

Key ClaimNewLayer(Key neighbour, bool above, std::string_view name, SourceLocation where) {
  if (neighbour == Key() || neighbour.is_backend()) {
    throw Error(support::Concat(
        "keyway: layer '", support::Printable(name), "' cannot be placed by ", Show(neighbour),
        ", which is not a layer. For the lowest layer, ", "place it below Key::Layer(0, ...)."));
  }
  const support::MutexLock lock(KeysMutex());
  const Key key = ClaimOneOf(KeySet::FromBits(kRunTimeLayerBits) - neighbour, "layer", name, where);
  Rank(key, neighbour, above);
  return key;
}

void IncludeEverywhere(Key key, SourceLocation where) {
  const support::MutexLock lock(KeysMutex());
  KeyState& state = states[key.index()];
  if (state.inclusions++ == 0) state.included_at = Intern(where);
  __atomic_fetch_or(&process_context.included, KeySet(key).bits(), __ATOMIC_RELAXED);
}

void StopIncludingEverywhere(Key key) {
  const support::MutexLock lock(KeysMutex());
  if (--states[key.index()].inclusions > 0) return;
  __atomic_fetch_and(&process_context.included, ~KeySet(key).bits(), __ATOMIC_RELAXED);
}

std::optional<SourceLocation> WhereIncludedEverywhere(Key key) {
  const support::MutexLock lock(KeysMutex());
  const KeyState& state = states[key.index()];
  return state.inclusions > 0 ? std::optional(state.included_at) : std::nullopt;
}

const char* KeyNameById(std::uint8_t id) noexcept {
  if (id == kOverflowNameId) return "(renamed key)";
  const char* const name = names_by_id[id].load(std::memory_order_acquire);
  return name != nullptr ? name : KeyName(std::min<int>(id, kNoKeyIndex));
}

}  // namespace keyway::internal
