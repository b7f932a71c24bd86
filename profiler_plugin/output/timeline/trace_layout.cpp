#include "keyway/profiler_plugin/output/timeline/trace_layout.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <queue>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/big_vector.h"

namespace keyway::profiler::internal {
namespace {

// Finds a lane for each slice.
class LanePicker {
 public:
  LanePicker(const ProfileData& data, std::vector<Lane>& lanes)
      : data_(data), lanes_(lanes), nesting_(2 * data.tracks.size()) {}

  Index Pick(const Result& result) {
    if (result.is_async) return PickFromPool(result, Lane::Kind::kAsync);
    NestingLane& own = nesting_[(2 * result.track) + (result.is_python_frame ? 1 : 0)];
    if (result.start_ns < own.now_ns) return PickFromPool(result, Lane::Kind::kOverlapping);
    own.now_ns = result.start_ns;
    while (!own.open_ends.empty() && own.open_ends.back() <= result.start_ns)
      own.open_ends.pop_back();
    // A slice cannot stay on this lane if it outlasts the slice that is open. On a device it cannot
    // even nest, because one kernel inside another would look like its child.
    if (!own.open_ends.empty() &&
        (own.open_ends.back() < result.end_ns || data_.tracks[result.track].is_device)) {
      return PickFromPool(result, Lane::Kind::kOverlapping);
    }
    own.open_ends.push_back(result.end_ns);
    if (own.lane == kNone)
      own.lane = NewLane(result, result.is_python_frame ? Lane::Kind::kPython : Lane::Kind::kMain);
    return own.lane;
  }

 private:
  // A main or Python lane, on which slices may nest.
  struct NestingLane {
    Index lane = kNone;
    std::int64_t now_ns = INT64_MIN;      // The latest start seen so far.
    std::vector<std::int64_t> open_ends;  // The end times of the open slices, innermost last.
  };
  using EndAndLane = std::pair<std::int64_t, Index>;
  // A set of lanes on which slices never nest. The lane that becomes free first is on top.
  using Pool = std::priority_queue<EndAndLane, std::vector<EndAndLane>, std::greater<>>;

  Index NewLane(const Result& result, Lane::Kind kind) {
    lanes_.push_back({result.track, kind});
    return static_cast<Index>(lanes_.size() - 1);
  }

  // Returns a lane of this kind that is free when `result` starts, and adds one if all are busy.
  [[gnu::noinline]] Index PickFromPool(const Result& result, Lane::Kind kind) {
    Pool& pool = pools_[{result.track, kind}];
    const bool is_free = !pool.empty() && pool.top().first <= result.start_ns;
    const Index lane = is_free ? pool.top().second : NewLane(result, kind);
    if (is_free) pool.pop();
    pool.emplace(result.end_ns, lane);
    return lane;
  }

  const ProfileData& data_;
  std::vector<Lane>& lanes_;
  std::vector<NestingLane> nesting_;  // Two for each track: its main lane, then its Python lane.
  std::map<std::pair<Index, Lane::Kind>, Pool> pools_;
};

bool HasLowerSourceIndex(const TraceLayout::Arrow& a, const TraceLayout::Arrow& b) {
  return a.from.result < b.from.result;
}

}  // namespace

[[gnu::flatten]] TraceLayout::TraceLayout(const ProfileData& data) : data_(data) {
  LanePicker picker(data, lanes_);
  support::ReserveToFill(slices_, data.results.size());
  const auto place = [&](Index index) {
    const Index lane = picker.Pick(data.results[index]);
    Slice& slice = slices_.emplace_back();
    slice.result = index;
    slice.lane = lane;
    ForEachArrowTo(index, [this](const Arrow& arrow) { arrows_.push_back(arrow); });
  };
  for (const Index frame : data.frame_order) place(frame);
  // Parents are placed before their children, so that a reader rebuilds the same nesting for events
  // with equal times.
  std::vector<bool> is_placed(data.results.size());
  std::vector<Index> pending;
  for (const Index next : data.order) {
    if (data.is_order_depth_first) {
      place(next);
      continue;
    }
    for (Index i = next; i != kNone && !is_placed[i]; i = data.results[i].parent)
      pending.push_back(i);
    for (; !pending.empty(); pending.pop_back()) {
      is_placed[pending.back()] = true;
      place(pending.back());
    }
  }
  if (arrows_.empty()) return;
  std::vector<Index> lane_of(data.results.size());
  for (const Slice& slice : slices_) lane_of[slice.result] = slice.lane;
  for (Arrow& arrow : arrows_) arrow.from.lane = lane_of[arrow.from.result];
  std::stable_sort(arrows_.begin(), arrows_.end(), &HasLowerSourceIndex);
}

std::int64_t TraceLayout::start_ns() const {
  std::int64_t start = INT64_MAX;
  if (!data_.order.empty()) start = data_.results[data_.order[0]].start_ns;
  if (!data_.frame_order.empty())
    start = std::min(start, data_.results[data_.frame_order[0]].start_ns);
  if (!data_.counters.empty()) start = std::min(start, data_.counters[0].ns);
  return start == INT64_MAX ? 0 : start;
}

absl::Span<const TraceLayout::Arrow> TraceLayout::FindArrowsFrom(Index result) const {
  const auto [first, last] = std::equal_range(arrows_.begin(), arrows_.end(),
                                              Arrow{{result, 0}, 0, false}, &HasLowerSourceIndex);
  return absl::MakeConstSpan(arrows_).subspan(first - arrows_.begin(), last - first);
}

}  // namespace keyway::profiler::internal
