// How keys map to the bits of a KeySet.
//
// A lower bit is a higher priority, because counting trailing zeros takes one cycle on every
// processor, where finding the top bit takes four on some:
//
//   bits 0-3              4-35                   36-39                40-63
//   run-time layers       Layer(31)..Layer(0)    run-time backends    Backend(23)..Backend(0)
//
// Run-time layers (see Library::NewLayerAbove) are the exception: each ranks next to the layer that
// it was placed above or below, whatever its bit. They take the lowest bits, whose table entries
// are always null. So any call that holds one takes the slow path, which works out the true order.
// The same goes for a run-time backend that was placed below a declared one.

#ifndef KEYWAY_DISPATCHER_KEYS_KEY_BITS_H_
#define KEYWAY_DISPATCHER_KEYS_KEY_BITS_H_

#include <cstdint>

#include "keyway/dispatcher/base/require_cxx17.h"

namespace keyway::internal {

inline constexpr int kKeyCount = 64;
inline constexpr int kNoKeyIndex = kKeyCount;
inline constexpr int kLowestLayerIndex = 35;
inline constexpr int kLowestBackendIndex = 63;
inline constexpr int kFirstBackendIndex = kLowestLayerIndex + 1;
inline constexpr int kBackendCount = kKeyCount - kFirstBackendIndex;
inline constexpr int kRunTimeKeysOfAKind = 4;

inline constexpr std::uint64_t kRunTimeLayerBits = 0xF;
inline constexpr std::uint64_t kRunTimeBackendBits = std::uint64_t{0xF} << kFirstBackendIndex;
inline constexpr std::uint64_t kRunTimeBits = kRunTimeLayerBits | kRunTimeBackendBits;
inline constexpr std::uint64_t kBackendBits = ~std::uint64_t{0} << kFirstBackendIndex;

// The index of the lowest bit, or kNoKeyIndex if there is none.
constexpr int LowestBit(std::uint64_t bits) {
  return bits == 0 ? kNoKeyIndex : __builtin_ctzll(bits);
}

// LowestBit without a branch. Baseline x86-64 cannot assume TZCNT. `rep bsf` runs as TZCNT where
// that exists, which gives 64 for zero. Elsewhere it runs as BSF, which leaves its output unchanged
// for zero, so the output is preset to 64.
inline std::uint64_t LowestBitFast(std::uint64_t bits) {
#if defined(__x86_64__) && !defined(__BMI__)
  std::uint64_t index = kNoKeyIndex;
  __asm__("rep bsf {%1, %0|%0, %1}" : "+r"(index) : "r"(bits) : "cc");
  return index;
#else
  return static_cast<std::uint64_t>(LowestBit(bits));
#endif
}

// For each key index, the keys that rank below that key. Relaxed atomics are enough: the words are
// written before a new run-time key is returned, and any other thread that uses the key must have
// received it through some synchronisation.
struct KeyOrder {
  std::uint64_t below[kKeyCount + 1];
};
extern KeyOrder key_order;

// The index of the highest-ranking key of a set that holds a run-time key.
// It is inline because a call, however rare, makes its caller save registers.
inline int HighestByRank(std::uint64_t bits) noexcept {
  // Only the run-time keys and the highest of the other keys can win.
  int best = LowestBit(bits & ~kRunTimeBits);
  for (std::uint64_t rest = bits & kRunTimeBits; rest != 0; rest &= rest - 1) {
    const std::uint64_t below = __atomic_load_n(&key_order.below[best], __ATOMIC_RELAXED);
    if ((below & rest & (0 - rest)) == 0) best = LowestBit(rest);
  }
  return best;
}

// For each key index, what Event::key_name_id() gives. Relaxed atomics are enough, for the same
// reason as in KeyOrder.
struct KeyNameIds {
  std::uint8_t by_index[kKeyCount + 1];
  std::uint64_t salt;  // Changes with the ids. See Event::key_stamp().
};
extern KeyNameIds key_name_ids;

// The registered name of a key, or a stand-in such as "Layer(3)". Never freed.
const char* KeyName(int index) noexcept;

// Not constexpr, so that a constant key out of range is a compile error that shows this name.
[[noreturn, gnu::cold]] void KeyPriorityIsOutOfRange(bool backend, int priority, const char* name);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_KEYS_KEY_BITS_H_
