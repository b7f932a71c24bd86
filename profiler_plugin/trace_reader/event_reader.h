// Interprets the events of Chrome's trace format. A "slice" is an event with a duration: one "X"
// event, a "B" and an "E" on one thread, or an async "b" and "e". An "owner" is an operator, a
// scope or a graph, to which device work and memory can be charged (Result::can_own).

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_EVENT_READER_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_EVENT_READER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/memory_counters.h"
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

  // These are for a reader that has no JSON for an event. Append adds a copy of an event that was
  // read before. The others do to the newest event what the arguments of those names do.
  Result& Append(const Result& like) {
    if (data_.results.size() == kMaxEvents) FailTooMany();
    return data_.results.emplace_back(like);
  }
  void SetSequence(std::int64_t number, bool is_backward, Result& result);
  void SetParentId(std::uint64_t id, Result& result);
  void SetOwnerId(std::uint64_t id, const Result& result) {
    owner_ids_.emplace_back(data_.IndexOf(result), id);
  }

  // Counts an event that such a reader has skipped, as Read does one that lacks a time.
  void CountMalformed() {
    ++event_count_;
    ++malformed_count_;
  }

  // Forgets all the events in the data, which must be of this file alone.
  void ClearEvents();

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

  static constexpr std::string_view kFailureName = "[OutOfMemory]";  // Kineto's.
  static constexpr std::size_t kMaxEvents = 2'000'000'000;
  [[noreturn]] static void FailTooMany();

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
  void ReadAllocation(simdjson::dom::object args, Result& result);
  void ReadStack(simdjson::dom::element value, Result& result);
  // Reads one argument of an owner. Returns false if the argument is not one that keyway uses.
  bool ReadOwnersArgument(simdjson::dom::object args, std::string_view key,
                          simdjson::dom::element value, Result& result, Dispatch& dispatch);
  // The result is valid until the next call.
  std::string_view WithBackslashes(std::string_view frames);
  FlopFormula FormulaOf(Id name);
  void ReadCounter(const Fields& fields, ExactTime exact_time);
  void ReadMetadata(const Fields& fields);
  // Sets the end of each slice that was given as two halves.
  void PairHalves();
  // Makes device work that has an "Owner id" a child of the event with that id. Also moves a
  // runtime call whose thread has no operator or scope to the thread of the event that its
  // "External id" names.
  void FindOwners();
  // Resolves each "Parent id" to the event that handed the work to a worker.
  void FindAdopters();
  // PyTorch counts sequence numbers for each thread, so two threads may use the same one. This puts
  // an index of the forward thread in each number's upper 32 bits, as keyway's adapter does.
  void SeparateSequences();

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
  std::vector<std::pair<Index, std::uint64_t>> callers_ids_;  // Each runtime call's "External id".
  // PyTorch's arrows from forward to backward events, and each backward event's "Fwd thread id".
  std::vector<FileEvents::FlowEnd> backward_flows_;
  std::vector<std::pair<Index, std::int64_t>> forward_threads_;
  MemoryCounters memory_counters_;
  std::string repaired_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_EVENT_READER_H_
