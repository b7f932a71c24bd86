// Encodes the events of one lane as a Perfetto packet sequence.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_PERFETTO_SEQUENCE_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_PERFETTO_SEQUENCE_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/model/argument_table.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/output/perfetto/proto_writer.h"
#include "keyway/profiler_plugin/output/timeline/trace_args.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// In Perfetto's format, the packets of a sequence share defaults, a clock and interned strings.
// Each lane gets its own sequence. Its events then need not name their track, and each timestamp
// can be a small delta from the previous one.
class PerfettoSequence {
 public:
  PerfettoSequence(const ProfileData& data, ProtoWriter& out, std::uint64_t id)
      : data_(data), out_(out), id_(id) {}

  // Writes the packets that open the sequence, and starts its clock at `now_ns`. `track` is the
  // lane's encoded TrackDescriptor, and `uuid` is that track's uuid.
  void Start(std::string_view track, std::uint64_t uuid, std::uint64_t now_ns);

  // Writes the end of each open slice that ends at or before `now_ns`.
  void EndUntil(std::uint64_t now_ns) {
    for (; !open_ends_.empty() && open_ends_.back() <= now_ns; open_ends_.pop_back()) {
      Packet(open_ends_.back(),
             [this] { out_.Varint(perfetto::event::kType, perfetto::event::kEnd); });
    }
  }

  // Writes the start of a result's slice, or an instant event for an allocation. `write_more()` may
  // add fields to the event.
  template <class Write>
  void Begin(const Result& result, std::uint64_t start_ns, Write write_more) {
    namespace event = perfetto::event;
    EndUntil(start_ns);
    const bool is_instant = result.kind() == EventKind::kAllocation;
    if (!is_instant) open_ends_.push_back(start_ns + result.duration_ns());
    Packet(start_ns, [&] {
      const int category = CategoryOf(result);
      const std::uint64_t category_iid = InternOnce(perfetto::interned::kCategories, category,
                                                    kCategories[category], sent_categories_);
      out_.Varints(Number{event::kType, is_instant ? event::kInstant : event::kBegin},
                   Number{event::kCategoryIid, category_iid},
                   Number{event::kNameIid, NameIid(result.name)});
      write_more();
    });
  }

  // These methods add an argument to the event that is being written. An external id is left out if
  // it is one more than the previous one, since keyway's reader can infer it.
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
  void Argument(Id name, ArgumentTable::Value value);

 private:
  using Number = ProtoWriter::Number;

  template <class Write>
  [[gnu::always_inline]] void Packet(std::uint64_t at_ns, Write write_event) {
    out_.Message(perfetto::trace::kPacket, [&] {
      out_.Varints(Number{perfetto::packet::kTimestamp, at_ns - std::exchange(now_ns_, at_ns)},
                   Number{perfetto::packet::kSequenceId, id_});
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

  // Interns entry `index` of kCategories or kArgNames on first use, and returns its iid, which is
  // `index + 1`. `sent` has a bit for each entry that has been interned.
  std::uint64_t InternOnce(perfetto::interned::Table table, int index, std::string_view text,
                           std::uint32_t& sent) {
    if ((sent >> index & 1) == 0) {
      Intern(table, index + 1, text);
      sent |= 1U << index;
    }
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
  // The iid of an annotation's name. These are above those of kArgNames.
  std::uint64_t KeyIid(std::string_view key);
  // Encodes `args` as debug annotations.
  std::string Encode(SharedArgs args);

  const ProfileData& data_;
  ProtoWriter& out_;
  const std::uint64_t id_;
  std::uint64_t now_ns_ = 0;              // The time of the previous packet.
  std::vector<std::uint64_t> open_ends_;  // The end times of the open slices, innermost last.
  std::uint64_t last_external_id_ = 0;

  ProtoWriter newly_interned_;  // Strings first used by the packet that is being written.
  std::uint32_t sent_categories_ = 0;
  std::uint32_t sent_args_ = 0;
  support::HashMap<Id, Id> name_iids_;  // Maps an id in ProfileData::strings to its iid.
  std::array<std::pair<Id, Id>, 64> recent_names_ = {};  // A direct-mapped cache of `name_iids_`.
  support::HashMap<Id, std::uint64_t> argument_iids_;    // By the id of a scope's argument's name.
  TextTable keys_;                                       // The interned keys of SharedArgs.
  TextTable texts_;                                      // The interned string values.
  SharedArgsCache shared_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_PERFETTO_PERFETTO_SEQUENCE_H_
