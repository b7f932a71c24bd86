// Small blocks are cut from slabs, each of which holds blocks of one size. One mmap for each block
// would soon reach the kernel's limit on a process's mappings, which the program needs too.

#include "keyway/profiler_plugin/recorder/arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

#include "absl/base/thread_annotations.h"
#include "absl/numeric/bits.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::size_t kSlabBytes = std::size_t{256} << 10;
// A block in a slab has 2^shift bytes.
constexpr int kSmallestShift = 5;
constexpr int kLargestShift = 15;

// A slab's header, which is at the start of the slab. Slabs are aligned to kSlabBytes, so a block's
// address gives its slab. Free blocks are marked in a bitmap and not linked through their memory,
// so that their pages can be given back.
struct Slab {
  Slab* previous = nullptr;  // The links of this size's list in `slabs_with_room`.
  Slab* next = nullptr;
  std::size_t capacity = 0;
  std::size_t free_count = 0;
  std::array<std::uint64_t, (kSlabBytes >> kSmallestShift) / 64> is_free{};
};

// By shift, the list of slabs that have a free block.
std::array<Slab*, kLargestShift + 1> slabs_with_room ABSL_GUARDED_BY(recorder_mutex);

int ShiftOf(std::size_t bytes) {
  return static_cast<int>(absl::bit_width((bytes - 1) | ((std::size_t{1} << kSmallestShift) - 1)));
}

char* Map(std::size_t bytes) {
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<char*>(memory);
}

void Link(Slab* slab, int shift) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  slab->previous = nullptr;
  slab->next = slabs_with_room[shift];
  if (slab->next != nullptr) slab->next->previous = slab;
  slabs_with_room[shift] = slab;
}

void Unlink(Slab* slab, int shift) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  (slab->previous != nullptr ? slab->previous->next : slabs_with_room[shift]) = slab->next;
  if (slab->next != nullptr) slab->next->previous = slab->previous;
}

void MarkFree(Slab* slab, std::size_t index) {
  slab->is_free[index / 64] |= std::uint64_t{1} << (index % 64);
  ++slab->free_count;
}

Slab* NewSlab(int shift) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  // To get an aligned slab, map twice the size and keep the highest aligned part. The kernel hands
  // addresses out downwards, so that part tends to merge with the previous slab's mapping.
  char* const mapped = Map(2 * kSlabBytes);
  if (mapped == nullptr) return nullptr;
  const std::size_t after = reinterpret_cast<std::uintptr_t>(mapped) % kSlabBytes;
  char* const start = mapped + kSlabBytes - after;
  munmap(mapped, kSlabBytes - after);
  if (after != 0) munmap(start + kSlabBytes, after);

  auto* const slab = ::new (start) Slab;
  // The first blocks are never free, because the header occupies them.
  for (std::size_t i = ((sizeof(Slab) - 1) >> shift) + 1; i < kSlabBytes >> shift; ++i)
    MarkFree(slab, i);
  slab->capacity = slab->free_count;
  Link(slab, shift);
  return slab;
}

void* TakeFromSlab(int shift) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  Slab* const slab = slabs_with_room[shift] != nullptr ? slabs_with_room[shift] : NewSlab(shift);
  if (slab == nullptr) return nullptr;
  std::size_t word = 0;
  while (slab->is_free[word] == 0) ++word;
  const std::size_t index = (word * 64) + absl::countr_zero(slab->is_free[word]);
  slab->is_free[word] &= slab->is_free[word] - 1;
  if (--slab->free_count == 0) Unlink(slab, shift);
  return reinterpret_cast<char*>(slab) + (index << shift);
}

}  // namespace

ArenaTestHooks arena_test_hooks;

void* AllocateBlock(std::size_t bytes) noexcept {
  if (arena_test_hooks.should_fail != nullptr && arena_test_hooks.should_fail()) return nullptr;
  const int shift = ShiftOf(bytes);
  void* const block = shift > kLargestShift ? Map(bytes) : TakeFromSlab(shift);
  if (block != nullptr) ++arena_test_hooks.blocks_in_use;
  return block;
}

void FreeBlock(void* block, std::size_t bytes) noexcept {
  --arena_test_hooks.blocks_in_use;
  const int shift = ShiftOf(bytes);
  if (shift > kLargestShift) return static_cast<void>(munmap(block, bytes));
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(block) % kSlabBytes;
  auto* const slab = reinterpret_cast<Slab*>(static_cast<char*>(block) - offset);
  MarkFree(slab, offset >> shift);
  if (slab->free_count == 1) Link(slab, shift);
  // The last slab with room is kept even if it is empty. Otherwise a block that is allocated and
  // freed in a loop would map and unmap a slab each time.
  if (slab->free_count == slab->capacity && (slab->previous != nullptr || slab->next != nullptr)) {
    Unlink(slab, shift);
    munmap(slab, kSlabBytes);
  } else {
    DiscardPages(block, bytes);
  }
}

void DiscardPages(void* block, std::size_t bytes) noexcept {
  const auto page = static_cast<std::size_t>(getpagesize());
  if (bytes >= page) madvise(block, bytes - (bytes % page), MADV_DONTNEED);
}

}  // namespace keyway::profiler::internal
