// Interprets the events of Chrome's trace format. A "slice" is an event with a duration: one "X"
// event, a "B" and an "E" on one thread, or an async "b" and "e". An "owner" is an operator, a
// scope or a graph, to which device work and memory can be charged (Result::can_own).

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

  // Reads one element of the array of events. `exact_time` gives the text of its "ts".
  void Read(simdjson::dom::element event, ExactTime exact_time);

  // Call this after the last Read. It pairs beginnings with ends, and links each event that has an
  // "Owner id" or a "Parent id" to the event with that id.
  void Finish();

  // Computes operators' FLOPs from their inputs, since a trace that PyTorch made `with_flops` holds
  // only the shapes. Call it before Finish. Returns the number of operators that lack the inputs
  // that their formula needs.
  std::uint64_t CountFlops();

  // How many elements of the array had a phase ("ph"), and so were events.
  std::uint64_t event_count() const { return event_count_; }
  // How many elements were skipped, as not being events or for lack of a time, a value or a
  // beginning.
  std::uint64_t malformed_count() const { return malformed_count_; }

 private:
  struct Fields;

  // One half of a B/E or b/e pair.
  struct Half {
    std::int64_t ns;
    Id group;  // Shared by halves that can pair: those of one lane, or of one async id.
    Id name;   // The name of an async end, if it has one. Otherwise 0.
    bool is_end;
    Index result;  // kNone for an end, and for the beginning of a slice that is left out.
  };

  const Category& CategoryOf(std::string_view name);
  void ReadSlice(const Fields& fields, char phase, ExactTime exact_time);
  // Counts, in FileEvents::left_out, the parts of the event that no Result keeps.
  void NoteUnusedParts(const Fields& fields, bool has_unused_arguments) const;
  Index Add(const Fields& fields, const Category& category, std::int64_t ns);
  void ReadArguments(simdjson::dom::object args, Result& result);
  // Reads one argument of an owner. Returns false if the argument is not one that keyway uses.
  bool ReadOwnersArgument(simdjson::dom::object args, std::string_view key,
                          simdjson::dom::element value, Result& result, Dispatch& dispatch);
  FlopFormula FormulaOf(Id name);
  void ReadCounter(const Fields& fields, ExactTime exact_time);
  void ReadMetadata(const Fields& fields);
  // Sets the end of each slice that was given as two halves.
  void PairHalves();
  // Makes device work that has an "Owner id" a child of the event with that id.
  void FindOwners();
  // Resolves each "Parent id" to the event that handed the work to a worker.
  void FindAdopters();

  FileEvents& file_;
  ProfileData& data_;
  const bool with_details_;
  std::uint64_t event_count_ = 0;
  std::uint64_t malformed_count_ = 0;
  std::map<std::string, Category, std::less<>> categories_;
  std::vector<FlopFormula> formulas_;  // Indexed by a name's Id, and extended on demand.
  TextTable groups_;                   // Numbers the groups of halves, and the ids of flows.
  std::vector<Half> halves_;
  // Each piece of device work that names its owner instead of a launch, with that "Owner id".
  std::vector<std::pair<Index, std::uint64_t>> owner_ids_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_EVENT_READER_H_
