#include "keyway/profiler_plugin/analysis/durations.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/model/buckets.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::uint64_t kMostExactTimes = 1024;  // They take about as much memory as buckets do.

// The minimum, the maximum, and the 50th, 90th and 99th percentiles, in microseconds.
auto SpreadOf(const Histogram& times) {
  const std::vector<Histogram::Bin> bins = times.Bins();
  const auto us = [&times](std::uint64_t ns) {
    return static_cast<double>(std::clamp(ns, times.min_ns(), times.max_ns())) / 1000;
  };
  const auto percentile = [&](std::uint64_t percent) {
    std::uint64_t seen = 0;
    for (const Histogram::Bin& bin : bins) {
      seen += bin.count;
      if (seen * 100 >= percent * times.count()) return us(bin.ns);
    }
    return 0.0;
  };
  return std::tuple(us(0), us(UINT64_MAX), percentile(50), percentile(90), percentile(99));
}

}  // namespace

Histogram::Histogram(const std::vector<Bin>& bins, std::uint64_t min_ns, std::uint64_t max_ns)
    : min_ns_(min_ns), max_ns_(max_ns) {
  for (const Bin bin : bins) Count(bin);
}

void Histogram::CountOutsideBuckets(Bin bin) {
  if (count_ <= kMostExactTimes) return static_cast<void>(values_.resize(count_, bin.ns));
  const std::size_t bucket = BucketOf(bin.ns);
  std::vector<std::uint64_t> exact;
  if (first_bucket_ == kExact) {
    exact.swap(values_);
    first_bucket_ = bucket;
  }
  if (bucket < first_bucket_)
    values_.insert(values_.begin(), std::exchange(first_bucket_, bucket) - bucket, 0);
  values_.resize(std::max(values_.size(), bucket - first_bucket_ + 1));
  values_[bucket - first_bucket_] += bin.count;
  for (const std::uint64_t ns : exact) CountOutsideBuckets({ns, 1});
}

Histogram& Histogram::operator+=(const Histogram& other) {
  for (const Bin bin : other.Bins()) Count(bin);
  min_ns_ = std::min(min_ns_, other.min_ns_);
  max_ns_ = std::max(max_ns_, other.max_ns_);
  return *this;
}

std::vector<Histogram::Bin> Histogram::Bins() const {
  std::vector<Bin> bins;
  if (first_bucket_ == kExact) {
    std::vector<std::uint64_t> times = values_;
    std::sort(times.begin(), times.end());
    for (const std::uint64_t ns : times) {
      if (bins.empty() || bins.back().ns != ns) bins.push_back({ns, 0});
      ++bins.back().count;
    }
    return bins;
  }
  for (std::size_t place = 0; place < values_.size(); ++place) {
    if (values_[place] > 0) bins.push_back({MiddleOf(first_bucket_ + place), values_[place]});
  }
  return bins;
}

void SetDurations(Durations durations, FunctionEvent& row) {
  if (const std::uint64_t zeros = durations.cpu.count() - durations.device.count(); zeros > 0)
    durations.device.Add({0, zeros});
  std::tie(row.cpu_min_us, row.cpu_max_us, row.cpu_p50_us, row.cpu_p90_us, row.cpu_p99_us) =
      SpreadOf(durations.cpu);
  std::tie(row.device_min_us, row.device_max_us, row.device_p50_us, row.device_p90_us,
           row.device_p99_us) = SpreadOf(durations.device);
  if (durations.cpu.count() > 1)
    row.internal_durations = std::make_shared<Durations>(std::move(durations));
}

Durations DurationsOf(const FunctionEvent& row) {
  if (row.internal_durations != nullptr) return *row.internal_durations;
  Durations durations;
  durations.cpu.Add(std::llround(row.cpu_min_us * 1000));
  durations.device.Add(std::llround(row.device_min_us * 1000));
  return durations;
}

}  // namespace keyway::profiler::internal
