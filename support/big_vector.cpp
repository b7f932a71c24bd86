#include "keyway/support/big_vector.h"

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <new>

namespace keyway::support {
namespace {

std::size_t RoundUp(std::size_t value) {
  return (value + kHugePageBytes - 1) & ~(kHugePageBytes - 1);
}

}  // namespace

void* AllocateBig(std::size_t bytes) {
  if (bytes < kHugePageBytes) return ::operator new(bytes);
  // Huge pages must be aligned, so this maps one too many and trims both ends.
  const std::size_t size = RoundUp(bytes);
  void* const mapping = mmap(nullptr, size + kHugePageBytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  const auto address = reinterpret_cast<std::uintptr_t>(mapping);
  const std::size_t before = RoundUp(address) - address;
  char* const memory = static_cast<char*>(mapping) + before;
  if (before > 0) munmap(mapping, before);
  munmap(memory + size, kHugePageBytes - before);
  // Whole pages only, so that the rounding takes no memory.
  madvise(memory, bytes & ~(kHugePageBytes - 1), MADV_HUGEPAGE);
  return memory;
}

void FreeBig(void* memory, std::size_t bytes) noexcept {
  if (bytes < kHugePageBytes) return ::operator delete(memory);
  munmap(memory, RoundUp(bytes));
}

}  // namespace keyway::support
