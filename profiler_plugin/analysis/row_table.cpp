#include "keyway/profiler_plugin/analysis/row_table.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/analysis/durations.h"
#include "keyway/profiler_plugin/input.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {
namespace {

std::int64_t ClampToInt64(double amount) {
  return static_cast<std::int64_t>(std::clamp(amount, -9e18, 9e18));
}

FunctionEvent ToFunctionEvent(RowSums& row, bool has_device_time) {
  FunctionEvent out = *row.identity;
  out.is_async = row.is_async;
  out.count = static_cast<std::int64_t>(row.durations.cpu.count());
  out.self_cpu_us = row.self.cpu_ns / 1000;
  out.cpu_total_us = row.total.cpu_ns / 1000;
  out.cpu_avg_us = row.total_with_recursion.cpu_ns / 1000 / static_cast<double>(out.count);
  out.self_device_us = row.self.device_ns / 1000;
  out.device_total_us = row.total.device_ns / 1000;
  out.device_avg_us = row.total_with_recursion.device_ns / 1000 / static_cast<double>(out.count);
  out.self_cpu_memory_bytes = ClampToInt64(row.self.cpu_bytes);
  out.cpu_memory_bytes = ClampToInt64(row.total.cpu_bytes);
  out.self_device_memory_bytes = ClampToInt64(row.self.device_bytes);
  out.device_memory_bytes = ClampToInt64(row.total.device_bytes);
  out.flops = row.flops;
  if (row.flops_ns > 0) out.flops_per_second = static_cast<double>(row.flops) / row.flops_ns * 1e9;
  if (out.kind == EventKind::kOperator) {
    out.self_us_without_flops = (has_device_time ? row.self.device_ns - row.within_flops.device_ns
                                                 : row.self.cpu_ns - row.within_flops.cpu_ns) /
                                1000;
  }
  SetDurations(std::move(row.durations), out);
  return out;
}

}  // namespace

void RowSums::Add(const Amounts& own, const Amounts& with_children) {
  self += own;
  total_with_recursion += with_children;
  durations.cpu.Add(ClampToInt64(with_children.cpu_ns));
  if (with_children.device_ns != 0) durations.device.Add(ClampToInt64(with_children.device_ns));
}

RowSums& RowTable::Of(FunctionEvent identity) {
  const auto known = by_identity_.find(IdentityOf(identity, options_.torch_compatible));
  if (known != by_identity_.end()) return *known->second;
  RowSums& row = rows_.emplace_back();
  row.identity = &identities_.emplace_back(std::move(identity));
  row.is_async = row.identity->is_async;
  by_identity_.emplace(IdentityOf(*row.identity, options_.torch_compatible), &row);
  return row;
}

RowSums& RowTable::AddLike(const RowSums& row) {
  RowSums& added = rows_.emplace_back();
  added.identity = row.identity;
  return added;
}

void RowTable::SetWallTime(const std::vector<RowSums*>& rows, Summary& summary) const {
  const auto us_between = [](std::int64_t from, std::int64_t to) {
    return to > from ? static_cast<double>(static_cast<std::uint64_t>(to) - from) / 1000 : 0;
  };
  std::int64_t first_ns = first_other_ns;
  std::int64_t first_step_ns = INT64_MAX;
  double steps_ns = 0;
  for (const RowSums* row : rows) {
    if (row->is_async || row->identity->kind == EventKind::kAllocation) continue;
    first_ns = std::min(first_ns, std::get<0>(row->first));
    if (GroupName(row->identity->name) != kStepsName) continue;
    first_step_ns = std::min(first_step_ns, std::get<0>(row->first));
    steps_ns += row->total.cpu_ns;
  }
  // A schedule leaves gaps that were not recorded, so where there are steps, only their time
  // counts.
  summary.start_us_ = static_cast<double>(steps_ns > 0 ? first_step_ns : first_ns) / 1000;
  if (steps_ns == 0)
    return summary.SetWallTime(us_between(first_ns, std::max(last_end_ns, last_other_ns)));
  summary.SetWallTime(steps_ns / 1000);
  // Several threads or ranks may have steps side by side.
  summary.ShortenWallTime(us_between(first_step_ns, last_end_ns));
}

Summary RowTable::Finish(const ProfileData& data, std::vector<KinetoEvent>* events) && {
  std::vector<RowSums*> rows;
  Amounts all;
  for (RowSums& row : rows_) {
    if (row.durations.cpu.count() > 0) rows.push_back(&row);
    // Device time is also in the row of the operator that launched it.
    all += {row.self.cpu_ns,
            row.identity->kind == EventKind::kDeviceActivity ? row.self.device_ns : 0};
  }
  // Async events have no depth, so those that a ring has cut and Stop() has ended can tie.
  const auto place = [](const RowSums* row) {
    return std::pair(row->first, row->is_async ? row->identity->name : std::string_view());
  };
  std::stable_sort(rows.begin(), rows.end(),
                   [&](const RowSums* a, const RowSums* b) { return place(a) < place(b); });
  Summary summary;
  summary.rows_.reserve(rows.size());
  for (RowSums* const row : rows) summary.rows_.push_back(ToFunctionEvent(*row, all.device_ns > 0));
  for (std::size_t i = 0; events != nullptr && i < rows.size(); ++i)
    events->push_back(data.View(rows[i]->result));
  summary.with_flops_ =
      data.with_flops ||
      std::any_of(rows.begin(), rows.end(), [](const RowSums* row) { return row->flops > 0; });
  summary.self_cpu_us_ = all.cpu_ns / 1000;
  summary.self_device_us_ = all.device_ns / 1000;
  summary.dropped_events_ = data.dropped_events;
  summary.unfinished_events_ = unfinished_events;
  summary.warnings_ = data.warnings;
  summary.device_name_ = data.device_name;
  summary.is_torch_compatible_ = options_.torch_compatible;
  SetWallTime(rows, summary);
  summary.ComputePercentages();
  return summary;
}

RowFinder::RowFinder(const ProfileData& data, RowTable& table, bool are_steps_apart,
                     const Places* places)
    : data_(data), table_(table), are_steps_apart_(are_steps_apart), places_(places) {
  const SummaryOptions& by = table.options();
  is_by_name_alone_ = !by.group_by_overload && !by.group_by_shapes && !by.group_by_graph &&
                      !by.group_by_thread && !by.group_by_backend && by.group_by_stack <= 0 &&
                      places == nullptr;
}

RowSums& RowFinder::Find(const Result& result, Id stack, std::optional<std::int64_t> graph_id,
                         Id place) {
  const SummaryOptions& by = table_.options();
  const auto* const op = result.As<OperatorPayload>();
  const Key key(result.name, result.kind(), result.is_async,
                op != nullptr && (by.group_by_overload || by.group_by_backend) ? op->dispatch : 0,
                op != nullptr && by.group_by_shapes ? op->inputs : 0,
                by.group_by_stack > 0 && result.kind() != EventKind::kAllocation ? stack : 0,
                by.group_by_graph ? graph_id : std::nullopt, by.group_by_thread ? result.track : 0,
                place);
  RowSums*& row = by_key_[key];
  if (row == nullptr) row = &table_.Of(Spell(key));
  if (!is_by_name_alone_) return *row;
  if (result.name >= by_name_.size()) by_name_.resize(result.name + 1);
  return *(by_name_[result.name] = row);
}

FunctionEvent RowFinder::Spell(const Key& key) const {
  const auto& [name, kind, is_async, dispatch_id, inputs, stack, graph_id, track, place] = key;
  const SummaryOptions& by = table_.options();
  const Dispatch dispatch = data_.dispatches[dispatch_id];
  FunctionEvent row;
  row.name =
      are_steps_apart_ ? std::string_view(data_.strings[name]) : GroupName(data_.strings[name]);
  row.kind = kind;
  row.is_async = is_async;
  if (by.group_by_overload) row.overload = data_.strings[dispatch.overload];
  if (by.group_by_backend) row.backend = data_.strings[dispatch.backend];
  if (by.group_by_backend) row.fell_back_from = data_.strings[dispatch.fell_back_from];
  if (inputs != 0) row.shapes = FormatExtents(DecodeInputs(data_.inputs[inputs]), &Input::sizes);
  if (stack != 0) row.stack = data_.Frames(stack);
  if (stack != 0) row.stack.resize(std::min<std::size_t>(row.stack.size(), by.group_by_stack));
  row.graph_id = graph_id;
  if (place != 0) places_->Spell(place, row);
  if (by.group_by_thread) row.thread_id = data_.tracks[track].tid;
  return row;
}

}  // namespace keyway::profiler::internal
