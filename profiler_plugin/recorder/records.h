// The format of a thread's log: a sequence of 32-bit words that is only ever appended to.
//
// After reading the clock, touching fresh memory is the main cost of recording. So a usual event
// takes only two words, a start and an end. Each holds its time as the ticks since the previous
// start or end.
//
//   short start   | 00 | is_scope:1 | id:13 | ticks:16 |   with the keys of the operator before it
//   short end     | 01 | back:8 | ticks:22 |               `back` events have begun since its start
//   start         | tag:6 | id:26 |  | key:8 | backend:8 | ticks:16 |
//   any other     | tag:6 | length:26 |  and that many bytes
//
// Events are numbered in the order in which they start, and an end names its event's number. So the
// order of the records is enough to tell which event was inside which.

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

// The type of a record. The top bit of each tag is set, which distinguishes it from the short
// forms.
enum class Tag : unsigned char {
  kOperator = 32,  // A start, with the operator's id.
  kScope,          // A start, with the Event::scope_id(). If that is zero, kName follows.

  // Details. Each describes the start that it follows, and is committed with that start.
  kName,        // The name of a scope that has no id.
  kGraphId,     // The Event::graph_id() of a graph that has no scope id.
  kInputs,      // An operator's inputs: their InputDigest, and what InputEncoder writes.
  kSameInputs,  // The distance in words back to an equal kInputs in the same chunk.
  kArgument,    // One argument of a scope: an ArgumentRecord, its name, and any text.
  kFiber,       // The stack pointer of an operator that is not on its thread's own stack.
  kHostStack,   // The address of the StackFrame that the event came with.
  kStack,       // Return addresses, and then the support::CodeVersion().
  kStartTicks,  // The start's time in full, where the difference does not fit.

  // Instants, which are events without an end.
  kAllocation,  // An AllocationRecord, and perhaps AllocationExtras.
  kStep,        // A StepRecord.
  kCounter,     // A CounterRecord, and the counter's name.

  // Records that are not events, and so take no number.
  kEnd,       // An EndRecord, where the short form does not fit.
  kForward,   // A sequence number for the innermost open event.
  kBackward,  // The same, for a backward event.
  kHandOver,  // A HandOverRecord.
  kTakeOver,  // A TakeOverRecord.
  kReroute,   // A RerouteRecord.
  kNumber,    // The number of the next event. Carried starts need it: see open_starts.h.
};

// An end, and a token, have only the low bits of an event's number.
inline constexpr int kNumberBits = 28;
inline constexpr Word kNumberMask = (Word{1} << kNumberBits) - 1;
// A token has one bit more, into which the number may carry. The bits above that name the log.
inline constexpr int kTokenShift = kNumberBits + 1;
constexpr std::uint64_t PrefixOf(std::uint64_t token) {
  return token >> kTokenShift << kTokenShift;
}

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

// The most words that a start takes, with its kStartTicks but no other detail, and that an end
// takes.
inline constexpr std::size_t kMaxStartWords = 5;
inline constexpr std::size_t kMaxEndWords = 4;

struct EndRecord {
  Word number;
  Word low_ticks;
  Word high_ticks;
};

// Touching fresh memory is a large part of an allocation's cost, so this has no padding.
#pragma pack(push, 4)
struct AllocationRecord {
  std::uint64_t ticks;
  std::uint64_t address;
  std::int64_t bytes;
  std::int32_t device;
  std::int64_t allocated;  // As in AllocationDetails.
};
#pragma pack(pop)

// It follows an AllocationRecord, unless it would have these values.
struct AllocationExtras {
  std::int64_t reserved = -1;
  std::int64_t failed_bytes = 0;  // An allocation that failed has no address and no other bytes.
  const StackFrame* stack = nullptr;
};

struct StepRecord {
  std::uint64_t ticks;
  std::int64_t finished_step;
};

struct CounterRecord {
  std::uint64_t ticks;
  std::uint64_t value_bits;  // The bits of a double.
};

struct ArgumentRecord {
  std::uint64_t value_bits;  // The bits of the value, if it is a number.
  Word kind;                 // A ScopeArgument::Kind.
  Word name_size;
};

// A hand-over: this thread has called ThreadState::Capture(). `id` identifies that call.
struct HandOverRecord {
  std::uint64_t ticks;
  std::uint64_t id;
};

// A take-over, which is the worker's side of a hand-over. This thread is now inside `depth`
// ScopedThreadStates. If it has just entered one, `id` is the id in that state's HandOverRecord. If
// it has just left one, `id` is zero.
struct TakeOverRecord {
  std::uint64_t id;
  std::uint64_t depth;
};

// The innermost open call of an operator has been sent on to a backend, or to its fallback.
struct RerouteRecord {
  Word operator_id;
  std::uint16_t backend_name_id;
  std::uint16_t falls_back;
};

// The state that a reader needs in order to start reading at some place in a log.
struct Position {
  std::uint64_t number = 0;  // The number of the next event.
  std::uint64_t ticks = 0;   // The time of the latest start or end.
  Word keys = 0;             // The Subject::keys of the latest operator.
};

// The operator or scope that a start record is about.
struct Subject {
  std::uint8_t key_name_id() const { return static_cast<std::uint8_t>(keys >> kKeyBits); }
  std::uint8_t backend_name_id() const { return static_cast<std::uint8_t>(keys); }

  bool is_operator;
  Word id;    // An Operator::id() or an Event::scope_id().
  Word keys;  // For an operator, the name ids of its key and its backend.
};

constexpr Word Head(Tag tag, Word data) { return (static_cast<Word>(tag) << kDataBits) | data; }
constexpr bool IsDetail(Tag tag) { return tag >= Tag::kName && tag <= Tag::kStartTicks; }
constexpr bool IsInstant(Tag tag) { return tag >= Tag::kAllocation && tag <= Tag::kCounter; }
constexpr bool IsShortStart(Word word) { return word < kShortEndBit; }
constexpr bool IsShortEnd(Word word) { return word >> 30 == 1; }
constexpr Word LowBits(Word word, int count) { return word & ((Word{1} << count) - 1); }
// These records begin with their time in ticks.
constexpr bool IsTimed(Tag tag) { return IsInstant(tag) || tag == Tag::kHandOver; }
// The subject of a short start, from the bits above its ticks.
constexpr Subject ShortSubject(Word bits, const Position& position) {
  return {bits < kShortIdLimit, bits % kShortIdLimit, position.keys};
}
constexpr std::size_t WordsFor(std::size_t bytes) { return 1 + ((bytes + 3) / 4); }

template <class T>
std::string_view BytesOf(const T& value) {
  static_assert(std::has_unique_object_representations_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

// Each Put function returns the end of what it wrote.

// The low bits of the last word are left for the ticks.
inline Word* PutLongStart(Word* out, Subject subject) {
  out[0] = Head(subject.is_operator ? Tag::kOperator : Tag::kScope, subject.id);
  out[1] = subject.keys << kStartTickBits;
  return out + 2;
}

// The record's bytes are `first` and then each of `more`.
template <class... Views>
[[gnu::always_inline]] inline Word* PutBytes(Word* out, Tag tag, std::string_view first,
                                             Views... more) {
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

  // The struct at the start of the record's bytes.
  template <class T>
  T As() const {
    T value;
    std::memcpy(&value, words_ + 1, sizeof(T));
    return value;
  }
  // The text that follows that struct.
  template <class T>
  std::string_view TextAfter() const {
    return bytes().substr(sizeof(T));
  }

 private:
  const Word* words_;
};

inline AllocationExtras ExtrasOf(Record allocation) {
  AllocationExtras extras;
  allocation.TextAfter<AllocationRecord>().copy(reinterpret_cast<char*>(&extras), sizeof(extras));
  return extras;
}

// A start and its details.
struct Start {
  // The record at `detail` or, if that is a kSameInputs, the kInputs that it refers to.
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

  // An operator's inputs, as InputEncoder wrote them. Empty if they were not recorded.
  std::string_view Inputs() const {
    const std::string_view bytes = Detail(Tag::kInputs);
    return bytes.substr(std::min(bytes.size(), sizeof(std::uint64_t)));
  }

  // Their InputDigest, or zero.
  std::uint64_t InputsDigest() const {
    std::uint64_t digest = 0;
    if (const std::string_view bytes = Detail(Tag::kInputs); !bytes.empty())
      std::memcpy(&digest, bytes.data(), sizeof(digest));
    return digest;
  }

  // The name and graph id of a start that is not an operator's.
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

  Subject subject = ShortSubject(head >> kStartTickBits, position);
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

// Most events are leaves: a short start that is followed at once by its own short end.
[[gnu::always_inline]] inline bool StartsWithLeaf(const Word* at, const Word* end) {
  return at < end - 1 && IsShortStart(at[0]) && at[1] - kShortEndBit < Word{1} << kEndTickBits;
}

// Reads the leaves that are at `at` and end by the time `until`, and returns what follows. It calls
// `visit(the subject's bits, the ticks of the start, the ticks of the end)` for each. See
// ShortSubject.
template <class Visit>
[[gnu::always_inline]] inline const Word* ReadLeaves(const Word* at, const Word* end,
                                                     Position& position, Visit visit,
                                                     std::uint64_t until = UINT64_MAX) {
  const Word* const first = at;
  std::uint64_t ticks = position.ticks;
  for (; StartsWithLeaf(at, end); at += 2) {
    const std::uint64_t start = ticks + LowBits(at[0], kStartTickBits);
    if (start + (at[1] - kShortEndBit) > until) break;
    ticks = start + (at[1] - kShortEndBit);
    visit(at[0] >> kStartTickBits, start, ticks);
  }
  position.ticks = ticks;
  position.number += (at - first) / 2;
  return at;
}

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDS_H_
