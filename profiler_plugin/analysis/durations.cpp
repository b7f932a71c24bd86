#include "keyway/profiler_plugin/analysis/durations.h"

#include <algorithm>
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

// A bucket is a double's exponent and the first six bits of its fraction. Times are never negative.
constexpr int kDroppedBits = 46;

std::uint64_t BucketOf(double ns) { return absl::bit_cast<std::uint64_t>(ns) >> kDroppedBits; }

double MiddleOf(std::uint64_t bucket) {
  return bucket == 0 ? 0 : absl::bit_cast<double>(((2 * bucket) + 1) << (kDroppedBits - 1));
}

// How many of `count` sorted times come before this percentile.
std::uint64_t PlaceOf(std::uint64_t percent, std::uint64_t count) {
  return (((percent * count) + 99) / 100) - 1;
}

}  // namespace

Spread ExactSpread(std::vector<double>& ns) {
  if (ns.empty()) return {};
  auto sorted_to = ns.begin();
  const auto percentile = [&](std::uint64_t percent) {
    const auto place = ns.begin() + static_cast<std::ptrdiff_t>(PlaceOf(percent, ns.size()));
    std::nth_element(std::exchange(sorted_to, place), place, ns.end());
    return *place / 1000;
  };
  const auto [least, most] = std::minmax_element(ns.begin(), ns.end());
  return {*least / 1000, *most / 1000, percentile(50), percentile(90), percentile(99)};
}

void SetSpreads(const Spread& cpu, const Spread& device, FunctionEvent& row) {
  const auto fields = [](const Spread& s) {
    return std::tie(s.min_us, s.max_us, s.p50_us, s.p90_us, s.p99_us);
  };
  std::tie(row.cpu_min_us, row.cpu_max_us, row.cpu_p50_us, row.cpu_p90_us, row.cpu_p99_us) =
      fields(cpu);
  std::tie(row.device_min_us, row.device_max_us, row.device_p50_us, row.device_p90_us,
           row.device_p99_us) = fields(device);
}

Histogram::Histogram(const std::vector<double>& ns) {
  if (ns.size() <= kMaxExactBins) {
    for (const double one : ns) bins_.push_back({one, 1});
    std::sort(bins_.begin(), bins_.end(), [](const Bin& a, const Bin& b) { return a.ns < b.ns; });
    return;
  }
  // Times are whole nanoseconds, so the buckets between zero and one are skipped.
  const std::uint64_t before_one = BucketOf(1) - 1;
  const auto place_of = [before_one](double one) {
    return std::max(BucketOf(one), before_one) - before_one;
  };
  std::vector<std::uint64_t> counts(place_of(*std::max_element(ns.begin(), ns.end())) + 1);
  for (const double one : ns) ++counts[place_of(one)];
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] > 0) bins_.push_back({MiddleOf(i == 0 ? 0 : before_one + i), counts[i]});
  }
}

Histogram& Histogram::operator+=(const Histogram& other) {
  std::vector<Bin> all;
  std::merge(bins_.begin(), bins_.end(), other.bins_.begin(), other.bins_.end(),
             std::back_inserter(all), [](const Bin& a, const Bin& b) { return a.ns < b.ns; });
  bins_.clear();
  for (const Bin& bin : all) {
    const double ns = all.size() > kMaxExactBins ? MiddleOf(BucketOf(bin.ns)) : bin.ns;
    if (bins_.empty() || bins_.back().ns != ns) bins_.push_back({ns, 0});
    bins_.back().count += bin.count;
  }
  return *this;
}

Spread Histogram::SpreadWithin(double min_us, double max_us) const {
  std::uint64_t count = 0;
  for (const Bin& bin : bins_) count += bin.count;
  const auto percentile = [&](std::uint64_t percent) {
    std::uint64_t seen = 0;
    for (const Bin& bin : bins_) {
      seen += bin.count;
      if (seen > PlaceOf(percent, count)) return std::clamp(bin.ns / 1000, min_us, max_us);
    }
    return max_us;
  };
  return {min_us, max_us, percentile(50), percentile(90), percentile(99)};
}

}  // namespace keyway::profiler::internal
