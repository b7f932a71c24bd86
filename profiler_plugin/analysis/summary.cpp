// KeyAverages and FunctionEvents, which turn a profile's tree of events into summary rows.

#include "keyway/profiler_plugin/summary.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/analysis/backward.h"
#include "keyway/profiler_plugin/analysis/columns.h"
#include "keyway/profiler_plugin/analysis/places.h"
#include "keyway/profiler_plugin/analysis/row_table.h"
#include "keyway/profiler_plugin/analysis/summary_access.h"
#include "keyway/profiler_plugin/analysis/torch_rules.h"
#include "keyway/profiler_plugin/columns.h"
#include "keyway/profiler_plugin/model/forest.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/recorded.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler {
namespace internal {
namespace {

// Adds up the rows in one walk through the tree of Results.
class SummaryBuilder {
 public:
  SummaryBuilder(const Profile& profile, const SummaryOptions& options, bool row_per_event)
      : data_(ProfileData::Of(profile)),
        is_torch_(options.torch_compatible),
        row_per_event_(row_per_event),
        table_(options),
        places_(Places::AreWanted(options) ? std::make_unique<Places>(data_, options) : nullptr),
        finder_(data_, table_, /*are_steps_apart=*/row_per_event && !is_torch_, places_.get()) {}

  Summary Build(std::vector<KinetoEvent>* events = nullptr) && {
    const auto enter = [this](Index index) { Enter(index); };
    const auto leave = [this](Index index) { Leave(index); };
    if (is_torch_) {
      torch_ = MakeTorchTree(data_, table_.options().group_by_stack > 0);
      torch_.forest.Walk(enter, leave);
    } else {
      overlap_self_ns_ = SelfTimesIfOverlapping(data_);
      const support::HashMap<Index, Index> waiters = FindWaitersForBackward(data_);
      const auto parent_of = [&](Index index) {
        const auto waiter =
            data_.results[index].parent == kNone ? waiters.find(index) : waiters.end();
        return waiter != waiters.end() ? waiter->second : data_.results[index].parent;
      };
      waiters.empty() ? data_.Walk(enter, leave)
                      : Forest(data_.results.size(), data_.order, parent_of).Walk(enter, leave);
    }
    for (const Index frame : data_.frame_order) NoteExtent(data_.results[frame]);
    return std::move(table_).Finish(data_, events);
  }

 private:
  // An event that the walk is inside.
  struct OpenEvent {
    Amounts direct;  // The children's CPU time, and the event's own device work and memory.
    Amounts below;   // The device work and memory of the event's descendants.
    // This comes last, and Leave copies the fields one by one, so that each is read in the same
    // pieces as it was written in. Otherwise the processor stalls on every event.
    RowSums* row = nullptr;
    Index rows_track = kNone;  // The row's `open_track` before this event.
    bool holds_flops = false;  // Whether a descendant has any.
  };

  static std::uint64_t FlopsOf(const Result& result) {
    const auto* const op = result.As<OperatorPayload>();
    return op != nullptr ? op->flops : 0;
  }

  bool IsAsync(Index index) const {
    return torch_.is_async.empty() ? data_.results[index].is_async : torch_.is_async[index];
  }

  void NoteExtent(const Result& result) {
    table_.first_other_ns = std::min(table_.first_other_ns, result.start_ns);
    table_.last_other_ns = std::max(table_.last_other_ns, result.end_ns);
  }

  void Enter(Index index) {
    const Result& result = data_.results[index];
    // An allocation is charged to its enclosing event. It gets a row only if there is no such
    // event.
    const bool has_row = !result.is_python_frame && (result.kind() != EventKind::kAllocation ||
                                                     (path_.empty() && !row_per_event_));
    RowSums*& row = path_.emplace_back().row;
    with_flops_ += FlopsOf(result) > 0 ? 1 : 0;
    if (!has_row) return;
    row = &finder_.Of(result, torch_.stacks.empty() ? result.stack : torch_.stacks[index],
                      data_.GraphIdOf(result), places_ ? places_->Of(index) : 0);
    if (row_per_event_) row = &table_.AddLike(*row);
    row->result = index;
    if (row->NoteTime(result.start_ns, result.end_ns, path_.size() - 1))
      row->is_async = IsAsync(index);
    ++row->open;
    path_.back().rows_track = std::exchange(row->open_track, result.track);
  }

  [[gnu::flatten]] void Leave(Index index) {
    const Result& result = data_.results[index];
    const OpenEvent event{path_.back().direct, path_.back().below, path_.back().row,
                          path_.back().rows_track, path_.back().holds_flops};
    path_.pop_back();
    if (!path_.empty()) path_.back().holds_flops |= event.holds_flops || FlopsOf(result) > 0;
    const auto duration = static_cast<double>(result.duration_ns());

    Amounts self = event.direct;
    Amounts total = event.direct;
    total += event.below;
    if (result.is_cpu_time()) {
      total.cpu_ns = duration;
      if (!IsAsync(index) && event.row != nullptr)
        table_.last_end_ns = std::max(table_.last_end_ns, result.end_ns);
      self.cpu_ns = IsAsync(index) ? 0 : duration - event.direct.cpu_ns;
      if (!overlap_self_ns_.empty()) self.cpu_ns = static_cast<double>(overlap_self_ns_[index]);
      if (!is_torch_) self.cpu_ns = std::max(self.cpu_ns, 0.0);
      if (!path_.empty() && !is_torch_ && result.parent == kNone) {
        // This is a backward pass that another thread waited for. Only its device time counts
        // there.
        path_.back().below.device_ns += total.device_ns;
      } else if (!path_.empty()) {
        path_.back().direct.cpu_ns += duration;
        path_.back().below += {0, total.device_ns, total.cpu_bytes, total.device_bytes};
      }
    } else {
      if (const auto* const allocation = result.As<AllocationPayload>()) {
        (allocation->device < 0 ? self.cpu_bytes : self.device_bytes) =
            static_cast<double>(allocation->bytes);
      } else {
        self.device_ns = duration;
        NoteExtent(result);
      }
      total = self;
      if (!path_.empty()) path_.back().direct += self;
    }
    if (!result.finished && !result.is_python_frame) ++table_.unfinished_events;
    if (event.row != nullptr) AddToRow(event, result, self, total);
    with_flops_ -= FlopsOf(result) > 0 ? 1 : 0;
  }

  void AddToRow(const OpenEvent& event, const Result& result, const Amounts& self, Amounts total) {
    RowSums& row = *event.row;
    row.Add(self, total);
    if (FlopsOf(result) > 0)
      row.AddFlops(FlopsOf(result), total.device_ns > 0 ? total.device_ns : total.cpu_ns);
    if (with_flops_ > 0 || event.holds_flops) row.within_flops += self;
    row.open_track = event.rows_track;
    if (--row.open > 0 && !is_torch_) {
      // An event of the same row is around this one. If that is on a thread which waited for this,
      // it has only the device time.
      if (event.rows_track == result.track) return;
      total.device_ns = 0;
    }
    if (!overlap_self_ns_.empty() && result.is_cpu_time() && !result.is_async) {
      // Events of one row may partly overlap on a thread. Count only the part of this event that
      // comes after the time already counted.
      std::int64_t& counted_to =
          counted_to_.try_emplace({&row, result.track}, INT64_MIN).first->second;
      const std::int64_t from = std::max(counted_to, result.start_ns);
      counted_to = std::max(counted_to, result.end_ns);
      total.cpu_ns = static_cast<double>(std::max<std::int64_t>(result.end_ns - from, 0));
    }
    row.total += total;
  }

  const ProfileData& data_;
  const bool is_torch_;
  const bool row_per_event_;
  RowTable table_;
  const std::unique_ptr<Places> places_;
  RowFinder finder_;
  TorchTree torch_;  // Empty unless torch_compatible is set.
  // Each result's self time, from SelfTimesIfOverlapping. Empty unless events partly overlap.
  std::vector<std::int64_t> overlap_self_ns_;
  // For each row and track, the time up to which the row's total has been counted.
  support::HashMap<std::pair<const RowSums*, Index>, std::int64_t> counted_to_;
  std::vector<OpenEvent> path_;
  int with_flops_ = 0;  // How many of those have FLOPs.
};

}  // namespace

Summary SummaryAccess::OfResults(const Profile& profile, const SummaryOptions& options) {
  return SummaryBuilder(profile, options, false).Build();
}

Summary SummaryAccess::OfEachEvent(const Profile& profile, SummaryOptions options,
                                   std::vector<KinetoEvent>* events) {
  options.group_by_overload = options.group_by_shapes = options.group_by_backend = true;
  options.group_by_graph = options.group_by_thread = true;
  return SummaryBuilder(profile, options, true).Build(events);
}

}  // namespace internal

void Summary::SortBy(std::string_view column) {
  const Column& found = internal::FindColumn(column);
  std::stable_sort(rows_.begin(), rows_.end(), [&found](const auto& a, const auto& b) {
    return internal::Precedes(found, a, b);
  });
}

Summary KeyAverages(const Profile& profile, const SummaryOptions& options) {
  const auto& data = internal::ProfileData::Undecoded(profile);
  if (internal::RowTable table(options);
      !data.recordings.empty() &&
      std::all_of(data.recordings.begin(), data.recordings.end(),
                  [&table](const auto& recording) { return recording->TryFold(table); }))
    return std::move(table).Finish(data);
  return internal::SummaryAccess::OfResults(profile, options);
}

Summary FunctionEvents(const Profile& profile, const SummaryOptions& options) {
  return internal::SummaryAccess::OfEachEvent(profile, options, nullptr);
}

}  // namespace keyway::profiler
