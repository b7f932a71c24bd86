#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_EVENT_READER_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_EVENT_READER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/model/attributes.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/hash_map.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

// Turns one file's trace events, in any order, into Results.
class EventReader {
 public:
  // Gives the text of the event's "ts", for when a double cannot hold its nanoseconds.
  using ExactTime = absl::FunctionRef<std::string_view()>;

  EventReader(ProfileData& data, bool with_details)
      : data_(data), with_details_(with_details), first_(static_cast<Index>(data.results.size())) {}

  void Read(simdjson::dom::element event, ExactTime exact_time);

  // Pairs beginnings with ends, moves the times to `base_ns`, and finds the parents.
  void Finish(std::int64_t base_ns);

  // How many elements were events at all, and how many were not or could not be used.
  std::uint64_t event_count() const { return event_count_; }
  std::uint64_t malformed_count() const { return malformed_count_; }

 private:
  struct Fields;
  // One half of a B/E or b/e pair.
  struct Half {
    std::int64_t ns;
    Id group;  // Its track, or the id of an async pair.
    bool is_async;
    bool is_end;
    Index result;  // kNone for an end, and for a beginning of no interest.
  };

  Index Add(const Fields& fields, const Result::Payload& payload, std::int64_t ns);
  void ReadArguments(simdjson::dom::object args, Result& result);
  void ReadName(const Fields& fields);
  Index TrackOf(simdjson::dom::element pid, simdjson::dom::element tid, bool is_device);
  void PairHalves();

  ProfileData& data_;
  const bool with_details_;
  const Index first_;
  std::uint64_t event_count_ = 0;
  std::uint64_t malformed_count_ = 0;
  std::map<std::string, std::optional<Result::Payload>, std::less<>> categories_;
  support::HashMap<std::tuple<std::int64_t, std::int64_t, bool>, Index> tracks_;
  TextTable labels_;  // Ids that are given as text.
  std::vector<Half> halves_;
};

Attributes AttributesOf(simdjson::dom::object object);

// A JSON number, or a string that holds one, as an integer.
std::optional<std::int64_t> IntegerOf(simdjson::dom::element value);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_EVENT_READER_H_
