#include "keyway/profiler_plugin/recorder/chunk.h"

#include <cstddef>
#include <utility>

#include "keyway/profiler_plugin/recorder/arena.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {

Chunk* Chunk::New(std::size_t capacity) noexcept {
  auto* const words = static_cast<Word*>(AllocateBlock(capacity * sizeof(Word)));
  if (words == nullptr) return nullptr;
  auto* const chunk = NewInArena<Chunk>(words, capacity);
  if (chunk == nullptr) FreeBlock(words, capacity * sizeof(Word));
  return chunk;
}

void Chunk::Release() noexcept {
  if (--holders == 1 && is_abandoned) DiscardPages(words, bytes());
  if (holders > 0) return;
  FreeForeignEnds();
  FreeBlock(words, bytes());
  DeleteInArena(this);
}

void Chunk::Abandon() noexcept {
  is_abandoned = true;
  FreeForeignEnds();
  if (holders == 1) DiscardPages(words, bytes());
}

std::size_t Chunk::FreeForeignEnds() noexcept {
  std::size_t freed = 0;
  for (; foreign_ends != nullptr; freed += sizeof(ForeignEnd))
    DeleteInArena(std::exchange(foreign_ends, foreign_ends->next));
  return freed;
}

}  // namespace keyway::profiler::internal
