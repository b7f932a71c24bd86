#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_SEQUENCE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_SEQUENCE_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/proto_writer.h"
#include "keyway/profiler_plugin/output/trace_args.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// The packets of one lane. Each lane is a sequence of its own, so that its events need not name
// their track, and their times can be the small steps of a clock of its own. Texts are interned by
// sequence.
class PerfettoSequence {
 public:
  PerfettoSequence(const ProfileData& data, ProtoWriter& out, std::uint64_t id)
      : data_(data), out_(out), id_(id) {}

  // Its first packet. `track` is the TrackDescriptor that has this uuid.
  void Start(std::string_view track, std::uint64_t uuid, std::uint64_t now_ns);

  // Ends the open slices that end by then.
  void EndUntil(std::uint64_t now_ns) {
    for (; !open_ends_.empty() && open_ends_.back() <= now_ns; open_ends_.pop_back()) {
      Packet(open_ends_.back(),
             [this] { out_.Varint(perfetto::event::kType, perfetto::event::kEnd); });
    }
  }

  // Writes a result's start, or the instant that it is. `write_more()` may add fields to the event.
  template <class Write>
  void Begin(const Result& result, std::uint64_t start_ns, Write write_more) {
    namespace event = perfetto::event;
    EndUntil(start_ns);
    const bool is_instant = result.kind() == EventKind::kAllocation;
    if (!is_instant) open_ends_.push_back(start_ns + result.duration_ns());
    Packet(start_ns, [&] {
      out_.Varint(event::kType, is_instant ? event::kInstant : event::kBegin);
      const int category = CategoryOf(result);
      out_.Varint(event::kCategoryIid, InternOnce(perfetto::interned::kCategories, category,
                                                  kCategories[category], sent_categories_));
      out_.Varint(event::kNameIid, NameIid(result.name));
      write_more();
    });
  }

  // These add an argument to the event that is being written. An id that is one more than the last
  // is left out.
  void Integer(Arg arg, std::int64_t value) {
    Annotate(arg, perfetto::annotation::kInt, static_cast<std::uint64_t>(value));
  }
  void Unsigned(Arg arg, std::uint64_t value) {
    if (arg == Arg::kExternalId && std::exchange(last_external_id_, value) + 1 == value) return;
    Annotate(arg, perfetto::annotation::kUnsigned, value);
  }
  void Flag(Arg arg, bool value) { Annotate(arg, perfetto::annotation::kBool, value ? 1 : 0); }
  void Shared(SharedArgs args) {
    out_.Raw(shared_.Get(args, [&] { return Encode(args); }));
  }

 private:
  template <class Write>
  [[gnu::always_inline]] void Packet(std::uint64_t at_ns, Write write_event) {
    out_.Message(perfetto::trace::kPacket, [&] {
      out_.Varint(perfetto::packet::kTimestamp, at_ns - std::exchange(now_ns_, at_ns));
      out_.Varint(perfetto::packet::kSequenceId, id_);
      out_.Message(perfetto::packet::kTrackEvent, write_event);
      if (newly_interned_.bytes().empty()) return;
      out_.Bytes(perfetto::packet::kInternedData, newly_interned_.bytes());
      newly_interned_.Clear();
    });
  }

  void Annotate(Arg arg, int field, std::uint64_t value) {
    const int index = static_cast<int>(arg);
    out_.Message(perfetto::event::kAnnotation, [&] {
      out_.Varint(perfetto::annotation::kNameIid, InternOnce(perfetto::interned::kAnnotationNames,
                                                             index, kArgNames[index], sent_args_));
      out_.Varint(field, value);
    });
  }

  // For the fixed lists, whose iids follow their order. `sent` has a bit for each.
  std::uint64_t InternOnce(perfetto::interned::Table table, int index, std::string_view text,
                           std::uint32_t& sent) {
    if ((sent >> index & 1) == 0) Intern(table, index + 1, text);
    sent |= 1U << index;
    return index + 1;
  }
  void Intern(perfetto::interned::Table table, std::uint64_t iid, std::string_view text);
  Id NameIid(Id name) {
    std::pair<Id, Id>& recent = recent_names_[name % recent_names_.size()];
    if (recent.first != name || recent.second == 0) recent = {name, InternName(name)};
    return recent.second;
  }
  Id InternName(Id name);
  void EncodeText(std::string_view text, ProtoWriter& out);
  std::string Encode(SharedArgs args);

  const ProfileData& data_;
  ProtoWriter& out_;
  const std::uint64_t id_;
  std::uint64_t now_ns_ = 0;
  std::vector<std::uint64_t> open_ends_;
  std::uint64_t last_external_id_ = 0;

  ProtoWriter newly_interned_;  // For the packet that is being written.
  std::uint32_t sent_categories_ = 0;
  std::uint32_t sent_args_ = 0;
  support::HashMap<Id, Id> name_iids_;  // By ProfileData::strings.
  std::array<std::pair<Id, Id>, 64> recent_names_ = {};
  TextTable keys_;
  TextTable texts_;
  SharedArgsCache shared_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_SEQUENCE_H_
