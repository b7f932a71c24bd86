// Adds summaries together, and works out what follows from a summary's rows.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/analysis/durations.h"
#include "keyway/profiler_plugin/analysis/row_table.h"
#include "keyway/profiler_plugin/analysis/summary_access.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler {
namespace {

using internal::IdentityOf;

double Percent(double part, double whole) { return whole == 0 ? 0 : 100 * (part / whole); }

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

}  // namespace

void internal::SummaryAccess::AddRow(const FunctionEvent& other, FunctionEvent& row) {
  internal::Durations durations = internal::DurationsOf(row);
  const internal::Durations more = internal::DurationsOf(other);
  durations.cpu += more.cpu;
  durations.device += more.device;
  SetDurations(std::move(durations), row);

  const auto count = static_cast<double>(row.count);
  const auto other_count = static_cast<double>(other.count);
  for (const auto field : {&FunctionEvent::cpu_avg_us, &FunctionEvent::device_avg_us}) {
    row.*field = ((row.*field * count) + (other.*field * other_count)) / (count + other_count);
  }
  for (const auto field :
       {&FunctionEvent::self_cpu_us, &FunctionEvent::cpu_total_us, &FunctionEvent::self_device_us,
        &FunctionEvent::device_total_us, &FunctionEvent::self_us_without_flops}) {
    AddTime(row.*field, other.*field);
  }
  for (const auto field :
       {&FunctionEvent::count, &FunctionEvent::self_cpu_memory_bytes,
        &FunctionEvent::cpu_memory_bytes, &FunctionEvent::self_device_memory_bytes,
        &FunctionEvent::device_memory_bytes}) {
    AddWrapping(row.*field, other.*field);
  }
  for (const auto field :
       {&FunctionEvent::self_cpu_percent, &FunctionEvent::total_cpu_percent,
        &FunctionEvent::self_device_percent, &FunctionEvent::total_device_percent})
    row.*field += other.*field;
  const auto seconds = [](const FunctionEvent& each) {
    return each.flops_per_second > 0 ? static_cast<double>(each.flops) / each.flops_per_second : 0;
  };
  const double both_seconds = seconds(row) + seconds(other);
  row.flops += other.flops;
  if (both_seconds > 0) row.flops_per_second = static_cast<double>(row.flops) / both_seconds;
}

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

void internal::SummaryAccess::CountWallTimeOnce(std::vector<Span> spans, Summary& sum) {
  std::sort(spans.begin(), spans.end());
  double shared_us = 0;
  double until_us = -HUGE_VAL;
  for (const auto& [start_us, wall_us] : spans) {
    shared_us += std::clamp(until_us - start_us, 0.0, wall_us);
    until_us = std::max(until_us, start_us + wall_us);
  }
  sum.ShortenWallTime(sum.wall_us_ - shared_us);
}

void Summary::ShortenWallTime(double wall_us) {
  if (wall_us >= wall_us_) return;
  outside_us_ *= wall_us / wall_us_;
  wall_us_ = wall_us;
}

void Summary::SetWallTime(double wall_us) {
  double outside_us = wall_us_ = wall_us;
  for (const FunctionEvent& row : rows_) {
    if (row.kind != EventKind::kScope) AddTime(outside_us, -row.self_cpu_us);
  }
  outside_us_ = std::max(outside_us, 0.0);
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

std::vector<std::string> Summary::warnings() const {
  std::vector<std::string> all = warnings_;
  if (!with_flops_) return all;
  std::map<std::string_view, double> percent_by_name;
  for (const FunctionEvent& row : rows_)
    percent_by_name[row.name] +=
        Percent(row.self_us_without_flops, self_device_us_ > 0 ? self_device_us_ : self_cpu_us_);
  std::multimap<double, std::string, std::greater<>> large;
  for (const auto& [name, percent] : percent_by_name) {
    if (percent >= 10) large.emplace(percent, absl::StrCat(name, " (", std::lround(percent), "%)"));
  }
  if (large.empty()) return all;
  all.push_back(absl::StrCat(
      "These operators have much of the time, and no formula for their FLOPs: ",
      absl::StrJoin(large, ", ", [](std::string* out, const auto& each) { *out += each.second; }),
      "."));
  return all;
}

Summary internal::SummaryAccess::WithOnlyRows(const Summary& summary,
                                              const std::vector<std::size_t>& indices) {
  Summary part;
  for (const std::size_t index : indices) part.rows_.push_back(summary.rows_.at(index));
  const auto copy = [&](auto... member) { ((part.*member = summary.*member), ...); };
  copy(&Summary::is_torch_compatible_, &Summary::with_flops_, &Summary::self_cpu_us_,
       &Summary::self_device_us_, &Summary::start_us_, &Summary::wall_us_, &Summary::outside_us_,
       &Summary::dropped_events_, &Summary::unfinished_events_, &Summary::warnings_,
       &Summary::device_name_, &Summary::since_start_);
  return part;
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
      internal::SummaryAccess::AddRow(row, *found->second);
    } else {
      rows_.push_back(row);
    }
  }
  AddTime(self_cpu_us_, other.self_cpu_us_);
  AddTime(self_device_us_, other.self_device_us_);
  AddTime(wall_us_, other.wall_us_);
  AddTime(outside_us_, other.outside_us_);
  with_flops_ |= other.with_flops_;
  dropped_events_ += other.dropped_events_;
  unfinished_events_ += other.unfinished_events_;
  warnings_.insert(warnings_.end(), other.warnings_.begin(), other.warnings_.end());
  if (device_name_.empty()) device_name_ = other.device_name_;
  since_start_ = nullptr;
  ComputePercentages();
  return *this;
}

}  // namespace keyway::profiler
