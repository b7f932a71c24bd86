// The rows of a summary while events are being added to them, whether those come from Results, from
// a recording's logs or from a stream's file.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_ROW_TABLE_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_ROW_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/analysis/durations.h"
#include "keyway/profiler_plugin/analysis/places.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// The fields that decide whether two rows are of one group. PyTorch does not give async events
// their own rows, so is_async is ignored under its rules.
inline auto IdentityOf(const FunctionEvent& row, bool is_torch_compatible) {
  return std::tuple_cat(std::tie(row.name, row.kind, row.overload, row.shapes, row.graph_id,
                                 row.thread_id, row.stack, row.backend, row.fell_back_from,
                                 row.line, row.module, row.label, row.dtype, row.rank),
                        std::tuple(row.is_async && !is_torch_compatible));
}

// The quantities that are summed for each row. A double holds a sum of nanoseconds exactly up to a
// hundred days, and unlike an integer it cannot overflow on a trace with absurd values.
struct Amounts {
  Amounts& operator+=(const Amounts& other) {
    cpu_ns += other.cpu_ns;
    device_ns += other.device_ns;
    cpu_bytes += other.cpu_bytes;
    device_bytes += other.device_bytes;
    return *this;
  }
  double cpu_ns = 0;
  double device_ns = 0;
  double cpu_bytes = 0;
  double device_bytes = 0;
};

// The running sums for one FunctionEvent.
struct RowSums {
  bool MayBeFirst(std::int64_t start_ns) const { return start_ns <= std::get<0>(first); }
  // Notes when an event ran, and returns whether it is the row's first so far.
  bool NoteTime(std::int64_t start_ns, std::int64_t end_ns, std::size_t depth = 0) {
    if (!MayBeFirst(start_ns) || std::tuple(start_ns, ~end_ns, depth) >= first) return false;
    first = {start_ns, ~end_ns, depth};
    return true;
  }
  // Adds an event to all the sums but `total`.
  void Add(const Amounts& own, const Amounts& with_children);
  // Adds the FLOPs of an event that took `ns`.
  void AddFlops(std::uint64_t count, double ns) {
    flops += count;
    flops_ns += ns;
  }

  const FunctionEvent* identity = nullptr;  // Only the fields of IdentityOf are set.
  bool is_async = false;
  int open = 0;              // How many of the row's events are around the current one.
  Index open_track = kNone;  // The thread of the innermost of those.
  Index result = kNone;      // In a row for one event, that event.

  // Its first event's start, the complement of the end, and the depth. Rows are sorted by this,
  // which puts a parent before a child that starts with it.
  std::tuple<std::int64_t, std::int64_t, std::size_t> first{INT64_MAX, INT64_MAX, 0};
  Amounts self;
  Amounts total;  // Counts only the row's outermost events, except under PyTorch's rules.
  Amounts total_with_recursion;  // Counts every event. The averages come from this sum.
  std::uint64_t flops = 0;
  double flops_ns = 0;
  Amounts within_flops;  // The part of `self` that was in, under or around an operator with FLOPs.
  Durations durations;   // `device` has only the events that have device time.
};

class RowTable {
 public:
  explicit RowTable(const SummaryOptions& options) : options_(options) {}
  RowTable(const RowTable&) = delete;
  RowTable& operator=(const RowTable&) = delete;

  const SummaryOptions& options() const { return options_; }

  // The row of a group, which is made on first use. Rows never move.
  RowSums& Of(FunctionEvent identity);
  // Makes another row of the same group.
  RowSums& AddLike(const RowSums& row);

  // Makes a summary of the rows that have events. `data` gives its losses, warnings and device.
  // `events`, if it is given, gets the `result` of each row.
  Summary Finish(const ProfileData& data, std::vector<KinetoEvent>* events = nullptr) &&;

  std::uint64_t unfinished_events = 0;
  std::int64_t last_end_ns = INT64_MIN;  // Of the events that nest on a thread.
  // The extent of device work and Python frames.
  std::int64_t first_other_ns = INT64_MAX;
  std::int64_t last_other_ns = INT64_MIN;

 private:
  void SetWallTime(const std::vector<RowSums*>& rows, Summary& summary) const;

  const SummaryOptions options_;
  std::deque<FunctionEvent> identities_;
  std::deque<RowSums> rows_;
  std::map<decltype(IdentityOf(identities_[0], false)), RowSums*> by_identity_;
};

// Finds the rows for Results whose ids are of one ProfileData.
class RowFinder {
 public:
  // Steps share a row unless `are_steps_apart`.
  RowFinder(const ProfileData& data, RowTable& table, bool are_steps_apart = false,
            const Places* places = nullptr);

  // `result` need not be among the data's, and its own stack is ignored. `place` is an id of
  // `places`.
  RowSums& Of(const Result& result, Id stack, std::optional<std::int64_t> graph_id = {},
              Id place = 0) {
    RowSums* const latest = result.name < by_name_.size() ? by_name_[result.name] : nullptr;
    const bool is_same = latest != nullptr && latest->identity->kind == result.kind() &&
                         latest->identity->is_async == result.is_async;
    return is_same ? *latest : Find(result, stack, graph_id, place);
  }

 private:
  // The name, kind, is_async, dispatch, inputs, stack, graph id, track and place. Those that the
  // rows are not grouped by are left out.
  using Key = std::tuple<Id, EventKind, bool, Id, Id, Id, std::optional<std::int64_t>, Index, Id>;

  RowSums& Find(const Result& result, Id stack, std::optional<std::int64_t> graph_id, Id place);
  FunctionEvent Spell(const Key& key) const;

  const ProfileData& data_;
  RowTable& table_;
  const bool are_steps_apart_;
  const Places* const places_;
  bool is_by_name_alone_;
  support::HashMap<Key, RowSums*> by_key_;
  // For each name, the row that it last went to, which spares hashing a Key for every event. It
  // stays empty if any group_by option is set.
  std::vector<RowSums*> by_name_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_ROW_TABLE_H_
