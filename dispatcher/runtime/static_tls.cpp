#include "keyway/dispatcher/runtime/static_tls.h"

#include <cstdint>
#include <cstdlib>

#include "keyway/dispatcher/internal/state.h"

namespace keyway::internal {

#if defined(__x86_64__)

// A variable of its own, since some linkers cannot give one variable two kinds of relocation.
[[gnu::used, gnu::visibility("hidden")]] __thread char tls_probe __asm__("keyway_tls_probe") = 1;

std::intptr_t FindThreadContextOffset() noexcept {
  // This gives the address of a TLS descriptor, whose second word is an offset if the variable is
  // in static TLS and otherwise an address. In an executable the linker makes it give the offset
  // itself. Offsets are negative, and addresses are not.
  std::intptr_t word = 0;
  __asm__("lea keyway_tls_probe@tlsdesc(%%rip), %0" : "=a"(word));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (word > 0) word = reinterpret_cast<std::intptr_t*>(word)[1];

  const std::intptr_t offset = reinterpret_cast<std::intptr_t>(&thread_context) -
                               reinterpret_cast<std::intptr_t>(__builtin_thread_pointer());
  // If the two are far apart, `thread_context` may have been bound to another copy of the runtime.
  constexpr std::intptr_t kNearby = 1 << 20;
  return word < 0 && offset < 0 && std::abs(offset - word) < kNearby ? offset : 0;
}

#else

// Elsewhere the compiler uses TLS descriptors anyway.
std::intptr_t FindThreadContextOffset() noexcept { return 0; }

#endif

}  // namespace keyway::internal
