#include "keyway/profiler_plugin/analysis/durations.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/base/casts.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::size_t kMaxExactBins = 128;

// A time is rounded to its bucket, which is the double's exponent and the first six bits of its
// fraction. That gives 64 buckets for each power of two. The sign bit is always 0.
constexpr int kDroppedBits = 46;

std::uint64_t BucketOf(double ns) { return absl::bit_cast<std::uint64_t>(ns) >> kDroppedBits; }

double MiddleOf(std::uint64_t bucket) {
  return bucket == 0 ? 0 : absl::bit_cast<double>(((2 * bucket) + 1) << (kDroppedBits - 1));
}

// The index of a percentile among `count` sorted times, by the nearest-rank method.
std::uint64_t PercentileIndex(std::uint64_t percent, std::uint64_t count) {
  return (((percent * count) + 99) / 100) - 1;
}

}  // namespace

void DurationCollector::Keep(double ns) {
  // The table is allocated only once the stored times take as much memory as the table will.
  constexpr std::size_t kTableSize = 4096;
  kept_.push_back(ns);
  if (kept_.size() == kTableSize / 2) short_counts_.resize(kTableSize);
}

Histogram DurationCollector::ToHistogram() && {
  std::vector<double> kept = std::move(kept_);
  std::sort(kept.begin(), kept.end());
  std::vector<Histogram::Bin> bins;
  const auto add = [&bins](double ns, std::uint64_t count) {
    if (count == 0) return;
    if (bins.empty() || bins.back().ns != ns) bins.push_back({ns, 0});
    bins.back().count += count;
  };
  add(0, zeros_);
  auto next = kept.begin();
  for (std::size_t ns = 0; ns < short_counts_.size(); ++ns) {
    add(static_cast<double>(ns), short_counts_[ns]);
    for (; next != kept.end() && *next <= static_cast<double>(ns); ++next) add(*next, 1);
  }
  for (; next != kept.end(); ++next) add(*next, 1);
  return Histogram(std::move(bins));
}

void SetPercentiles(const Percentiles& cpu, const Percentiles& device, FunctionEvent& row) {
  const auto fields = [](const Percentiles& s) {
    return std::tie(s.min_us, s.max_us, s.p50_us, s.p90_us, s.p99_us);
  };
  std::tie(row.cpu_min_us, row.cpu_max_us, row.cpu_p50_us, row.cpu_p90_us, row.cpu_p99_us) =
      fields(cpu);
  std::tie(row.device_min_us, row.device_max_us, row.device_p50_us, row.device_p90_us,
           row.device_p99_us) = fields(device);
}

Durations DurationsOf(const FunctionEvent& row) {
  if (row.internal_durations != nullptr) return *row.internal_durations;
  const auto one = [](double us) { return Histogram({Histogram::Bin{std::round(us * 1000), 1}}); };
  return {one(row.cpu_min_us), one(row.device_min_us)};
}

Histogram Histogram::Compacted() const {
  std::vector<Bin> bins;
  for (const Bin& bin : bins_) {
    const double ns = bins_.size() > kMaxExactBins ? MiddleOf(BucketOf(bin.ns)) : bin.ns;
    if (bins.empty() || bins.back().ns != ns) bins.push_back({ns, 0});
    bins.back().count += bin.count;
  }
  return Histogram(std::move(bins));
}

Histogram& Histogram::operator+=(const Histogram& other) {
  std::vector<Bin> all;
  std::merge(bins_.begin(), bins_.end(), other.bins_.begin(), other.bins_.end(),
             std::back_inserter(all), [](const Bin& a, const Bin& b) { return a.ns < b.ns; });
  return *this = Histogram(std::move(all)).Compacted();
}

Percentiles Histogram::ExactPercentiles() const {
  return bins_.empty() ? Percentiles()
                       : PercentilesWithin(bins_.front().ns / 1000, bins_.back().ns / 1000);
}

Percentiles Histogram::PercentilesWithin(double min_us, double max_us) const {
  std::uint64_t count = 0;
  for (const Bin& bin : bins_) count += bin.count;
  const auto percentile = [&](std::uint64_t percent) {
    std::uint64_t seen = 0;
    for (const Bin& bin : bins_) {
      seen += bin.count;
      if (seen > PercentileIndex(percent, count)) return std::clamp(bin.ns / 1000, min_us, max_us);
    }
    return max_us;
  };
  return {min_us, max_us, percentile(50), percentile(90), percentile(99)};
}

}  // namespace keyway::profiler::internal
