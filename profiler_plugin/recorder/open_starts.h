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
#include "keyway/profiler_plugin/recorder/open_events.h"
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
    open_.Clear();
    word_count_ = count_ = 0;
    is_complete_ = true;
    if (carried != nullptr) Read(*carried);
    Read(oldest);
    for (const OpenStart& start : open_) {
      if (!start.has_ended) Write(start);
    }
  }

  // The carried starts as records, each with its number and its time in full.
  absl::Span<const Word> words() const { return {words_.data(), word_count_}; }
  std::size_t count() const { return count_; }
  // False if some starts did not fit.
  bool is_complete() const { return is_complete_; }

  // The visitor interface of ReadRecord.
  void OnStart(const Start& start) { is_complete_ &= open_.Push({start, false}); }
  void OnEnd(Word number, std::uint64_t /*ticks*/) {
    if (OpenStart* const found = open_.Find(number)) open_.Remove(*found);
  }
  void OnOther(Record /*record*/) {}

 private:
  void Read(const Chunk& chunk) {
    const Word* const end = chunk.words + chunk.size;
    Position position = chunk.first;
    for (const Word* at = chunk.words; at != end;) {
      at = ReadLeaves(at, end, position, [](auto... /*leaf*/) {});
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

  OpenEvents<OpenStart, kMaxOpen> open_;
  std::array<Word, kMaxWords> words_;
  std::size_t word_count_;
  std::size_t count_;
  bool is_complete_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_OPEN_STARTS_H_
