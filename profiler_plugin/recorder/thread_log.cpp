#include "keyway/profiler_plugin/recorder/thread_log.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/arena.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::size_t kSpareWords = 64;

void Release(Chunk*& chunk) {
  if (chunk != nullptr) std::exchange(chunk, nullptr)->Release();
}

// Says whether some records hold the start with a number.
struct StartFinder {
  void OnStart(const Start& start) { is_found |= (start.number & kDataMask) == low_bits; }
  void OnEnd(Record /*record*/) {}
  void OnOther(Record /*record*/) {}

  Word low_bits;
  bool is_found = false;
};

}  // namespace

ThreadIdentity ThreadIdentity::Read() noexcept {
  ThreadIdentity identity{syscall(SYS_gettid)};
  prctl(PR_GET_NAME, identity.name.data());
  return identity;
}

Word* ThreadLog::MoveOnTo(Chunk* chunk, bool only_ends) noexcept {
  chunk->first_number = next_number_.load(std::memory_order_relaxed);
  chunk->older = newest_;
  chunk->newer = nullptr;
  if (newest_ != nullptr) newest_->size = CommittedWords(*newest_).size();
  (newest_ != nullptr ? newest_->newer : oldest_) = chunk;
  newest_ = chunk;
  bytes_ += chunk->bytes();
  chunk_end_ = chunk->words + chunk->capacity;
  limit_.store(is_full_ || only_ends ? nullptr : chunk_end_, std::memory_order_relaxed);
  Commit(chunk->words);
  return chunk->words;
}

void ThreadLog::SetFull() noexcept {
  is_full_ = true;
  limit_.store(nullptr, std::memory_order_relaxed);
}

void ThreadLog::RefillSpare() noexcept {
  if (spare_ == nullptr) spare_ = Chunk::New(kSpareWords);
}

Chunk* ThreadLog::TakeSpare() noexcept { return std::exchange(spare_, nullptr); }

Chunk* ThreadLog::RemoveOldest(Loss loss) noexcept {
  CarriedStarts open = FindOpenStarts(carried_, *oldest_);
  Release(carried_);
  if (open.count > 0) carried_ = Chunk::New(open.words.size());
  if (carried_ != nullptr) {
    std::copy(open.words.begin(), open.words.end(), carried_->words);
    carried_->size = open.words.size();
  } else {
    open.count = 0;
  }

  Chunk* const removed = std::exchange(oldest_, oldest_->newer);
  oldest_->older = nullptr;
  losses.Add(loss, oldest_->first_number - removed->first_number + carried_count_ - open.count);
  carried_count_ = open.count;
  bytes_ -= removed->bytes();
  removed->FreeForeignEnds();
  return removed;
}

bool ThreadLog::AddForeignEnd(std::uint64_t token, std::uint64_t ticks) noexcept {
  const auto low_bits = static_cast<Word>(token & kDataMask);
  const std::uint64_t latest = next_number_.load(std::memory_order_relaxed) - 1;
  const std::uint64_t number = latest - ((latest - low_bits) & kDataMask);
  Chunk* chunk = newest_;
  while (chunk != nullptr && chunk->first_number > number) chunk = chunk->older;
  if (chunk == nullptr && carried_ != nullptr) {
    StartFinder finder{low_bits};
    ReadRecords(CommittedWords(*carried_), 0, finder);
    if (finder.is_found) chunk = carried_;
  }
  if (chunk == nullptr) return true;  // The start is gone, and has been counted.
  auto* const end = NewInArena<ForeignEnd>(ticks, low_bits, chunk->foreign_ends);
  if (end != nullptr) chunk->foreign_ends = end;
  return end != nullptr;
}

std::uint64_t ThreadLog::complete_since() const {
  if (oldest_ == nullptr || oldest_->first_number == first_number_) return 0;
  for (const Chunk* chunk = oldest_; chunk != nullptr; chunk = chunk->newer) {
    const absl::Span<const Word> words = CommittedWords(*chunk);
    for (const Word* at = words.begin(); at != words.end(); at = Record(at).end()) {
      if (Record(at).has_ticks()) return Record(at).ticks();
    }
  }
  return 0;
}

void ThreadLog::Close() noexcept {
  limit_.store(nullptr, std::memory_order_relaxed);
  is_closed_.store(true, std::memory_order_relaxed);
  while (oldest_ != newest_) std::exchange(oldest_, oldest_->newer)->Release();
  Release(carried_);
  Release(spare_);
  if (newest_ != nullptr && has_thread_) newest_->Abandon();
  FreeIfUnheld();
}

void ThreadLog::OnThreadGone() noexcept {
  has_thread_ = false;
  Release(spare_);
  FreeIfUnheld();
}

void ThreadLog::FreeIfUnheld() noexcept {
  if (has_thread_ || !is_closed()) return;
  // A reader may still hold the chunk, and its pages must now stay until that has read them.
  if (newest_ != nullptr) newest_->is_abandoned = false;
  Release(newest_);
  DeleteInArena(this);
}

}  // namespace keyway::profiler::internal
