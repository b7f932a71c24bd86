// OR and AND with a word that another thread may be writing. The word is read as by a relaxed
// atomic load.
//
// GCC never folds an atomic load into the instruction that uses the value, which would cost the
// fast path an extra instruction each time. So GCC on x86-64 gets inline assembly, except under
// ThreadSanitizer, which cannot see the reads that assembly makes. Clang always gets the built-in.

#ifndef KEYWAY_DISPATCHER_BASE_RELAXED_H_
#define KEYWAY_DISPATCHER_BASE_RELAXED_H_

#include <cstdint>

namespace keyway::internal {

#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)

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

#endif  // KEYWAY_DISPATCHER_BASE_RELAXED_H_
