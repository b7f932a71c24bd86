// Keys, which choose the kernel that a call runs, and sets of them.

#ifndef KEYWAY_DISPATCHER_KEY_SET_H_
#define KEYWAY_DISPATCHER_KEY_SET_H_

#include <cstdint>
#include <initializer_list>

#include "keyway/dispatcher/keys/key_bits.h"

namespace keyway {

class Key;

namespace internal {
constexpr Key KeyOfBit(std::uint64_t bit);
}  // namespace internal

// A backend, which computes, or a layer, which does something around a call and passes it on.
// Every layer outranks every backend. A small value, safe to copy between threads.
//
//   inline constexpr auto kCpu = keyway::Key::Backend(0, "CPU");
//   inline constexpr auto kAutograd = keyway::Key::Layer(0, "Autograd");
//
// A plugin that cannot know which priorities are free asks its Library for a key instead.
class Key {
 public:
  static constexpr int kMaxBackends = 24;
  static constexpr int kMaxLayers = 32;

  // `priority` ranks the key within its kind, from 0 up to the limit above, exclusive; anything
  // else is a compile error for a constant and throws otherwise. `name` must outlive the Key.
  static constexpr Key Backend(int priority, const char* name) {
    if (priority < 0 || priority >= kMaxBackends) {
      internal::KeyPriorityIsOutOfRange(true, priority, name);
    }
    return {std::uint64_t{1} << (internal::kLowestBackendIndex - priority), name};
  }
  static constexpr Key Layer(int priority, const char* name) {
    if (priority < 0 || priority >= kMaxLayers) {
      internal::KeyPriorityIsOutOfRange(false, priority, name);
    }
    return {std::uint64_t{1} << (internal::kLowestLayerIndex - priority), name};
  }

  // No key: what an empty set's Highest() is. Its name is "Undefined", and no set holds it.
  constexpr Key() = default;

  // The name it was made with or, for a key taken from a set, the one it was registered under.
  constexpr const char* name() const {
    return name_ != nullptr ? name_ : internal::KeyName(index());
  }

  constexpr bool is_backend() const { return (bit_ & internal::kBackendBits) != 0; }

  // A number to index arrays by: 0 to 63, or 64 for no key. It says nothing about rank.
  constexpr int index() const { return internal::LowestBit(bit_); }

  friend constexpr bool operator==(Key a, Key b) { return a.bit_ == b.bit_; }
  friend constexpr bool operator!=(Key a, Key b) { return a.bit_ != b.bit_; }

 private:
  friend class KeySet;
  friend constexpr Key internal::KeyOfBit(std::uint64_t bit);
  constexpr Key(std::uint64_t bit, const char* name) : bit_(bit), name_(name) {}

  std::uint64_t bit_ = 0;
  const char* name_ = nullptr;
};

constexpr Key internal::KeyOfBit(std::uint64_t bit) { return {bit, nullptr}; }

// A set of keys in one word. Each operation is an instruction or two, and safe on any thread.
class KeySet {
 public:
  class Iterator;

  constexpr KeySet() = default;
  constexpr explicit KeySet(Key key) : bits_(key.bit_) {}
  constexpr KeySet(std::initializer_list<Key> keys) {
    for (const Key key : keys) bits_ |= key.bit_;
  }

  static constexpr KeySet All() { return FromBits(~std::uint64_t{0}); }
  static constexpr KeySet Backends() { return FromBits(internal::kBackendBits); }

  // The word itself, to keep in an atomic or pass through C. It has no meaning in another process.
  static constexpr KeySet FromBits(std::uint64_t bits) {
    KeySet keys;
    keys.bits_ = bits;
    return keys;
  }
  constexpr std::uint64_t bits() const { return bits_; }

  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool Has(Key key) const { return (bits_ & key.bit_) != 0; }

  // The key that outranks the others, or Key() if the set is empty.
  constexpr Key Highest() const {
    if (__builtin_expect((bits_ & internal::kRunTimeBits) != 0, 0)) {
      return {std::uint64_t{1} << internal::HighestByRank(bits_), nullptr};
    }
    return {bits_ & (0 - bits_), nullptr};
  }

  // The keys of this set that rank below `key`: what a layer's kernel redispatches with. Apply it
  // to the call's own keys: All().Below(key) is no constant, since a plugin may add a key there.
  constexpr KeySet Below(Key key) const {
    const std::uint64_t movable =
        key.is_backend() ? internal::kRunTimeBits : internal::kRunTimeLayerBits;
    if (__builtin_is_constant_evaluated() && (bits_ & movable) == 0) {
      return FromBits(bits_ & (0 - key.bit_) & ~key.bit_);
    }
    return FromBits(bits_ &
                    __atomic_load_n(&internal::key_order.below[key.index()], __ATOMIC_RELAXED));
  }

  // The keys, from the highest down.
  constexpr Iterator begin() const;
  constexpr Iterator end() const;

  // Union, intersection and difference.
  friend constexpr KeySet operator|(KeySet a, KeySet b) { return FromBits(a.bits_ | b.bits_); }
  friend constexpr KeySet operator&(KeySet a, KeySet b) { return FromBits(a.bits_ & b.bits_); }
  friend constexpr KeySet operator-(KeySet a, KeySet b) { return FromBits(a.bits_ & ~b.bits_); }
  friend constexpr KeySet operator|(KeySet a, Key b) { return a | KeySet(b); }
  friend constexpr KeySet operator-(KeySet a, Key b) { return a - KeySet(b); }
  constexpr KeySet& operator|=(KeySet other) { return *this = *this | other; }
  constexpr KeySet& operator&=(KeySet other) { return *this = *this & other; }
  constexpr KeySet& operator-=(KeySet other) { return *this = *this - other; }
  constexpr KeySet& operator|=(Key key) { return *this = *this | key; }
  constexpr KeySet& operator-=(Key key) { return *this = *this - key; }

  friend constexpr bool operator==(KeySet a, KeySet b) { return a.bits_ == b.bits_; }
  friend constexpr bool operator!=(KeySet a, KeySet b) { return a.bits_ != b.bits_; }

 private:
  std::uint64_t bits_ = 0;
};

// Enough of an iterator for a range-based for loop.
class KeySet::Iterator {
 public:
  constexpr Key operator*() const { return rest_.Highest(); }
  constexpr Iterator& operator++() {
    rest_ -= rest_.Highest();
    return *this;
  }
  friend constexpr bool operator==(Iterator a, Iterator b) { return a.rest_ == b.rest_; }
  friend constexpr bool operator!=(Iterator a, Iterator b) { return a.rest_ != b.rest_; }

 private:
  friend class KeySet;
  constexpr explicit Iterator(KeySet rest) : rest_(rest) {}

  KeySet rest_;
};

constexpr KeySet::Iterator KeySet::begin() const { return Iterator(*this); }
constexpr KeySet::Iterator KeySet::end() const { return Iterator(KeySet()); }

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_KEY_SET_H_
