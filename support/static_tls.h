// In a shared library on x86-64, naming a thread-local variable costs a call to __tls_get_addr.
// That can be avoided if the loader has put the library's variables in static TLS, where each is at
// one offset from every thread's pointer. It always does for what is loaded at start-up, and does
// for what dlopen loads if there is room to spare. Unlike the initial-exec model, asking this way
// cannot make dlopen fail.

#ifndef KEYWAY_SUPPORT_STATIC_TLS_H_
#define KEYWAY_SUPPORT_STATIC_TLS_H_

#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace keyway::support {

// The offset from the thread pointer to `variable`, which must be a thread-local variable of the
// caller's own binary. Zero if the offset differs between threads. On other architectures than
// x86-64 it is always zero, since their compilers already make this optimisation.
[[gnu::always_inline]] inline std::intptr_t FindStaticTlsOffset(
    [[maybe_unused]] const void* variable) {
#if defined(__x86_64__)
  // The assembly probes a variable of its own, since some linkers cannot give one variable two
  // kinds of relocation. In a shared library, `word` becomes the address of a TLS descriptor, whose
  // second word is an offset if the variable is in static TLS and otherwise an address. In an
  // executable, the linker makes `word` the offset itself. Offsets are negative, and addresses are
  // not.
  std::intptr_t word = 0;
  __asm__(
      ".pushsection .tdata, \"awT\", @progbits\n"
      ".type keyway_tls_probe%=, @tls_object\n"
      "keyway_tls_probe%=: .byte 1\n"
      ".popsection\n"
      "lea keyway_tls_probe%=@tlsdesc(%%rip), %0"
      : "=a"(word));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (word > 0) word = reinterpret_cast<std::intptr_t*>(word)[1];

  const std::intptr_t offset = reinterpret_cast<std::intptr_t>(variable) -
                               reinterpret_cast<std::intptr_t>(__builtin_thread_pointer());
  // If `variable` is far from the probe, it may have been bound to a copy in another binary, about
  // which the probe says nothing.
  constexpr std::intptr_t kNearby = 1 << 20;
  return word < 0 && offset < 0 && std::abs(offset - word) < kNearby ? offset : 0;
#else
  return 0;
#endif
}

// One T for each thread, which is initialised with constants and never destroyed.
template <class T>
class FastThreadLocal {
 public:
  // Until this has been called, Get is correct but slow. Returns whether GetQuickly may be used.
  static bool Prepare() {
    offset_.store(FindStaticTlsOffset(&value_), std::memory_order_relaxed);
    return !kNeedsOffset || offset_.load(std::memory_order_relaxed) != 0;
  }

  [[gnu::always_inline]] static T& Get() {
    if constexpr (!kNeedsOffset) return value_;
    const std::intptr_t offset = offset_.load(std::memory_order_relaxed);
    return __builtin_expect(offset != 0, 1) ? At(offset) : GetByName();
  }

  // Get without the fallback call, so that the caller need not save registers. Valid only after
  // Prepare has returned true.
  [[gnu::always_inline]] static T& GetQuickly() {
    if constexpr (!kNeedsOffset) return value_;
    return At(offset_.load(std::memory_order_relaxed));
  }

 private:
#if defined(__x86_64__) && defined(__PIC__) && !defined(__PIE__)
  static constexpr bool kNeedsOffset = true;
#else
  static constexpr bool kNeedsOffset = false;
#endif

  static T& At(std::intptr_t offset) {
    return *reinterpret_cast<T*>(static_cast<char*>(__builtin_thread_pointer()) + offset);
  }
  [[gnu::noinline]] static T& GetByName() { return value_; }

  static inline __thread T value_{};
  static inline std::atomic<std::intptr_t> offset_{0};
};

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_STATIC_TLS_H_
