// The form of a thread's log: a stream of 32-bit words that is only ever appended to.
//
// Touching fresh memory is most of what recording costs beyond the clock, so a usual event is two
// words. Each holds its time as the ticks since the start or end before it.
//
//   short start   | 00 | is_scope:1 | id:13 | ticks:16 |   with the keys of the operator before it
//   short end     | 01 | back:8 | ticks:22 |               `back` events have begun since its start
//   start         | tag:6 | id:26 |  | key:8 | backend:8 | ticks:16 |
//   any other     | tag:6 | length:26 |  and that many bytes
//
// Events are numbered by their place in the stream, and an end names its start's number, so the
// stream itself says what was inside what.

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

// The first bit of each is set, which tells them from the short forms.
enum class Tag : unsigned char {
  kOperator = 32,  // A start, with the operator's id.
  kScope,          // A start, with the Event::scope_id(). If that is zero, kName follows.

  // Details of the start that they follow, committed with it.
  kName,
  kGraphId,
  kInputs,      // As InputEncoder writes them.
  kSameInputs,  // How many words back in this chunk there is a kInputs that stands for it.
  kArgument,    // One of a scope's: an ArgumentRecord, its name, and any text.
  kFiber,       // The stack pointer of an operator that is not on its thread's own stack.
  kHostStack,   // The address of a StackFrame.
  kStack,       // Return addresses, and then the support::CodeVersion().
  kStartTicks,  // The start's time in full, where the difference does not fit.

  // Events without an end.
  kAllocation,
  kStep,
  kCounter,  // A CounterRecord, and the counter's name.

  // Records that are no events.
  kEnd,       // An EndRecord, where the short form does not fit.
  kForward,   // A sequence number for the innermost open event.
  kBackward,  // The same, for a backward event.
  kHandOver,
  kTakeOver,
  kNumber,  // The number of the next event, where the stream is not continuous.
};

// An end, and a token, have only the low bits of an event's number.
inline constexpr int kNumberBits = 28;
inline constexpr Word kNumberMask = (Word{1} << kNumberBits) - 1;

inline constexpr int kDataBits = 26;
inline constexpr Word kDataMask = (Word{1} << kDataBits) - 1;
inline constexpr int kKeyBits = 8;
inline constexpr Word kShortIdLimit = Word{1} << 13;
inline constexpr Word kShortScopeBit = Word{1} << 29;
inline constexpr Word kShortEndBit = Word{1} << 30;
inline constexpr int kStartTickBits = 16;
inline constexpr int kEndTickBits = 22;
inline constexpr Word kBackLimit = Word{1} << 8;
static_assert(Operator::kMaxCount <= kDataMask + 1);

// The most that a start without details, and an end, can take.
inline constexpr std::size_t kMaxStartWords = 5;
inline constexpr std::size_t kMaxEndWords = 4;

struct EndRecord {
  Word number;
  Word low_ticks;
  Word high_ticks;
};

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

struct CounterRecord {
  std::uint64_t ticks;
  std::uint64_t value_bits;  // Of a double.
};

struct ArgumentRecord {
  std::uint64_t value_bits;  // Of a number.
  Word kind;                 // A ScopeArgument::Kind.
  Word name_size;
};

// This thread has captured a ThreadState, for which `id` stands.
struct HandOverRecord {
  std::uint64_t ticks;
  std::uint64_t id;
};

// This thread is now inside `depth` ScopedThreadStates. If it has just entered one, `id` is that of
// the state's HandOverRecord. Otherwise it is zero.
struct TakeOverRecord {
  std::uint64_t id;
  std::uint64_t depth;
};

// What a reader must know to read on from some place in a log.
struct Position {
  std::uint64_t number = 0;  // Of the next event.
  std::uint64_t ticks = 0;   // Of the latest start or end.
  Word keys = 0;             // Of the latest operator.
};

// What a start is the start of.
struct Subject {
  std::uint8_t key_name_id() const { return static_cast<std::uint8_t>(keys >> kKeyBits); }
  std::uint8_t backend_name_id() const { return static_cast<std::uint8_t>(keys); }

  bool is_operator;
  Word id;
  Word keys;  // An operator's two name ids.
};

constexpr Word Head(Tag tag, Word data) { return (static_cast<Word>(tag) << kDataBits) | data; }
constexpr bool IsDetail(Tag tag) { return tag >= Tag::kName && tag <= Tag::kStartTicks; }
constexpr bool IsInstant(Tag tag) { return tag >= Tag::kAllocation && tag <= Tag::kCounter; }
constexpr bool IsShortStart(Word word) { return word < kShortEndBit; }
constexpr bool IsShortEnd(Word word) { return word >> 30 == 1; }
constexpr Word LowBits(Word word, int count) { return word & ((Word{1} << count) - 1); }
constexpr std::size_t WordsFor(std::size_t bytes) { return 1 + ((bytes + 3) / 4); }

template <class T>
std::string_view BytesOf(const T& value) {
  static_assert(std::has_unique_object_representations_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

// Each returns the end of what it wrote.

// The low bits of the last word are left for the ticks.
inline Word* PutLongStart(Word* out, Subject subject) {
  out[0] = Head(subject.is_operator ? Tag::kOperator : Tag::kScope, subject.id);
  out[1] = subject.keys << kStartTickBits;
  return out + 2;
}

// The record's bytes are `first` and then each of `more`.
template <class... Views>
Word* PutBytes(Word* out, Tag tag, std::string_view first, Views... more) {
  char* const begin = reinterpret_cast<char*>(out + 1);
  char* end = begin;
  for (const std::string_view part : {first, more...})
    end = std::copy(part.begin(), part.end(), end);
  out[0] = Head(tag, static_cast<Word>(end - begin));
  return out + WordsFor(end - begin);
}

// A view of one record that has a length.
class Record {
 public:
  explicit Record(const Word* words) : words_(words) {}

  Tag tag() const { return static_cast<Tag>(words_[0] >> kDataBits); }
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_ + 1), words_[0] & kDataMask};
  }
  const Word* end() const { return words_ + WordsFor(bytes().size()); }

  // The struct at the start of its bytes, and the text that follows that.
  template <class T>
  T As() const {
    T value;
    std::memcpy(&value, words_ + 1, sizeof(T));
    return value;
  }
  template <class T>
  std::string_view TextAfter() const {
    return bytes().substr(sizeof(T));
  }

 private:
  const Word* words_;
};

// A start and its details.
struct Start {
  static Record Follow(const Word* detail) {
    return Record(Record(detail).tag() == Tag::kSameInputs ? detail - detail[1] : detail);
  }

  template <class Visit>
  void ForEachDetail(Visit visit) const {
    for (const Word* at = details; at != end; at = Record(at).end()) visit(Follow(at));
  }

  // The detail with this tag, or a null view.
  std::string_view Detail(Tag tag) const {
    for (const Word* at = details; at != end; at = Record(at).end()) {
      if (Follow(at).tag() == tag) return Follow(at).bytes();
    }
    return {};
  }

  // For a scope or a graph.
  RepeatedScope Scope() const {
    if (subject.id != 0) return *FindScopeById(subject.id);
    RepeatedScope scope{Detail(Tag::kName), std::nullopt};
    if (const std::string_view id = Detail(Tag::kGraphId); !id.empty()) {
      std::memcpy(&scope.graph_id.emplace(), id.data(), id.size());
    }
    return scope;
  }

  Subject subject;
  std::uint64_t number;
  std::uint64_t ticks;
  const Word* details;
  const Word* end;
};

// Reads the record at `at`, with its details, and returns what follows. The visitor has
// OnStart(const Start&), OnEnd(Word low bits of the start's number, std::uint64_t ticks) and
// OnOther(Record).
template <class Visitor>
[[gnu::always_inline]] inline const Word* ReadRecord(const Word* at, const Word* end,
                                                     Position& position, Visitor& visitor) {
  const Word head = *at;
  if (IsShortEnd(head)) {
    const Word back = (head & ~kShortEndBit) >> kEndTickBits;
    position.ticks += LowBits(head, kEndTickBits);
    visitor.OnEnd(static_cast<Word>(position.number - 1 - back) & kNumberMask, position.ticks);
    return at + 1;
  }
  const Record record(at);
  if (record.tag() > Tag::kScope) {
    if (record.tag() == Tag::kEnd) {
      const auto ended = record.As<EndRecord>();
      position.ticks = (std::uint64_t{ended.high_ticks} << 32) | ended.low_ticks;
      visitor.OnEnd(ended.number, position.ticks);
    } else if (record.tag() == Tag::kNumber) {
      position.number = record.As<std::uint64_t>();
    } else {
      if (IsInstant(record.tag())) ++position.number;
      visitor.OnOther(record);
    }
    return record.end();
  }

  Subject subject{(head & kShortScopeBit) == 0, (head & ~kShortScopeBit) >> kStartTickBits,
                  position.keys};
  if (!IsShortStart(head)) {
    subject = {record.tag() == Tag::kOperator, head & kDataMask, *++at >> kStartTickBits};
    if (subject.is_operator) position.keys = subject.keys;
  }
  position.ticks += LowBits(*at, kStartTickBits);
  const Word* const details = ++at;
  for (; at != end && IsDetail(Record(at).tag()); at = Record(at).end()) {
    if (Record(at).tag() == Tag::kStartTicks) position.ticks = Record(at).As<std::uint64_t>();
  }
  visitor.OnStart(Start{subject, position.number++, position.ticks, details, at});
  return at;
}

// Reads all of `words`, which begin at `position`, and returns the position after them.
template <class Visitor>
Position ReadRecords(absl::Span<const Word> words, Position position, Visitor& visitor) {
  for (const Word* at = words.begin(); at != words.end();) {
    at = ReadRecord(at, words.end(), position, visitor);
  }
  return position;
}

// Finds the event that an end names. `open` is sorted by its elements' `number`, of which the end
// has only the low bits, so the latest event with those bits that has not ended is taken. Null if
// none.
template <class Open, class HasEnded>
Open* FindOpen(absl::Span<Open> open, Word low_bits, HasEnded has_ended) {
  constexpr std::uint64_t kPeriod = std::uint64_t{kNumberMask} + 1;
  if (open.empty()) return nullptr;
  std::uint64_t back = (open.back().number - low_bits) & kNumberMask;
  if (back == 0 && !has_ended(open.back())) return &open.back();
  for (; back <= open.back().number - open.front().number; back += kPeriod) {
    const std::uint64_t number = open.back().number - back;
    Open* const found = std::partition_point(
        open.begin(), open.end(), [number](const Open& each) { return each.number < number; });
    if (found->number == number && !has_ended(*found)) return found;
  }
  return nullptr;
}

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDS_H_
