#include "keyway/profiler_plugin/output/perfetto/perfetto_sequence.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "absl/base/casts.h"
#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/json.h"
#include "keyway/profiler_plugin/output/perfetto/proto_writer.h"
#include "keyway/profiler_plugin/output/timeline/trace_args.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {

namespace pf = perfetto;

namespace {

// Writes an annotation's value, if the variant holds a number.
template <class Variant>
bool TryEncodeNumber(const Variant& value, ProtoWriter& out) {
  if (const auto* const integer = std::get_if<std::int64_t>(&value)) {
    out.Varint(pf::annotation::kInt, static_cast<std::uint64_t>(*integer));
  } else if (const auto* const large = std::get_if<std::uint64_t>(&value)) {
    out.Varint(pf::annotation::kUnsigned, *large);
  } else if (const auto* const real = std::get_if<double>(&value)) {
    out.Fixed64(pf::annotation::kDouble, absl::bit_cast<std::uint64_t>(*real));
  } else {
    return false;
  }
  return true;
}

}  // namespace

void PerfettoSequence::Start(std::string_view track, std::uint64_t uuid, std::uint64_t now_ns) {
  now_ns_ = now_ns;
  const auto clock = [&](int id) {
    out_.Message(pf::clock::kInSnapshot, [&] {
      out_.Varint(pf::clock::kId, id);
      out_.Varint(pf::clock::kTimestamp, now_ns);
      if (id == pf::clock::kOfSequence) out_.Varint(pf::clock::kIsIncremental, 1);
    });
  };
  out_.Message(pf::trace::kPacket, [&] {
    out_.Varint(pf::packet::kSequenceId, id_);
    out_.Varint(pf::packet::kSequenceFlags, pf::packet::kIncrementalStateCleared);
    out_.Message(pf::packet::kDefaults, [&] {
      out_.Varint(pf::defaults::kClockId, pf::clock::kOfSequence);
      out_.Message(pf::defaults::kTrackEvent, [&] { out_.Varint(pf::event::kTrackUuid, uuid); });
    });
    out_.Message(pf::packet::kClockSnapshot, [&] {
      clock(pf::clock::kOfSequence);
      clock(pf::clock::kBootTime);
    });
  });
  out_.Message(pf::trace::kPacket, [&] {
    out_.Varint(pf::packet::kSequenceId, id_);
    out_.Bytes(pf::packet::kTrackDescriptor, track);
  });
}

void PerfettoSequence::Intern(pf::interned::Table table, std::uint64_t iid, std::string_view text) {
  newly_interned_.Message(table, [&] {
    newly_interned_.Varint(pf::interned::kIid, iid);
    newly_interned_.Bytes(pf::interned::kText, support::ValidUtf8(text));
  });
}

Id PerfettoSequence::InternName(Id name) {
  const auto [entry, is_new] = name_iids_.try_emplace(name, name_iids_.size() + 1);
  if (is_new) Intern(pf::interned::kNames, entry->second, data_.strings[name]);
  return entry->second;
}

void PerfettoSequence::EncodeText(std::string_view text, ProtoWriter& out) {
  // Stop interning at a limit. Strings that never repeat would otherwise fill the memory of this
  // writer and of every reader.
  constexpr std::size_t kMaxInterned = 1 << 16;
  if (text.empty() || texts_.size() == kMaxInterned)
    return out.Bytes(pf::annotation::kString, support::ValidUtf8(text));
  const std::size_t known = texts_.size();
  const Id iid = texts_.Add(text);
  if (iid == known) Intern(pf::interned::kStrings, iid, text);
  out.Varint(pf::annotation::kStringIid, iid);
}

std::uint64_t PerfettoSequence::KeyIid(std::string_view key) {
  const std::size_t known = keys_.size();
  const Id id = keys_.Add(key);
  if (id == known) Intern(pf::interned::kAnnotationNames, kArgNames.size() + 1 + id, key);
  return kArgNames.size() + 1 + id;
}

void PerfettoSequence::Argument(Id name, ArgumentTable::Value value) {
  std::uint64_t& iid = argument_iids_[name];
  if (iid == 0) iid = KeyIid(absl::StrCat(kScopeArgumentPrefix, data_.strings[name]));
  out_.Message(pf::event::kAnnotation, [&] {
    out_.Varint(pf::annotation::kNameIid, iid);
    if (TryEncodeNumber(value, out_)) return;
    const std::string& text = data_.strings[std::get<Id>(value)];
    pf::IsJsonText(text) ? EncodeText(JsonString(text), out_) : EncodeText(text, out_);
  });
}

std::string PerfettoSequence::Encode(SharedArgs args) {
  ProtoWriter out;
  for (const SharedArgs::Argument& one : args.Expand(data_)) {
    const std::uint64_t iid = KeyIid(one.key);
    out.Message(pf::event::kAnnotation, [&] {
      out.Varint(pf::annotation::kNameIid, iid);
      const auto& held = one.value.held;
      const auto* const text = std::get_if<std::string>(&held);
      if (const auto* const flag = std::get_if<bool>(&held)) {
        out.Varint(pf::annotation::kBool, *flag ? 1 : 0);
      } else if (!TryEncodeNumber(held, out)) {
        EncodeText(
            text != nullptr && (one.is_json || !pf::IsJsonText(*text)) ? *text : JsonOf(one.value),
            out);
      }
    });
  }
  return std::string(out.bytes());
}

}  // namespace keyway::profiler::internal
