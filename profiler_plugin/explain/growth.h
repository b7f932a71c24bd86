// Tells a quantity that keeps growing over the steps from one that levels off or goes up and down.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_GROWTH_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_GROWTH_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace keyway::profiler::internal {

// It takes fixed memory and never allocates. All zero bytes are a valid, empty Growth.
class Growth {
 public:
  // With fewer values than this, nothing is judged.
  static constexpr std::size_t kLeastValues = 9;

  // The value at the end of a step. Steps must be above zero, and rise. The latest value is not
  // judged, since it may be from after the loop.
  void Add(std::int64_t step, std::int64_t value);

  // The mean rise in a step, if that goes on to the end: from the first quarter, or evenly from the
  // middle. Otherwise zero.
  double PerStep() const;

 private:
  struct Point {
    std::int64_t step;
    std::int64_t value;
  };

  // Each has the first step of a stretch, and its lowest value, since what comes and goes is no
  // growth.
  std::array<Point, 64> floors_{};
  std::size_t size_ = 0;
  int doublings_ = 0;  // A stretch has two to this power steps, or more.
  Point last_{};
  Point held_back_{};
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_GROWTH_H_
