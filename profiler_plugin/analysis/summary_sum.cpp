// Adds summaries together, and computes a summary's percentages.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/analysis/durations.h"
#include "keyway/profiler_plugin/analysis/summary_access.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler {
namespace {

double Percent(double part, double whole) { return whole == 0 ? 0 : 100 * (part / whole); }

// The fields that decide whether two rows are merged. PyTorch does not give async events their own
// rows, so is_async is ignored under its rules.
auto IdentityOf(const FunctionEvent& row, bool is_torch_compatible) {
  return std::tuple_cat(std::tie(row.name, row.kind, row.overload, row.shapes, row.graph_id,
                                 row.thread_id, row.stack, row.backend, row.fell_back_from),
                        std::tuple(row.is_async && !is_torch_compatible));
}

// Adds with wrap-around. A trace with absurd values may give a wrong sum, but must not cause signed
// overflow, which is undefined behaviour.
void AddWrapping(std::int64_t& sum, std::int64_t more) {
  sum =
      static_cast<std::int64_t>(static_cast<std::uint64_t>(sum) + static_cast<std::uint64_t>(more));
}

// Adds in whole nanoseconds, so that rounding errors do not make the sum depend on the order in
// which summaries are added.
void AddTime(double& sum_us, double more_us) {
  sum_us = (std::round(sum_us * 1000) + std::round(more_us * 1000)) / 1000;
}

void AddRow(const FunctionEvent& other, FunctionEvent& row) {
  using Row = FunctionEvent;
  auto durations = std::make_shared<internal::Durations>(internal::DurationsOf(row));
  const internal::Durations more = internal::DurationsOf(other);
  durations->cpu += more.cpu;
  durations->device += more.device;
  SetPercentiles(
      durations->cpu.PercentilesWithin(std::min(row.cpu_min_us, other.cpu_min_us),
                                       std::max(row.cpu_max_us, other.cpu_max_us)),
      durations->device.PercentilesWithin(std::min(row.device_min_us, other.device_min_us),
                                          std::max(row.device_max_us, other.device_max_us)),
      row);
  row.internal_durations = std::move(durations);

  const auto count = static_cast<double>(row.count);
  const auto other_count = static_cast<double>(other.count);
  for (const auto field : {&Row::cpu_avg_us, &Row::device_avg_us}) {
    row.*field = ((row.*field * count) + (other.*field * other_count)) / (count + other_count);
  }
  for (const auto field :
       {&Row::self_cpu_us, &Row::cpu_total_us, &Row::self_device_us, &Row::device_total_us}) {
    AddTime(row.*field, other.*field);
  }
  for (const auto field : {&Row::count, &Row::self_cpu_memory_bytes, &Row::cpu_memory_bytes,
                           &Row::self_device_memory_bytes, &Row::device_memory_bytes}) {
    AddWrapping(row.*field, other.*field);
  }
  row.flops += other.flops;
}

}  // namespace

Summary internal::SummaryAccess::OfRows(std::vector<FunctionEvent> rows,
                                        std::uint64_t dropped_events,
                                        std::uint64_t unfinished_events) {
  Summary summary;
  for (const FunctionEvent& row : rows) AddTime(summary.self_cpu_us_, row.self_cpu_us);
  summary.rows_ = std::move(rows);
  summary.dropped_events_ = dropped_events;
  summary.unfinished_events_ = unfinished_events;
  summary.ComputePercentages();
  return summary;
}

void Summary::ComputePercentages() {
  for (FunctionEvent& row : rows_) {
    row.self_cpu_percent = Percent(row.self_cpu_us, self_cpu_us_);
    // Statistics are rounded row by row, and are read while threads go on counting. So a row can
    // seem a little longer than all the rows together.
    const double total_us =
        is_torch_compatible_ ? row.cpu_total_us : std::min(row.cpu_total_us, self_cpu_us_);
    row.total_cpu_percent = row.is_async ? 0 : Percent(total_us, self_cpu_us_);
    row.self_device_percent = Percent(row.self_device_us, self_device_us_);
    row.total_device_percent = is_torch_compatible_ ? row.self_device_percent
                                                    : Percent(row.device_total_us, self_device_us_);
  }
}

Summary& Summary::operator+=(const Summary& other) {
  if (&other == this) return *this += Summary(other);
  if (rows_.empty()) is_torch_compatible_ = other.is_torch_compatible_;
  if (!other.rows_.empty() && is_torch_compatible_ != other.is_torch_compatible_) {
    throw Error(
        "keyway: only one of these summaries is torch_compatible. Make both with the same "
        "options.");
  }
  // The keys of `known` refer into `rows_`, so reserve now to keep push_back from moving the rows.
  const std::size_t most = rows_.size() + other.rows_.size();
  if (rows_.capacity() < most) rows_.reserve(most);
  std::map<decltype(IdentityOf(rows_[0], false)), FunctionEvent*> known;
  for (FunctionEvent& row : rows_) known.emplace(IdentityOf(row, is_torch_compatible_), &row);
  for (const FunctionEvent& row : other.rows_) {
    if (const auto found = known.find(IdentityOf(row, is_torch_compatible_));
        found != known.end()) {
      AddRow(row, *found->second);
    } else {
      rows_.push_back(row);
    }
  }
  AddTime(self_cpu_us_, other.self_cpu_us_);
  AddTime(self_device_us_, other.self_device_us_);
  dropped_events_ += other.dropped_events_;
  unfinished_events_ += other.unfinished_events_;
  warnings_.insert(warnings_.end(), other.warnings_.begin(), other.warnings_.end());
  if (device_name_.empty()) device_name_ = other.device_name_;
  since_start_ = nullptr;
  ComputePercentages();
  return *this;
}

}  // namespace keyway::profiler
