#include "keyway/profiler_plugin/recorder/thread_log.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/support/big_vector.h"

namespace keyway::profiler::internal {
namespace {

// Chunks start small, since most threads record little, and double up to 2 MiB.
constexpr std::size_t kSmallestChunkWords = 256;
constexpr std::size_t kLargestChunkWords = (std::size_t{2} << 20) / sizeof(Word);
// A ring gives up an eighth of itself at a time.
constexpr std::size_t kChunksInARing = 8;
constexpr std::size_t kMaxCarriedWords = 4096;

Segment NewChunk(std::size_t words) {
  const std::size_t bytes = words * sizeof(Word);
  const auto free = [bytes](Word* memory) { support::FreeBig(memory, bytes); };
  return {{static_cast<Word*>(support::AllocateBig(bytes)), free}, words};
}

// Finds the events that are still open after some records.
struct OpenEvents {
  void OnStart(const Start& start) { open.push_back(start); }
  void OnEnd(Record record) {
    const auto found = std::find_if(open.rbegin(), open.rend(), [record](const Start& start) {
      return (start.number & kDataMask) == record.data();
    });
    if (found != open.rend()) open.erase(std::next(found).base());
  }
  void OnOther(Record /*record*/) {}

  void Read(absl::Span<const Word> words, std::uint64_t number) {
    constexpr std::ptrdiff_t kPair = 2 * kTimedWords;
    for (const Word* at = words.begin(); at != words.end();) {
      // Most records are an operator and then its own end, which need never go on the stack.
      if (words.end() - at >= kPair && Record(at).tag() == Tag::kOperator &&
          at[kTimedWords] == Head(Tag::kEnd, number & kDataMask)) {
        at += kPair;
        ++number;
      } else {
        at = ReadRecord(at, words.end(), number, *this);
      }
    }
  }

  absl::InlinedVector<Start, 32> open;
};

}  // namespace

void ThreadLog::Identify() {
  std::array<char, 17> name{};
  prctl(PR_GET_NAME, name.data());
  thread_name_ = name.data();
  thread_id_ = syscall(SYS_gettid);
}

Word* ThreadLog::Extend(std::size_t words, bool for_end, Budget& budget) noexcept {
  const bool is_ring = budget.ring_bytes != 0;
  const std::size_t most_bytes = is_ring ? budget.ring_bytes / 2 : kDataMask;
  if (words * sizeof(Word) > std::min<std::size_t>(most_bytes, kDataMask)) return nullptr;
  try {
    Segment next = is_ring ? ChunkInRing(words, budget) : ChunkUnderCap(words, for_end, budget);
    if (next.memory != nullptr) return MoveOnTo(std::move(next), budget);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): as if the cap were reached.
  }
  // From here on nothing starts, so that no event is kept under a parent that was dropped.
  is_full_ = true;
  limit_.store(nullptr, std::memory_order_relaxed);
  return nullptr;
}

std::size_t ThreadLog::GrowthWords() const {
  return std::clamp(bytes_ / sizeof(Word), kSmallestChunkWords, kLargestChunkWords);
}

// Past the cap there is no chunk, except a small one for ends.
Segment ThreadLog::ChunkUnderCap(std::size_t words, bool for_end, const Budget& budget) const {
  const std::size_t left = budget.left_bytes() / sizeof(Word);
  if (left >= words) return NewChunk(std::clamp(GrowthWords(), words, left));
  return for_end ? NewChunk(kSmallestChunkWords) : Segment();
}

// A ring never fills. Past the cap it stops growing, or makes do with two small chunks.
Segment ThreadLog::ChunkInRing(std::size_t words, Budget& budget) {
  std::size_t capacity = std::min(GrowthWords(), budget.ring_bytes / sizeof(Word) / kChunksInARing);
  if (std::max(capacity, words) * sizeof(Word) > budget.left_bytes()) {
    capacity = chunks_.size() > 1 ? std::min(capacity, chunks_[0].capacity) : kSmallestChunkWords;
  }
  capacity = std::max(capacity, words);

  const std::size_t bytes = capacity * sizeof(Word);
  Segment reusable;
  while (chunks_.size() > 1 &&
         (bytes_ + bytes > budget.ring_bytes || bytes > budget.left_bytes())) {
    Segment old = Overwrite(budget);
    if (old.capacity == capacity && old.memory.use_count() == 1) reusable = std::move(old);
  }
  return reusable.memory != nullptr ? std::move(reusable) : NewChunk(capacity);
}

Word* ThreadLog::MoveOnTo(Segment chunk, Budget& budget) {
  Word* const start = chunk.memory.get();
  const std::size_t capacity = chunk.capacity;
  chunk.first_number = next_number_.load(std::memory_order_relaxed);
  if (!chunks_.empty()) chunks_.back().size = CommittedSize(chunks_.back());
  chunks_.push_back(std::move(chunk));
  bytes_ += capacity * sizeof(Word);
  budget.used_bytes += capacity * sizeof(Word);
  is_full_ |= budget.used_bytes > budget.max_bytes && budget.ring_bytes == 0;
  chunk_end_ = start + capacity;
  limit_.store(is_full_ ? nullptr : chunk_end_, std::memory_order_relaxed);
  Commit(start);
  return start;
}

// Takes the oldest chunk out of the ring, and keeps the starts of the events that outlast it.
Segment ThreadLog::Overwrite(Budget& budget) {
  OpenEvents events;
  events.Read(carried_, 0);
  events.Read(chunks_.front().words(), chunks_.front().first_number);

  absl::InlinedVector<Word, 256> carried;
  carried_events_ = 0;
  for (const Start& start : events.open) {
    const std::size_t size = carried.size();
    const std::size_t words = WordsFor(BytesOf(start.number)) + (start.end - start.record.begin());
    const bool ended_elsewhere = foreign_ends_.erase(start.number & kDataMask) != 0;
    if (ended_elsewhere || size + words > kMaxCarriedWords) continue;
    carried.resize(size + words);
    std::copy(start.record.begin(), start.end,
              PutBytes(&carried[size], Tag::kNumber, BytesOf(start.number)));
    ++carried_events_;
  }
  carried_.assign(carried.begin(), carried.end());

  Segment oldest = std::move(chunks_.front());
  chunks_.erase(chunks_.begin());
  bytes_ -= oldest.capacity * sizeof(Word);
  budget.used_bytes -= oldest.capacity * sizeof(Word);
  return oldest;
}

void ThreadLog::AddForeignEnd(std::uint64_t token, std::uint64_t ticks) {
  const auto number = static_cast<Word>(token & kDataMask);
  const std::uint64_t next = next_number_.load(std::memory_order_relaxed);
  // In a ring, the start may be gone, and then nothing would ever erase this.
  bool is_held = ((next - number) & kDataMask) <= next - chunks_.front().first_number;
  OpenEvents carried;
  if (!is_held) carried.Read(carried_, 0);
  for (const Start& start : carried.open) is_held |= (start.number & kDataMask) == number;
  if (is_held) foreign_ends_[number] = ticks;
}

void ThreadLog::Close() {
  limit_.store(nullptr, std::memory_order_relaxed);
  if (!chunks_.empty()) chunks_.erase(chunks_.begin(), chunks_.end() - 1);
}

LogView ThreadLog::View() const {
  LogView view{tag_, thread_id_, thread_name_, {}, foreign_ends_};
  if (!carried_.empty()) {
    Segment& copy = view.segments.emplace_back(NewChunk(carried_.size()));
    copy.size = carried_.size();
    std::copy(carried_.begin(), carried_.end(), copy.memory.get());
  }
  for (const Segment& chunk : chunks_) {
    view.segments.push_back(chunk);
    view.segments.back().size = CommittedSize(chunk);
  }
  const std::uint64_t lost = chunks_.empty() ? 0 : chunks_.front().first_number - carried_events_;
  view.most_events = next_number_.load(std::memory_order_relaxed) - lost;
  view.dropped_events = refused_.load(std::memory_order_relaxed) + lost;
  const std::size_t oldest = carried_.empty() ? 0 : 1;
  if (!chunks_.empty() && chunks_.front().first_number > 0) {
    const absl::Span<const Word> words = view.segments[oldest].words();
    const Word* at = words.begin();
    while (at != words.end() && Record(at).tag() > Tag::kEnd) at = Record(at).end();
    if (at != words.end()) view.oldest_ticks = Record(at).ticks();
  }
  return view;
}

}  // namespace keyway::profiler::internal
