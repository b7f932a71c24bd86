#include "keyway/support/big_vector.h"

#include <sys/mman.h>

#include <cstddef>
#include <new>

namespace keyway::support {
namespace {

constexpr std::size_t kSmallestMapping = std::size_t{256} << 10;

}  // namespace

void* AllocateBig(std::size_t bytes) {
  if (bytes < kSmallestMapping) return ::operator new(bytes);
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return memory;
}

void Prefault(void* memory, std::size_t bytes) noexcept {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE. Before Linux 5.14 it just fails.
  if (bytes >= kSmallestMapping) madvise(memory, bytes, kPopulateWrite);
}

void FreeBig(void* memory, std::size_t bytes) noexcept {
  if (bytes < kSmallestMapping) return ::operator delete(memory);
  munmap(memory, bytes);
}

}  // namespace keyway::support
