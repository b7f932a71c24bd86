// The parts of Perfetto's protobuf format that keyway writes and reads back. Each namespace holds
// the field numbers of a message in perfetto_trace.proto. docs/trace-format.md says how they are
// used. An "iid" is the id of an interned string, and is valid within one packet sequence.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_PERFETTO_FORMAT_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_PERFETTO_FORMAT_H_

#include <cstdint>
#include <string_view>

namespace keyway::profiler::internal::perfetto {

enum WireType : unsigned char { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

namespace trace {
enum : unsigned char { kPacket = 1 };
}
namespace packet {
enum : unsigned char {
  kChromeEvents = 5,
  kClockSnapshot = 6,
  kTimestamp = 8,
  kSequenceId = 10,
  kTrackEvent = 11,
  kInternedData = 12,
  kSequenceFlags = 13,
  kDefaults = 59,
  kTrackDescriptor = 60,
};
inline constexpr int kIncrementalStateCleared = 1;
}  // namespace packet
namespace chrome_events {
enum : unsigned char { kMetadata = 2 };
}
namespace metadata {
enum : unsigned char { kName = 1, kStringValue = 2 };
}
namespace defaults {
enum : unsigned char { kTrackEvent = 11, kClockId = 58 };
}
namespace clock {
enum : unsigned char { kId = 1, kTimestamp = 2, kIsIncremental = 3 };
inline constexpr int kInSnapshot = 1;   // The field number of ClockSnapshot.clocks.
inline constexpr int kBootTime = 6;     // The id of Perfetto's default clock.
inline constexpr int kOfSequence = 64;  // The first id for a clock that is private to one sequence.
}  // namespace clock
namespace track {
enum : unsigned char {
  kUuid = 1,
  kName = 2,
  kProcess = 3,
  kThread = 4,
  kParentUuid = 5,
  kCounter = 8,
  kDescription = 14
};
// Fields of the nested ProcessDescriptor and ThreadDescriptor.
enum : unsigned char { kPid = 1, kTid = 2, kThreadName = 5, kProcessName = 6 };
inline constexpr int kCounterUnit = 3;  // The field number of CounterDescriptor.unit.
inline constexpr int kUnitBytes = 3;    // That field's value for bytes.
}  // namespace track
namespace event {
enum : unsigned char {
  kCategoryIid = 3,
  kAnnotation = 4,
  kType = 9,
  kNameIid = 10,
  kTrackUuid = 11,
  kCounterValue = 12,
  kCategory = 22,
  kName = 23,
  kCounterTrackUuid = 31,
  kRealCounterValue = 44,
  kFlowId = 47,
  kTerminatingFlowId = 48,
};
enum Type : unsigned char { kBegin = 1, kEnd = 2, kInstant = 3, kCounter = 4 };
}  // namespace event
namespace annotation {
enum : unsigned char {
  kNameIid = 1,
  kBool = 2,
  kUnsigned = 3,
  kInt = 4,
  kDouble = 5,
  kString = 6,
  kStringIid = 17
};
}
namespace interned {
enum Table : unsigned char { kCategories = 1, kNames = 2, kAnnotationNames = 3, kStrings = 29 };
enum : unsigned char { kIid = 1, kText = 2 };
}  // namespace interned

// The id of the sequence for "loose" events, such as counter samples, which belong to no lane's
// sequence. Each loose event has an absolute time, names its track, and uses no interned strings.
inline constexpr int kLooseSequence = 1 << 30;

// The first packet of keyway's files: metadata with the name "keyway.format" and the value "1".
inline constexpr std::string_view kSignature =
    "\x0A\x16\x2A\x14\x12\x12\x0A\x0Dkeyway.format\x12\x01"
    "1";

// The names of two more metadata entries. The first follows the signature, and is kExport or
// kStream. The second is the last packet of a file that its writer finished. Version 0.2 wrote
// neither.
inline constexpr std::string_view kKindName = "keyway.kind";
inline constexpr std::string_view kEndName = "keyway.end";
inline constexpr std::string_view kExport = "export";
inline constexpr std::string_view kStream = "stream";

// A stream's tracks have uuids from here up, and an export's are below.
inline constexpr std::uint64_t kFirstStreamUuid = std::uint64_t{1} << 32;

// The name of the metadata entry that holds the preamble: the text that the same trace would start
// with in JSON, up to its first slice. A stream writes the entry again whenever it has new threads
// or losses to report.
inline constexpr std::string_view kPreambleName = "keyway.preamble";

// Whether a reader should take an annotation's text as JSON, such as a list of shapes. The writer
// quotes any ordinary text that would pass this test.
constexpr bool IsJsonText(std::string_view text) {
  return text == "null" || (!text.empty() && (text[0] == '[' || text[0] == '{' || text[0] == '"'));
}

}  // namespace keyway::profiler::internal::perfetto

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_PERFETTO_FORMAT_H_
