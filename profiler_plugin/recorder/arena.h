// The recorder's own memory, which comes straight from the kernel.
//
// The recorder is called from inside the program's malloc, perhaps under the allocator's lock, and
// from signal handlers. So nothing that runs on a recording thread, and nothing at all under the
// RecorderLock, may use malloc or operator new, or throw.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_ARENA_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_ARENA_H_

#include <cstddef>
#include <new>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"

namespace keyway::profiler::internal {

// Returns null if the system has no memory. A block uses physical memory only as it is touched. A
// block of up to 32 KiB is aligned to its size, rounded up to a power of two. A larger one is
// aligned to a page.
void* AllocateBlock(std::size_t bytes) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);
void FreeBlock(void* block, std::size_t bytes) noexcept
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex);

// Gives the block's whole pages back to the system. The block stays writable, and those pages read
// as zero.
void DiscardPages(void* block, std::size_t bytes) noexcept;

template <class T, class... Args>
T* NewInArena(Args&&... args) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  void* const block = AllocateBlock(sizeof(T));
  return block == nullptr ? nullptr : ::new (block) T{std::forward<Args>(args)...};
}

template <class T>
void DeleteInArena(T* object) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  object->~T();
  FreeBlock(object, sizeof(T));
}

// For tests. While `should_fail` is set, each allocation asks it whether to fail.
struct ArenaTestHooks {
  bool (*should_fail)() = nullptr;
  std::size_t blocks_in_use = 0;
};
extern ArenaTestHooks arena_test_hooks;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_ARENA_H_
