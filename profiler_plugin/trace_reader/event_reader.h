#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_EVENT_READER_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_EVENT_READER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/trace_reader/file_events.h"
#include "keyway/profiler_plugin/trace_reader/json_values.h"
#include "keyway/profiler_plugin/trace_reader/producers.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

// Turns one file's trace events, in any order, into Results.
class EventReader {
 public:
  EventReader(FileEvents& file, bool with_details)
      : file_(file), data_(file.data), with_details_(with_details) {}

  // `exact_time` is for the event's "ts".
  void Read(simdjson::dom::element event, ExactTime exact_time);

  // Pairs beginnings with ends, and joins device work and workers' events to the events that they
  // name.
  void Finish();

  // For a trace that was made `with_flops`, which holds only the shapes. It comes before Finish,
  // and returns the number of operators whose inputs were not enough.
  std::uint64_t CountFlops();

  // How many elements were events at all, and how many were not or could not be used.
  std::uint64_t event_count() const { return event_count_; }
  std::uint64_t malformed_count() const { return malformed_count_; }

 private:
  struct Fields;

  // One half of a B/E or b/e pair.
  struct Half {
    std::int64_t ns;
    Id group;  // Its lane, or the id of an async pair.
    Id name;   // Of an async end, if it has one.
    bool is_end;
    Index result;  // kNone for an end, and for a beginning of no interest.
  };

  const Category& CategoryOf(std::string_view name);
  void ReadSlice(const Fields& fields, char phase, ExactTime exact_time);
  void NoteUnusedParts(const Fields& fields, bool has_unused_arguments) const;
  Index Add(const Fields& fields, const Category& category, std::int64_t ns);
  void ReadArguments(simdjson::dom::object args, Result& result);
  // Returns whether it has a use for the argument.
  bool ReadOwnersArgument(simdjson::dom::object args, std::string_view key,
                          simdjson::dom::element value, Result& result, Dispatch& dispatch);
  FlopFormula FormulaOf(Id name);
  void ReadCounter(const Fields& fields, ExactTime exact_time);
  void ReadMetadata(const Fields& fields);
  void PairHalves();
  void FindOwners();
  void FindAdopters();

  FileEvents& file_;
  ProfileData& data_;
  const bool with_details_;
  std::uint64_t event_count_ = 0;
  std::uint64_t malformed_count_ = 0;
  std::map<std::string, Category, std::less<>> categories_;
  std::vector<FlopFormula> formulas_;  // By name, for as many names as have been seen.
  TextTable groups_;                   // Of halves and of flows.
  std::vector<Half> halves_;
  std::vector<std::pair<Index, std::uint64_t>> owner_ids_;  // Of device work that has no launch.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_EVENT_READER_H_
