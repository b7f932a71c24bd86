#include "keyway/profiler_plugin/session/shared_state.h"

#include <sys/mman.h>

#include <cstddef>
#include <new>

namespace keyway::profiler::internal {

void* MapForForks(std::size_t bytes) {
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, bytes, MADV_DONTDUMP);
  return memory;
}

void UnmapForForks(void* memory, std::size_t bytes) { munmap(memory, bytes); }

}  // namespace keyway::profiler::internal
