// KeyAverages and FunctionEvents, which turn a profile's tree of events into summary rows.

#include "keyway/profiler_plugin/summary.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "keyway/profiler_plugin/analysis/columns.h"
#include "keyway/profiler_plugin/analysis/durations.h"
#include "keyway/profiler_plugin/analysis/torch_rules.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/linking.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler {
namespace internal {
namespace {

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
  Index first = kNone;  // Its earliest event.
  std::int64_t count = 0;
  int open = 0;  // How many of the row's events the walk is inside. More than one means recursion.
  Amounts self;
  Amounts total;  // Counts only the row's outermost events, except under PyTorch's rules.
  Amounts total_with_recursion;  // Counts every event. The averages come from this sum.
  std::uint64_t flops = 0;
  // The total time of each event, for the percentiles. Most events have no device time, so the
  // zeros are added to `device_ns` all at once, at the end.
  DurationCollector cpu_ns;
  DurationCollector device_ns;
};

// Caches text that is derived from a table's entries, such as the shapes of a set of inputs. Each
// text is made once, and entries that give equal texts get the same id.
class DerivedTexts {
 public:
  explicit DerivedTexts(std::size_t size) : ids_(size, kNone) {}

  template <class Make>
  Id Get(Id source, Make make) {
    if (ids_[source] == kNone) ids_[source] = texts_.Add(make());
    return ids_[source];
  }
  const std::string& operator[](Id id) const { return texts_[id]; }

 private:
  std::vector<Id> ids_;
  TextTable texts_;
};

std::int64_t ClampToInt64(double bytes) {
  return static_cast<std::int64_t>(std::clamp(bytes, -9e18, 9e18));
}

}  // namespace

// Adds up the rows in one walk through the tree.
class SummaryBuilder {
 public:
  SummaryBuilder(const Profile& profile, const SummaryOptions& options, bool row_per_event)
      : data_(ProfileData::Of(profile)),
        options_(options),
        row_per_event_(row_per_event),
        names_(data_.strings.size()),
        shapes_(data_.inputs.size()),
        stacks_(data_.stacks.size()) {
    if (row_per_event) {
      options_.group_by_overload = options_.group_by_shapes = options_.group_by_backend = true;
      options_.group_by_graph = options_.group_by_thread = true;
    }
    const bool by_name_alone = !options_.group_by_overload && !options_.group_by_shapes &&
                               !options_.group_by_graph && !options_.group_by_thread &&
                               !options_.group_by_backend && options_.group_by_stack <= 0;
    if (by_name_alone) latest_row_by_name_.resize(data_.strings.size(), kNone);
  }

  Summary Build() && {
    const auto enter = [this](Index index) { Enter(index); };
    const auto leave = [this](Index index) { Leave(index); };
    if (options_.torch_compatible) {
      torch_ = MakeTorchTree(data_, options_.group_by_stack > 0);
      torch_.forest.Walk(enter, leave);
    } else {
      overlap_self_ns_ = SelfTimesIfOverlapping(data_);
      data_.Walk(enter, leave);
    }

    std::stable_sort(rows_.begin(), rows_.end(), [this](const RowSums& a, const RowSums& b) {
      return data_.results[a.first].start_ns < data_.results[b.first].start_ns;
    });
    summary_.rows_.reserve(rows_.size());
    for (RowSums& row : rows_) summary_.rows_.push_back(ToFunctionEvent(row));
    summary_.self_cpu_us_ = all_cpu_ns_ / 1000;
    summary_.self_device_us_ = all_device_ns_ / 1000;
    summary_.dropped_events_ = data_.dropped_events;
    summary_.warnings_ = data_.warnings;
    summary_.device_name_ = data_.device_name;
    summary_.is_torch_compatible_ = options_.torch_compatible;
    summary_.ComputePercentages();
    return std::move(summary_);
  }

 private:
  // An event that the walk is inside.
  struct OpenEvent {
    Amounts direct;  // The children's CPU time, and the event's own device work and memory.
    Amounts below;   // The device work and memory of the event's descendants.
    // This comes last, and Leave copies the fields one by one, so that each is read in the same
    // pieces as it was written in. Otherwise the processor stalls on every event.
    Index row = kNone;
  };
  // Events with equal keys share a row. KeyOf shows what each element is.
  using Key = std::tuple<Id, EventKind, bool, Id, Id, Id, Id, std::optional<std::int64_t>,
                         std::int64_t, Id>;

  Id NameOf(const Result& result) {
    return names_.Get(result.name, [&]() -> std::string_view {
      const std::string_view name = data_.strings[result.name];
      return row_per_event_ && !options_.torch_compatible ? name : GroupName(name);
    });
  }

  Id OverloadOf(const Result& result) const {
    return options_.group_by_overload ? data_.DispatchOf(result).overload : 0;
  }
  Dispatch BackendsOf(const Result& result) const {
    return options_.group_by_backend ? data_.DispatchOf(result) : Dispatch();
  }

  Id ShapesOf(const Result& result) {
    const auto* const op = result.As<OperatorPayload>();
    if (!options_.group_by_shapes || op == nullptr || op->inputs == 0) return 0;
    return shapes_.Get(op->inputs, [&] {
      return FormatExtents(DecodeInputs(data_.inputs[op->inputs]), &Input::sizes);
    });
  }

  bool IsAsync(Index index) const {
    return torch_.is_async.empty() ? data_.results[index].is_async : torch_.is_async[index];
  }

  Id StackOf(Index index) const {
    return torch_.stacks.empty() ? data_.results[index].stack : torch_.stacks[index];
  }

  std::vector<std::string> FramesOf(Index index) const {
    if (options_.group_by_stack <= 0) return {};
    std::vector<std::string> frames = data_.Frames(StackOf(index));
    frames.resize(std::min<std::size_t>(frames.size(), options_.group_by_stack));
    return frames;
  }

  [[gnu::noinline]] Key KeyOf(Index index) {
    const Result& result = data_.results[index];
    return {NameOf(result),
            result.kind(),
            result.is_async && !options_.torch_compatible,
            OverloadOf(result),
            BackendsOf(result).backend,
            BackendsOf(result).fell_back_from,
            ShapesOf(result),
            options_.group_by_graph ? data_.GraphIdOf(result) : std::nullopt,
            options_.group_by_thread ? data_.tracks[result.track].tid : 0,
            stacks_.Get(StackOf(index), [&] { return absl::StrJoin(FramesOf(index), "\n"); })};
  }

  Index RowOf(Index index) {
    const Result& result = data_.results[index];
    Index* const latest = latest_row_by_name_.empty() ? nullptr : &latest_row_by_name_[result.name];
    if (latest != nullptr && *latest != kNone) {
      const Result& first = data_.results[rows_[*latest].first];
      if (first.kind() == result.kind() && first.is_async == result.is_async) return *latest;
    }
    auto row = static_cast<Index>(rows_.size());
    if (!row_per_event_) row = rows_by_key_.try_emplace(KeyOf(index), row).first->second;
    if (row == rows_.size()) rows_.emplace_back().first = index;
    if (latest != nullptr) *latest = row;
    return row;
  }

  [[gnu::flatten]] void Enter(Index index) {
    const Result& result = data_.results[index];
    // An allocation is charged to its enclosing event. It gets a row only if there is no such
    // event.
    const bool has_row = !result.is_python_frame && (result.kind() != EventKind::kAllocation ||
                                                     (path_.empty() && !row_per_event_));
    const Index row = has_row ? RowOf(index) : kNone;
    if (has_row) ++rows_[row].open;
    path_.emplace_back().row = row;
  }

  [[gnu::flatten]] void Leave(Index index) {
    const Result& result = data_.results[index];
    const OpenEvent event{path_.back().direct, path_.back().below, path_.back().row};
    path_.pop_back();
    const auto duration = static_cast<double>(result.duration_ns());

    Amounts self = event.direct;
    Amounts total = event.direct;
    total += event.below;
    if (result.is_cpu_time()) {
      total.cpu_ns = duration;
      self.cpu_ns = IsAsync(index) ? 0 : duration - event.direct.cpu_ns;
      if (!overlap_self_ns_.empty()) self.cpu_ns = static_cast<double>(overlap_self_ns_[index]);
      if (!options_.torch_compatible) self.cpu_ns = std::max(self.cpu_ns, 0.0);
      if (!result.is_python_frame) all_cpu_ns_ += self.cpu_ns;
      if (!path_.empty()) {
        path_.back().direct.cpu_ns += duration;
        path_.back().below += {0, total.device_ns, total.cpu_bytes, total.device_bytes};
      }
    } else {
      if (const auto* const allocation = result.As<AllocationPayload>()) {
        (allocation->device < 0 ? self.cpu_bytes : self.device_bytes) =
            static_cast<double>(allocation->bytes);
      } else {
        all_device_ns_ += self.device_ns = duration;
      }
      total = self;
      if (!path_.empty()) path_.back().direct += self;
    }
    if (!result.finished && !result.is_python_frame) ++summary_.unfinished_events_;
    if (event.row != kNone) AddToRow(rows_[event.row], index, self, total);
  }

  void AddToRow(RowSums& row, Index index, const Amounts& self, Amounts total) {
    const Result& result = data_.results[index];
    ++row.count;
    row.self += self;
    row.total_with_recursion += total;
    row.cpu_ns.Add(total.cpu_ns);
    if (total.device_ns != 0) row.device_ns.Add(total.device_ns);
    if (--row.open == 0 || options_.torch_compatible) {
      if (!overlap_self_ns_.empty() && result.is_cpu_time() && !result.is_async) {
        // Events of one row may partly overlap on a thread. Count only the part of this event that
        // comes after the time already counted.
        std::int64_t& counted_to =
            counted_to_.try_emplace({&row - rows_.data(), result.track}, INT64_MIN).first->second;
        const std::int64_t from = std::max(counted_to, result.start_ns);
        counted_to = std::max(counted_to, result.end_ns);
        total.cpu_ns = static_cast<double>(std::max<std::int64_t>(result.end_ns - from, 0));
      }
      row.total += total;
    }
    if (const auto* const op = result.As<OperatorPayload>()) row.flops += op->flops;
    if (result.start_ns < data_.results[row.first].start_ns) row.first = index;
  }

  FunctionEvent ToFunctionEvent(RowSums& row) {
    const Result& first = data_.results[row.first];
    FunctionEvent out;
    out.name = names_[NameOf(first)];
    out.kind = first.kind();
    out.is_async = IsAsync(row.first);
    out.overload = data_.strings[OverloadOf(first)];
    out.backend = data_.strings[BackendsOf(first).backend];
    out.fell_back_from = data_.strings[BackendsOf(first).fell_back_from];
    out.shapes = shapes_[ShapesOf(first)];
    if (options_.group_by_graph) out.graph_id = data_.GraphIdOf(first);
    if (options_.group_by_thread) out.thread_id = data_.tracks[first.track].tid;
    out.stack = FramesOf(row.first);

    out.count = row.count;
    out.self_cpu_us = row.self.cpu_ns / 1000;
    out.cpu_total_us = row.total.cpu_ns / 1000;
    out.cpu_avg_us = row.total_with_recursion.cpu_ns / 1000 / static_cast<double>(row.count);
    out.self_device_us = row.self.device_ns / 1000;
    out.device_total_us = row.total.device_ns / 1000;
    out.device_avg_us = row.total_with_recursion.device_ns / 1000 / static_cast<double>(row.count);

    out.self_cpu_memory_bytes = ClampToInt64(row.self.cpu_bytes);
    out.cpu_memory_bytes = ClampToInt64(row.total.cpu_bytes);
    out.self_device_memory_bytes = ClampToInt64(row.self.device_bytes);
    out.device_memory_bytes = ClampToInt64(row.total.device_bytes);
    out.flops = row.flops;

    row.device_ns.AddZeros(row.count - row.device_ns.count());
    const Histogram cpu = std::move(row.cpu_ns).ToHistogram();
    const Histogram device = std::move(row.device_ns).ToHistogram();
    SetPercentiles(cpu.ExactPercentiles(), device.ExactPercentiles(), out);
    if (row.count > 1)
      out.internal_durations =
          std::make_shared<Durations>(Durations{cpu.Compacted(), device.Compacted()});
    return out;
  }

  const ProfileData& data_;
  SummaryOptions options_;
  const bool row_per_event_;
  DerivedTexts names_;
  DerivedTexts shapes_;
  DerivedTexts stacks_;

  std::vector<RowSums> rows_;
  support::HashMap<Key, Index> rows_by_key_;
  // For each name, the row that it last went to. This cache avoids hashing a Key for every event.
  // It is empty if any group_by option is set.
  std::vector<Index> latest_row_by_name_;
  TorchTree torch_;  // Empty unless torch_compatible is set.
  // Each result's self time, from SelfTimesIfOverlapping. Empty unless events partly overlap.
  std::vector<std::int64_t> overlap_self_ns_;
  // For each row and track, the time up to which the row's total has been counted.
  support::HashMap<std::pair<std::ptrdiff_t, Index>, std::int64_t> counted_to_;
  std::vector<OpenEvent> path_;
  double all_cpu_ns_ = 0;
  double all_device_ns_ = 0;
  Summary summary_;
};

}  // namespace internal

void Summary::SortBy(std::string_view column) {
  const Column& found = internal::FindColumn(column);
  std::stable_sort(rows_.begin(), rows_.end(), [&found](const auto& a, const auto& b) {
    return internal::Precedes(found, a, b);
  });
}

Summary KeyAverages(const Profile& profile, const SummaryOptions& options) {
  return internal::SummaryBuilder(profile, options, false).Build();
}

Summary FunctionEvents(const Profile& profile, const SummaryOptions& options) {
  return internal::SummaryBuilder(profile, options, true).Build();
}

}  // namespace keyway::profiler
