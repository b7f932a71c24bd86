// Makes Results of the events of a Perfetto trace that keyway wrote.
//
// Most of an event is the same as in many others: its category, name, inputs and so on. The first
// event of each such kind goes through EventReader as JSON, so that both formats mean the same.
// Later ones are copies of it, with their own times, ids and scope arguments.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_PERFETTO_EVENTS_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_PERFETTO_EVENTS_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/file_reader.h"
#include "keyway/profiler_plugin/trace_reader/proto_reader.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// What a damaged trace throws here. The reader of packets knows where that was.
struct DamagedPerfetto {};

// Reads the JSON that a Perfetto trace embeds.
class EmbeddedJson {
 public:
  explicit EmbeddedJson(FileReader& file);

  // The result is valid until the next call.
  simdjson::dom::element Parse(std::string text);
  // Reads an event from its members, with a time of 0.
  void ReadEvent(std::string_view members);
  // The same for one that must become a Result.
  Result& ReadResult(std::string_view members);

  FileReader& reader;

 private:
  simdjson::dom::parser parser_;
};

// The events of one sequence of packets, which are those of one lane.
class PerfettoLane {
 public:
  explicit PerfettoLane(EmbeddedJson& json) : json_(&json) {}

  // `members` is the description of the lane's track, which has JSON members for all its events.
  void Describe(std::string_view members);
  // Reads an InternedData.
  void Intern(std::string_view tables);
  // Call this when the ids in the data's tables have changed.
  void ForgetKinds();

  // Takes a TrackEvent apart, and returns its "External id". It must be called for each begin and
  // instant, in order, since an id is left out if it is one more than the last.
  std::uint64_t Read(std::string_view event);
  // Takes apart an event that was given to Read before.
  void ReadAgain(std::string_view event);
  // Adds the event that was last taken apart, and returns its index.
  Index Add(std::int64_t ns, std::uint64_t external_id);

 private:
  // The kinds of event, as far as their arguments differ.
  enum Group : unsigned char { kOwner, kAllocation, kLinked };
  // What an annotation is. Those from kExternalId on differ from event to event.
  enum class Role : unsigned char {
    kShared,
    kDetail,  // Shared, and of no use without ReadOptions::with_details.
    kExternalId,
    kSequenceNumber,
    kForwardThread,
    kParentId,
    kScopeArgument,
    kBytes,
    kAddress,
    kCorrelation,
    kOwnerId,
  };
  using Kinds = support::HashMap<std::string, Result>;

  struct Interned {
    std::string text;
    Group group = kLinked;                           // Of a category.
    std::array<Role, 3> roles = {};                  // Of an annotation's name, by Group.
    Id argument_name = 0;                            // Of a scope argument's, once it is known.
    const Kinds::value_type* latest_kind = nullptr;  // Of an event's name.
  };
  struct Table {
    Interned& At(std::uint64_t iid) {
      if (iid >= entries.size()) throw DamagedPerfetto();
      return entries[iid];
    }

    std::vector<Interned> entries;
    std::uint64_t count = 0;
  };

  static Role RoleOf(std::string_view key, Group group);
  std::string_view TextOf(const Field& value);
  std::string JsonOf(const Field& value);
  Result& AddFirstOfKind();
  void AddArgument(Interned& key, const Field& value, Result& result);

  EmbeddedJson* json_;
  std::string members_;
  bool is_async_ = false;
  Table categories_, names_, keys_, strings_;
  Kinds kinds_;  // By the bytes of `kind_`.
  std::uint64_t last_id_ = 0;

  // The event that was last taken apart.
  Interned* category_ = nullptr;
  Interned* name_ = nullptr;
  std::string kind_;  // Its fields that other events share.
  std::vector<std::pair<Interned*, Field>> own_annotations_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_PERFETTO_EVENTS_H_
