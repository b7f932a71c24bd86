#include "keyway/profiler_plugin/recorder/chunk.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/arena.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {
namespace {

// A stack of the events that are open at some point in a log. One that ends out of order stays in
// place, marked, so that the numbers stay sorted and any of them can be found quickly.
class OpenStarts {
 public:
  void Clear() { size_ = 0; }

  void Read(const Chunk& chunk) {
    constexpr std::ptrdiff_t kPair = 2 * kTimedWords;
    const Word* const end = chunk.words + chunk.size;
    std::uint64_t number = chunk.first_number;
    for (const Word* at = chunk.words; at != end;) {
      // Most records are a start and then its own end, which need never go on the stack.
      if (end - at >= kPair && Record(at).tag() < Tag::kEnd &&
          at[kTimedWords] == Head(Tag::kEnd, number & kDataMask)) {
        at += kPair;
        ++number;
      } else {
        at = ReadRecord(at, end, number, *this);
      }
    }
    for (const ForeignEnd* each = chunk.foreign_ends; each != nullptr; each = each->next)
      End(each->number);
  }

  void OnStart(const Start& start) {
    open_[size_++] = {start.number, start.record.begin(), start.end};
  }
  void OnEnd(Record record) { End(record.data()); }
  void OnOther(Record /*record*/) {}

  CarriedStarts Write() {
    Word* out = carried_.data();
    std::size_t count = 0;
    for (const Open& open : absl::MakeSpan(open_.data(), size_)) {
      if (open.begin == nullptr) continue;
      const std::size_t words = WordsFor(BytesOf(open.number)) + (open.end - open.begin);
      if (words > static_cast<std::size_t>(carried_.data() + carried_.size() - out)) continue;
      out = std::copy(open.begin, open.end, PutBytes(out, Tag::kNumber, BytesOf(open.number)));
      ++count;
    }
    return {{carried_.data(), static_cast<std::size_t>(out - carried_.data())}, count};
  }

 private:
  struct Open {
    std::uint64_t number;
    const Word* begin;  // Null once it has ended.
    const Word* end;
  };

  void End(Word low_bits) {
    const auto has_ended = [](const Open& open) { return open.begin == nullptr; };
    if (Open* const found = FindOpen(absl::MakeSpan(open_.data(), size_), low_bits, has_ended)) {
      found->begin = nullptr;
    }
    while (size_ > 0 && has_ended(open_[size_ - 1])) --size_;
  }

  std::array<Open, (kMaxCarriedWords + kLargestChunkWords) / kTimedWords> open_;
  std::size_t size_;
  std::array<Word, kMaxCarriedWords> carried_;
};

OpenStarts open_starts;  // Too large for a stack. Only the pages in use take memory.

}  // namespace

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

void Chunk::FreeForeignEnds() noexcept {
  while (foreign_ends != nullptr) DeleteInArena(std::exchange(foreign_ends, foreign_ends->next));
}

CarriedStarts FindOpenStarts(const Chunk* carried, const Chunk& oldest) noexcept {
  open_starts.Clear();
  if (carried != nullptr) open_starts.Read(*carried);
  open_starts.Read(oldest);
  return open_starts.Write();
}

}  // namespace keyway::profiler::internal
