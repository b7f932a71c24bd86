#include "keyway/profiler_plugin/recorder/thread_log.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/cleanup/cleanup.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/arena.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/open_starts.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/support/interruptions.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::size_t kSpareWords = 64;

// RemoveOldest's workspace, which sets the most that a ring can carry. It is static because it is
// too large for a stack. Only the pages in use take memory.
constexpr std::size_t kMaxCarriedWords = 4096;
OpenStarts<(kMaxCarriedWords + kLargestChunkWords) / 4, kMaxCarriedWords> all_open_starts
    ABSL_GUARDED_BY(recorder_mutex);

// TryReuseOldest's workspace. It is enough for usual depths, and small enough for a fiber's stack.
constexpr std::size_t kUsualCarriedWords = 512;
using UsualOpenStarts = OpenStarts<32, kUsualCarriedWords>;

void Release(Chunk*& chunk) ABSL_EXCLUSIVE_LOCKS_REQUIRED(recorder_mutex) {
  if (chunk != nullptr) std::exchange(chunk, nullptr)->Release();
}

// A visitor for ReadRecords that looks for the start whose number ends in `low_bits`.
struct StartFinder {
  void OnStart(const Start& start) { is_found |= (start.number & kNumberMask) == low_bits; }
  void OnEnd(Word /*number*/, std::uint64_t /*ticks*/) {}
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

void ThreadLog::CommitEnd(Word* at, std::uint64_t token, std::uint64_t ticks) {
  if (TryCommitShortEnd(at, token, ticks)) return;
  latest_ticks_ = ticks;
  const EndRecord record{static_cast<Word>(token) & kNumberMask, static_cast<Word>(ticks),
                         static_cast<Word>(ticks >> 32)};
  Commit(PutBytes(at, Tag::kEnd, BytesOf(record)));
}

Word* ThreadLog::MoveOnTo(Chunk* chunk, bool only_ends) noexcept {
  chunk->first = {next_number(), latest_ticks_, latest_keys_};
  const std::uint64_t counter = token_prefix_ | ((chunk->first.number - 1) & kNumberMask);
  counter_.store(counter, std::memory_order_relaxed);
  number_offset_ = chunk->first.number - counter;
  chunk->older = newest_;
  chunk->newer = nullptr;
  if (newest_ != nullptr) newest_->size = CommittedWords(*newest_).size();
  (newest_ != nullptr ? newest_->newer : oldest_) = chunk;
  newest_ = chunk;
  bytes_ += chunk->bytes();
  chunk_begin_ = chunk->words;
  chunk_end_ = chunk->words + chunk->capacity;
  limit_.store(is_full() || only_ends ? nullptr : chunk_end_ - kQuickWords + 1,
               std::memory_order_relaxed);
  Commit(chunk->words);
  return chunk->words;
}

bool ThreadLog::Prepare() noexcept {
  if (options.shapes) earlier_inputs_ = NewInArena<EarlierInputs>();
  return !options.shapes || earlier_inputs_ != nullptr;
}

void ThreadLog::SetFull() noexcept {
  is_full_.store(true, std::memory_order_relaxed);
  limit_.store(nullptr, std::memory_order_relaxed);
}

void ThreadLog::RefillSpare() noexcept {
  if (spare_ == nullptr) spare_ = Chunk::New(kSpareWords);
}

Chunk* ThreadLog::TakeSpare() noexcept { return std::exchange(spare_, nullptr); }

Chunk* ThreadLog::ReplaceOldest(absl::Span<const Word> carried, std::size_t count,
                                Loss loss) noexcept {
  if (carried_ != nullptr) {
    std::copy(carried.begin(), carried.end(), carried_->words);
    carried_->size = carried.size();
  }
  Chunk* const removed = std::exchange(oldest_, oldest_->newer);
  oldest_->older = nullptr;
  losses.Add(loss, oldest_->first.number - removed->first.number + carried_count_ - count);
  carried_count_ = count;
  bytes_ -= removed->bytes();
  return removed;
}

Chunk* ThreadLog::RemoveOldest(Loss loss) noexcept {
  all_open_starts.Find(carried_, *oldest_);
  const absl::Span<const Word> carried = all_open_starts.words();
  if (carried_ != nullptr) bytes_ -= carried_->FreeForeignEnds();
  Release(carried_);
  // Leave spare room, so that TryReuseOldest can write later carried starts without allocating.
  if (!carried.empty()) carried_ = Chunk::New(std::max(carried.size(), kUsualCarriedWords));
  bytes_ -= oldest_->FreeForeignEnds();
  return ReplaceOldest(carried, carried_ != nullptr ? all_open_starts.count() : 0, loss);
}

Word* ThreadLog::TryReuseOldest(std::size_t words) noexcept {
  if (ring_bytes_ == 0) return nullptr;
  // Otherwise a signal handler could wait for the lock while the lock's holder is in WaitForReuse,
  // waiting for this thread.
  const support::SignalsBlocked signals_blocked;
  // This thread sets `is_reusing_` and then tests the lock. Another thread takes the lock and then
  // tests `is_reusing_`. All four accesses are sequentially consistent, so at least one of the two
  // threads sees the other.
  is_reusing_ = true;
  const absl::Cleanup done = [this] { is_reusing_ = false; };
  if (IsRecorderLockHeld() || is_closed() || oldest_ == newest_) return nullptr;

  const auto is_ours_alone = [](const Chunk* chunk) {
    return chunk == nullptr || (chunk->holders == 1 && chunk->foreign_ends == nullptr);
  };
  if (bytes_ + oldest_->bytes() <= ring_bytes_ || oldest_->capacity != newest_->capacity ||
      oldest_->capacity < words || !is_ours_alone(oldest_) || !is_ours_alone(carried_)) {
    return nullptr;
  }
  UsualOpenStarts open;
  open.Find(carried_, *oldest_);
  if (!open.is_complete() || (open.count() > 0 && carried_ == nullptr)) return nullptr;
  return MoveOnTo(ReplaceOldest(open.words(), open.count(), Loss::kOverwritten), false);
}

void ThreadLog::WaitForReuse() const noexcept {
  // The log's own thread gets here only if it has crashed while reusing, and will never finish.
  while (is_reusing_ && thread.id != syscall(SYS_gettid)) sched_yield();
}

void ThreadLog::Drain(const Word* end) noexcept {
  is_full_.store(false, std::memory_order_relaxed);
  if (newest_ == nullptr) return;
  while (oldest_ != newest_) std::exchange(oldest_, oldest_->newer)->Release();
  newest_->older = nullptr;
  newest_->FreeForeignEnds();
  bytes_ = newest_->bytes();
  drained_words_ = end - newest_->words;
}

bool ThreadLog::AddForeignEnd(std::uint64_t token, std::uint64_t ticks, bool is_stream) noexcept {
  const auto low_bits = static_cast<Word>(token & kNumberMask);
  const std::uint64_t latest = next_number() - 1;
  const std::uint64_t number = latest - ((latest - low_bits) & kNumberMask);
  Chunk* chunk = newest_;
  while (!is_stream && chunk != nullptr && chunk->first.number > number) chunk = chunk->older;
  if (chunk == nullptr && carried_ != nullptr) {
    StartFinder finder{low_bits};
    ReadRecords(CommittedWords(*carried_), {}, finder);
    if (finder.is_found) chunk = carried_;
  }
  if (chunk == nullptr) return true;  // The start was overwritten, and counted as lost then.
  auto* const end = NewInArena<ForeignEnd>(ticks, low_bits, chunk->foreign_ends);
  if (end == nullptr) return false;
  chunk->foreign_ends = end;
  bytes_ += sizeof(ForeignEnd);
  return true;
}

std::uint64_t ThreadLog::complete_since() const {
  return oldest_ == nullptr || oldest_->first.number == first_number_ ? 0 : oldest_->first.ticks;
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
  if (earlier_inputs_ != nullptr) DeleteInArena(std::exchange(earlier_inputs_, nullptr));
  Release(spare_);
  FreeIfUnheld();
}

void ThreadLog::FreeIfUnheld() noexcept {
  if (has_thread_ || !is_closed()) return;
  // A reader may still hold the chunk. It would then be the only holder, which Chunk::Release takes
  // as the signal to discard an abandoned chunk's pages.
  if (newest_ != nullptr) newest_->is_abandoned = false;
  Release(newest_);
  DeleteInArena(this);
}

}  // namespace keyway::profiler::internal
