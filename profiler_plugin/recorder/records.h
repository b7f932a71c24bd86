// The form of a thread's log: a stream of 32-bit words that is only ever appended to.
//
// A start or an end is three words: a head, and the ticks. Every other record is a head that holds
// a length, and that many bytes. Events are numbered by their place in the stream, and an end names
// its start's number, so the stream itself says what was inside what.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDS_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <type_traits>

#include "absl/types/span.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/operator.h"

namespace keyway::profiler::internal {

using Word = std::uint32_t;

enum class Tag : unsigned char {
  // Timed records, each with something else in its head's data.
  kOperator,  // The operator's id and its Event::key_name_id().
  kScope,     // The Event::scope_id(). If that is zero, kName and perhaps kGraphId follow.
  kEnd,       // The number of the start.
  // Details of the start that they follow, committed with it.
  kName,
  kGraphId,
  kInputs,
  kFiber,      // The stack pointer of an operator that is not on its thread's own stack.
  kHostStack,  // The address of a StackFrame.
  kStack,      // Return addresses, and then the support::CodeVersion().
  // Events without an end.
  kAllocation,
  kStep,
  // A sequence number for the innermost open event.
  kForward,
  kBackward,
  // The number of the next event, where the stream is not continuous.
  kNumber,
};

inline constexpr int kDataBits = 28;
inline constexpr Word kDataMask = (Word{1} << kDataBits) - 1;
inline constexpr int kKeyBits = 8;
inline constexpr std::size_t kTimedWords = 3;
static_assert(2 * kTimedWords * sizeof(Word) == 24, "a plain event");
static_assert(Operator::kMaxCount << kKeyBits <= kDataMask + 1);

struct AllocationRecord {
  std::uint64_t ticks;
  std::uint64_t address;
  std::int64_t bytes;
  std::int64_t device;
};

struct StepRecord {
  std::uint64_t ticks;
  std::int64_t finished_step;
};

constexpr Word Head(Tag tag, Word data) { return (static_cast<Word>(tag) << kDataBits) | data; }
constexpr bool IsDetail(Tag tag) { return tag >= Tag::kName && tag <= Tag::kStack; }
constexpr std::size_t WordsFor(std::string_view bytes) { return 1 + ((bytes.size() + 3) / 4); }

template <class T>
std::string_view BytesOf(const T& value) {
  static_assert(std::has_unique_object_representations_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

// Each returns the end of what it wrote.
inline Word* PutTimed(Word* out, Word head, std::uint64_t ticks) {
  out[0] = head;
  std::memcpy(out + 1, &ticks, sizeof(ticks));
  return out + kTimedWords;
}
inline Word* PutBytes(Word* out, Tag tag, std::string_view bytes) {
  out[0] = Head(tag, static_cast<Word>(bytes.size()));
  std::memcpy(out + 1, bytes.data(), bytes.size());
  return out + WordsFor(bytes);
}

// A view of one record in a log.
class Record {
 public:
  explicit Record(const Word* words) : words_(words) {}

  Tag tag() const { return static_cast<Tag>(words_[0] >> kDataBits); }
  Word data() const { return words_[0] & kDataMask; }
  const Word* begin() const { return words_; }
  const Word* end() const {
    return words_ + (tag() <= Tag::kEnd ? kTimedWords : WordsFor(bytes()));
  }

  std::string_view bytes() const { return {reinterpret_cast<const char*>(words_ + 1), data()}; }
  template <class T>
  T As() const {
    T value;
    std::memcpy(&value, words_ + 1, sizeof(T));
    return value;
  }

  bool has_ticks() const {
    return tag() <= Tag::kEnd || tag() == Tag::kAllocation || tag() == Tag::kStep;
  }
  std::uint64_t ticks() const { return As<std::uint64_t>(); }
  std::uint32_t operator_id() const { return data() >> kKeyBits; }
  std::uint8_t key_name_id() const { return static_cast<std::uint8_t>(data()); }

 private:
  const Word* words_;
};

// A start and its details.
struct Start {
  // The detail with this tag, or a null view.
  std::string_view Detail(Tag tag) const {
    for (const Word* at = record.end(); at != end; at = Record(at).end()) {
      if (Record(at).tag() == tag) return Record(at).bytes();
    }
    return {};
  }

  // For a scope or a graph.
  RepeatedScope Scope() const {
    if (record.data() != 0) return *FindScopeById(record.data());
    RepeatedScope scope{Detail(Tag::kName), std::nullopt};
    if (const std::string_view id = Detail(Tag::kGraphId); !id.empty()) {
      std::memcpy(&scope.graph_id.emplace(), id.data(), id.size());
    }
    return scope;
  }

  Record record;
  const Word* end;
  std::uint64_t number;
};

// Reads the record at `at`, with its details, and returns what follows. `number` is that of the
// next event. The visitor has OnStart(const Start&), OnEnd(Record) and OnOther(Record).
template <class Visitor>
const Word* ReadRecord(const Word* at, const Word* end, std::uint64_t& number, Visitor& visitor) {
  const Record record(at);
  const Tag tag = record.tag();
  at = record.end();
  if (tag == Tag::kEnd) {
    visitor.OnEnd(record);
  } else if (tag < Tag::kEnd) {
    while (at != end && IsDetail(Record(at).tag())) at = Record(at).end();
    visitor.OnStart(Start{record, at, number++});
  } else {
    if (tag == Tag::kNumber) number = record.As<std::uint64_t>();
    if (tag == Tag::kAllocation || tag == Tag::kStep) ++number;
    visitor.OnOther(record);
  }
  return at;
}

// Finds the event that an end names. `open` is sorted by its elements' `number`, of which the end
// has only the low bits, so the latest event with those bits that has not ended is taken. Null if
// none.
template <class Open, class HasEnded>
Open* FindOpen(absl::Span<Open> open, Word low_bits, HasEnded has_ended) {
  constexpr std::uint64_t kPeriod = std::uint64_t{kDataMask} + 1;
  if (open.empty()) return nullptr;
  std::uint64_t back = (open.back().number - low_bits) & kDataMask;
  if (back == 0 && !has_ended(open.back())) return &open.back();
  for (; back <= open.back().number - open.front().number; back += kPeriod) {
    const std::uint64_t number = open.back().number - back;
    Open* const found = std::partition_point(
        open.begin(), open.end(), [number](const Open& each) { return each.number < number; });
    if (found->number == number && !has_ended(*found)) return found;
  }
  return nullptr;
}

// Reads all of `words`, whose first event has this number.
template <class Visitor>
void ReadRecords(absl::Span<const Word> words, std::uint64_t number, Visitor& visitor) {
  for (const Word* at = words.begin(); at != words.end();) {
    at = ReadRecord(at, words.end(), number, visitor);
  }
}

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDS_H_
