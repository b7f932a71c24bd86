// When a ring overwrites its oldest chunk, some events that started there may still be open. Their
// starts are copied to a separate chunk, so that their later children keep a parent. The copies are
// called carried starts.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_OPEN_STARTS_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_OPEN_STARTS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {

// Finds the starts to carry, without allocating. It can track `kMaxOpen` open events, and can write
// `kMaxWords` words of records.
template <std::size_t kMaxOpen, std::size_t kMaxWords>
class OpenStarts {
 public:
  // `carried` has the starts that were carried before, or is null. `oldest` is the chunk that is
  // about to be overwritten.
  void Find(const Chunk* carried, const Chunk& oldest) {
    size_ = word_count_ = count_ = 0;
    is_complete_ = true;
    if (carried != nullptr) Read(*carried);
    Read(oldest);
    for (const Start& start : absl::MakeSpan(open_.data(), size_)) {
      if (!HasEnded(start)) Write(start);
    }
  }

  // The carried starts as records, each with its number and its time in full.
  absl::Span<const Word> words() const { return {words_.data(), word_count_}; }
  std::size_t count() const { return count_; }
  // False if some starts did not fit.
  bool is_complete() const { return is_complete_; }

  // The visitor interface of ReadRecord.
  void OnStart(const Start& start) {
    if (size_ == kMaxOpen) return static_cast<void>(is_complete_ = false);
    open_[size_++] = start;
  }
  void OnEnd(Word number, std::uint64_t /*ticks*/) {
    if (Start* const found = FindOpen(absl::MakeSpan(open_.data(), size_), number, &HasEnded))
      found->end = nullptr;
    while (size_ > 0 && HasEnded(open_[size_ - 1])) --size_;
  }
  void OnOther(Record /*record*/) {}

 private:
  static bool HasEnded(const Start& start) { return start.end == nullptr; }

  // Skips each short start that is followed at once by its own short end. Most events are like
  // that, and they need never go on the stack.
  static const Word* SkipLeaves(const Word* first, const Word* end, Position& position) {
    std::uint64_t ticks = 0;
    const Word* at = first;
    for (; end - at >= 2 && ((at[0] >> 30) | ((at[1] ^ kShortEndBit) >> kEndTickBits)) == 0;
         at += 2)
      ticks += LowBits(at[0], kStartTickBits) + (at[1] ^ kShortEndBit);
    position.ticks += ticks;
    position.number += (at - first) / 2;
    return at;
  }

  void Read(const Chunk& chunk) {
    const Word* const end = chunk.words + chunk.size;
    Position position = chunk.first;
    for (const Word* at = chunk.words; at != end;) {
      at = SkipLeaves(at, end, position);
      if (at != end) at = ReadRecord(at, end, position, *this);
    }
    for (const ForeignEnd* each = chunk.foreign_ends; each != nullptr; each = each->next)
      OnEnd(each->number, each->ticks);
  }

  void Write(const Start& start) {
    std::size_t most = WordsFor(sizeof(start.number)) + kMaxStartWords;
    start.ForEachDetail([&most](Record detail) { most += WordsFor(detail.bytes().size()); });
    if (most > kMaxWords - word_count_) return static_cast<void>(is_complete_ = false);
    Word* out = PutBytes(words_.data() + word_count_, Tag::kNumber, BytesOf(start.number));
    out = PutLongStart(out, start.subject);
    start.ForEachDetail([&out](Record detail) {
      if (detail.tag() != Tag::kStartTicks) out = PutBytes(out, detail.tag(), detail.bytes());
    });
    word_count_ = PutBytes(out, Tag::kStartTicks, BytesOf(start.ticks)) - words_.data();
    ++count_;
  }

  // A stack of the open events. An event that ends out of order is marked but stays in place, so
  // that the numbers stay sorted for FindOpen.
  std::array<Start, kMaxOpen> open_;
  std::size_t size_;
  std::array<Word, kMaxWords> words_;
  std::size_t word_count_;
  std::size_t count_;
  bool is_complete_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_OPEN_STARTS_H_
