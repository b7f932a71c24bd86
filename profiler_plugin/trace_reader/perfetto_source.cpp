// Decodes the protobuf packets of a Perfetto trace, and writes the equivalent Chrome trace JSON. It
// relies on JSON fragments that keyway's writer embeds: the "preamble", which is the JSON trace up
// to its first slice, and each track's description, which holds members such as "pid" and "tid".
//
// A "loose" event is one that is on no lane: a counter's value, or a placeholder for an event that
// was still running when a stream's batch was written. See docs/trace-format.md.

#include "keyway/profiler_plugin/trace_reader/perfetto_source.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/casts.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/trace_reader/byte_source.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

namespace pf = perfetto;
using support::JsonString;

constexpr std::size_t kChunkBytes = std::size_t{128} << 10;
constexpr std::size_t kMaxZerosInAPacket = 16;  // At its end, where only numbers can have any.
constexpr std::size_t kMaxPacketBytes = std::size_t{64} << 20;

// One field of a protobuf message.
struct Field {
  std::uint64_t number = 0;
  std::uint64_t value = 0;  // The value of a numeric field.
  std::string_view bytes;   // The contents of a string or a nested message.
};

std::optional<std::uint64_t> TakeVarint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < std::min<std::size_t>(bytes.size(), 10); ++i) {
    value |= std::uint64_t{static_cast<unsigned char>(bytes[i]) & 0x7FU} << (7 * i);
    if (static_cast<unsigned char>(bytes[i]) >= 0x80) continue;
    bytes.remove_prefix(i + 1);
    return value;
  }
  return std::nullopt;
}

// Takes a field off the front of `message`, unless it is malformed or not all there.
std::optional<Field> TakeField(std::string_view& message) {
  std::string_view rest = message;
  const std::optional<std::uint64_t> tag = TakeVarint(rest);
  if (!tag) return std::nullopt;
  Field field{*tag >> 3, 0, {}};
  const std::uint64_t type = *tag & 7;
  std::optional<std::uint64_t> number = type == pf::kFixed64 ? 8 : 4;
  if (type != pf::kFixed64 && type != pf::kFixed32) number = TakeVarint(rest);
  if (!number || (type != pf::kVarint && *number > rest.size())) return std::nullopt;
  if (type == pf::kVarint) {
    field.value = *number;
  } else {
    field.bytes = rest.substr(0, *number);
    if (type == pf::kFixed64) std::memcpy(&field.value, rest.data(), sizeof(field.value));
    rest.remove_prefix(*number);
  }
  message = rest;
  return field;
}

Field FindField(std::string_view message, std::uint64_t number) {
  while (const std::optional<Field> field = TakeField(message)) {
    if (field->number == number) return *field;
  }
  return {};
}

// The state of one sequence of packets, which holds the events of one track.
struct Sequence {
  // The interned text with this id, as JSON. An unknown id gives an empty JSON string.
  const std::string& Interned(pf::interned::Table table, std::uint64_t iid) {
    return texts.try_emplace({table, iid}, "\"\"").first->second;
  }

  support::HashMap<std::pair<std::uint64_t, std::uint64_t>, std::string> texts;
  std::string members;        // JSON members for every event on the track, from its description.
  std::uint64_t now_ns = 0;   // A packet's timestamp is the time since the previous packet.
  std::uint64_t last_id = 0;  // The "External id" of the latest operator or scope.
};

class PerfettoSource final : public ByteSource {
 public:
  explicit PerfettoSource(FileSource& file) : file_(file) {}

  std::size_t Read(char* out, std::size_t size) override {
    while (json_.size() < size && !has_ended_) ReadChunk();
    const std::size_t count = json_.copy(out, size);
    json_.erase(0, count);
    return count;
  }

 private:
  [[noreturn]] void FailDamaged() const {
    throw Error(file_.ErrorAt(position_, "this Perfetto trace is damaged. Copy the file again"));
  }

  // Appends the next part of the file to `bytes_`. A machine that goes down can leave zeros in
  // place of the last data, so zeros are held back until something else follows them.
  void ReadBytes() {
    std::string more(std::max(kChunkBytes, bytes_.size()), '\0');
    more.resize(file_.Read(more.data(), more.size()));
    has_ended_ = more.empty();
    const std::size_t data_size = more.find_last_not_of('\0') + 1;
    if (data_size > 0) {
      if (bytes_.size() + zeros_ > kMaxPacketBytes) FailDamaged();
      bytes_.append(std::exchange(zeros_, 0), '\0').append(more, 0, data_size);
    }
    zeros_ += more.size() - data_size;
    if (!has_ended_ || bytes_.empty() || zeros_ > kMaxZerosInAPacket) return;
    // The zeros are the last packet's own if they make it exactly whole.
    const std::string padded = bytes_ + std::string(zeros_, '\0');
    if (std::string_view rest = padded; TakeField(rest) && rest.empty()) bytes_ = padded;
  }

  void ReadChunk() {
    ReadBytes();
    std::string_view rest = bytes_;
    while (const std::optional<Field> packet = TakeField(rest)) {
      if (packet->number != pf::trace::kPacket) FailDamaged();
      ReadPacket(packet->bytes);
    }
    position_ += bytes_.size() - rest.size();
    bytes_.erase(0, bytes_.size() - rest.size());
    if (has_ended_) Finish();
  }

  void Finish() {
    // A file of version 0.2 has no mark at its end, so a cut shows only in what it leaves undone.
    const bool is_whole =
        bytes_.empty() &&
        (has_kind_ ? is_closed_ : open_slices_ == 0 && zeros_ <= kMaxZerosInAPacket);
    if (!has_preamble_ || (!is_whole && !is_stream_)) file_.FailCutOff();
    // Each event that never ended becomes a slice that lasts until the end of the trace.
    for (const auto& [track, members] : running_) {
      absl::StrAppend(&json_, ",\n{", members, ",\"keyway_lane\":", track, R"(},{"ph":"E")",
                      TimeMember(latest_ns_), ",\"keyway_lane\":", track, "}");
    }
    json_ += ']';
    if (!is_whole) {
      const auto seconds = static_cast<double>(latest_ns_ - std::min(first_ns_, latest_ns_)) / 1e9;
      const std::string warning = file_.ErrorAt(
          position_,
          absl::StrFormat("the stream ends here, %.3f s after its first event. Its program "
                          "was killed or is still running, or the file is cut off",
                          seconds));
      absl::StrAppend(&json_, R"(,"keyway":{"warnings":[)",
                      JsonString(absl::StripPrefix(warning, "keyway: ")), "]}");
    }
    json_ += '}';
  }

  void ReadPacket(std::string_view packet) {
    const std::uint64_t id = FindField(packet, pf::packet::kSequenceId).value;
    Sequence& sequence = sequences_[id];
    if (id == pf::kLooseSequence) sequence.now_ns = 0;
    std::string_view event;
    is_closed_ = false;
    while (const std::optional<Field> field = TakeField(packet)) {
      if (field->number == pf::packet::kTimestamp) sequence.now_ns += field->value;
      if (field->number == pf::packet::kTrackEvent) event = field->bytes;
      if (field->number == pf::packet::kInternedData) Intern(field->bytes, sequence);
      if (field->number == pf::packet::kChromeEvents) ReadMetadata(field->bytes);
      if (field->number == pf::packet::kSequenceFlags) sequence = {};
      if (field->number == pf::packet::kTrackDescriptor) {
        const std::uint64_t track = FindField(field->bytes, pf::track::kUuid).value;
        is_stream_ |= !has_kind_ && track >= pf::kFirstStreamUuid;
        const std::string_view members = FindField(field->bytes, pf::track::kDescription).bytes;
        sequence.members = absl::StrCat(members, ",\"keyway_lane\":", track);
        if (id == 0 && absl::StartsWith(members, "\"ph\"")) loose_tracks_[track] = members;
      }
      if (field->number == pf::packet::kClockSnapshot) {
        const std::string_view clock = FindField(field->bytes, pf::clock::kInSnapshot).bytes;
        sequence.now_ns = FindField(clock, pf::clock::kTimestamp).value;
      }
    }
    if (!packet.empty() || (!event.empty() && !has_preamble_)) FailDamaged();
    latest_ns_ = std::max(latest_ns_, sequence.now_ns);
    if (event.empty()) return;
    first_ns_ = std::min(first_ns_, sequence.now_ns);
    id == pf::kLooseSequence ? ReadLooseEvent(event, sequence.now_ns) : WriteEvent(event, sequence);
  }

  static std::string TimeMember(std::uint64_t ns) {
    return absl::StrCat(",\"ts\":", ns / 1000, ".", absl::Dec(ns % 1000, absl::kZeroPad3));
  }

  // Writes a counter's value, or keeps track of a placeholder for a running event. A placeholder
  // that ends is discarded, since the real event has then been written to the trace.
  void ReadLooseEvent(std::string_view event, std::uint64_t ns) {
    const std::uint64_t type = FindField(event, pf::event::kType).value;
    const auto track = loose_tracks_.find(FindField(event, pf::event::kTrackUuid).value);
    if (track == loose_tracks_.end()) return;
    if (type == pf::event::kCounter) {
      const auto value =
          absl::bit_cast<double>(FindField(event, pf::event::kRealCounterValue).value);
      absl::StrAppend(&json_, ",\n{", track->second, TimeMember(ns), R"(,"args":{"value":)",
                      JsonOf(value), "}}");
    }
    if (type == pf::event::kBegin) running_[track->first] = track->second + TimeMember(ns);
    if (type == pf::event::kEnd) running_.erase(track->first);
  }

  void ReadMetadata(std::string_view bundle) {
    const std::string_view metadata = FindField(bundle, pf::chrome_events::kMetadata).bytes;
    const std::string_view name = FindField(metadata, pf::metadata::kName).bytes;
    const std::string_view text = FindField(metadata, pf::metadata::kStringValue).bytes;
    if (name == pf::kPreambleName) ReadPreamble(text);
    if (name == pf::kEndName) is_closed_ = true;
    if (name != pf::kKindName) return;
    has_kind_ = true;
    is_stream_ = text == pf::kStream;
  }

  void ReadPreamble(std::string_view text) {
    is_stream_ |= has_preamble_ && !has_kind_;
    // A stream may have several preambles. A later one closes the current array of events, and
    // continues the same top-level object, repeating its keys.
    if (std::exchange(has_preamble_, true) && absl::ConsumePrefix(&text, "{")) json_ += "],";
    json_ += text;
    if (absl::EndsWith(json_, "[")) json_ += "{}";  // So that every event can start with a comma.
  }

  static std::string ValueOf(std::string_view text) {
    return pf::IsJsonText(text) ? std::string(text) : JsonString(text);
  }

  static void Intern(std::string_view tables, Sequence& sequence) {
    while (const std::optional<Field> entry = TakeField(tables)) {
      const std::string_view text = FindField(entry->bytes, pf::interned::kText).bytes;
      sequence.texts[{entry->number, FindField(entry->bytes, pf::interned::kIid).value}] =
          entry->number == pf::interned::kStrings ? ValueOf(text) : JsonString(text);
    }
  }

  void WriteEvent(std::string_view event, Sequence& sequence) {
    const std::uint64_t type = FindField(event, pf::event::kType).value;
    const bool is_async = absl::StrContains(sequence.members, "\"id\"");
    const char* phase = type == pf::event::kBegin ? (is_async ? "b" : "B") : (is_async ? "e" : "E");
    if (type == pf::event::kInstant) phase = "i";
    if (type == pf::event::kBegin) ++open_slices_;
    if (type == pf::event::kEnd) --open_slices_;
    absl::StrAppend(&json_, ",\n{\"ph\":\"", phase, "\",", sequence.members,
                    TimeMember(sequence.now_ns));
    if (type == pf::event::kEnd) return static_cast<void>(json_ += '}');

    const std::string& category = sequence.Interned(
        pf::interned::kCategories, FindField(event, pf::event::kCategoryIid).value);
    absl::StrAppend(
        &json_, ",\"cat\":", category, ",\"name\":",
        sequence.Interned(pf::interned::kNames, FindField(event, pf::event::kNameIid).value),
        ",\"args\":{");
    // The writer omits an operator's or scope's "External id" if it is one more than the last.
    const bool has_id = category == "\"cpu_op\"" || category == "\"user_annotation\"";
    if (has_id) ++sequence.last_id;
    while (const std::optional<Field> field = TakeField(event)) {
      if (field->number == pf::event::kAnnotation) WriteArgument(field->bytes, sequence);
    }
    if (has_id) absl::StrAppend(&json_, "\"External id\":", sequence.last_id, ",");
    if (json_.back() == ',') json_.pop_back();
    json_ += "}}";
  }

  void WriteArgument(std::string_view annotation, Sequence& sequence) {
    const std::optional<Field> name = TakeField(annotation);
    const std::optional<Field> value = TakeField(annotation);
    if (!name || !value) FailDamaged();
    const std::string& key = sequence.Interned(pf::interned::kAnnotationNames, name->value);
    if (key == "\"External id\"") return static_cast<void>(sequence.last_id = value->value);
    absl::StrAppend(&json_, key, ":", JsonOf(*value, sequence), ",");
  }

  static std::string JsonOf(double real) {
    return std::isfinite(real) ? support::FormatDouble(real) : "null";
  }

  static std::string JsonOf(const Field& value, Sequence& sequence) {
    switch (value.number) {
      case pf::annotation::kBool:
        return value.value != 0 ? "true" : "false";
      case pf::annotation::kUnsigned:
        return absl::StrCat(value.value);
      case pf::annotation::kInt:
        return absl::StrCat(static_cast<std::int64_t>(value.value));
      case pf::annotation::kDouble:
        return JsonOf(absl::bit_cast<double>(value.value));
      case pf::annotation::kStringIid:
        return sequence.Interned(pf::interned::kStrings, value.value);
      default:
        return ValueOf(value.bytes);
    }
  }

  FileSource& file_;
  std::string bytes_;  // Input that does not yet make a whole packet.
  std::string json_;   // Output that Read has not yet returned.
  std::uint64_t position_ = pf::kSignature.size();
  support::HashMap<std::uint64_t, Sequence> sequences_;
  // The JSON members of each track that has loose events, by the track's uuid.
  support::HashMap<std::uint64_t, std::string> loose_tracks_;
  // The JSON members of each placeholder that has begun and not ended, by its track's uuid.
  std::map<std::uint64_t, std::string> running_;
  std::uint64_t zeros_ = 0;  // How many zeros ReadBytes is holding back.
  std::uint64_t first_ns_ = UINT64_MAX;
  std::uint64_t latest_ns_ = 0;
  std::int64_t open_slices_ = 0;
  bool has_kind_ = false;  // Whether the file says what it is, and so also marks its end.
  bool is_stream_ = false;
  bool is_closed_ = false;  // Whether the latest packet is that mark.
  bool has_preamble_ = false;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<ByteSource> PerfettoAsJson(FileSource& file) {
  return std::make_unique<PerfettoSource>(file);
}

}  // namespace keyway::profiler::internal
