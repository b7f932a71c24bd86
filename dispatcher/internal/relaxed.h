// Combines bits with a word that another thread may be writing, read as by a relaxed atomic load.
// GCC gives an atomic load an instruction of its own, and a call has only a couple of dozen.

#ifndef KEYWAY_DISPATCHER_INTERNAL_RELAXED_H_
#define KEYWAY_DISPATCHER_INTERNAL_RELAXED_H_

#include <cstdint>

namespace keyway::internal {

#if defined(__x86_64__) && !defined(__clang__)

inline std::uint64_t OrRelaxed(std::uint64_t bits, const std::uint64_t& word) {
  __asm__("or {%1, %0|%0, %1}" : "+r"(bits) : "m"(word) : "cc");
  return bits;
}
inline std::uint64_t AndRelaxed(std::uint64_t bits, const std::uint64_t& word) {
  __asm__("and {%1, %0|%0, %1}" : "+r"(bits) : "m"(word) : "cc");
  return bits;
}

#else

inline std::uint64_t OrRelaxed(std::uint64_t bits, const std::uint64_t& word) {
  return bits | __atomic_load_n(&word, __ATOMIC_RELAXED);
}
inline std::uint64_t AndRelaxed(std::uint64_t bits, const std::uint64_t& word) {
  return bits & __atomic_load_n(&word, __ATOMIC_RELAXED);
}

#endif

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_INTERNAL_RELAXED_H_
