// The one walk over a profile that both trace formats are written from.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TRACE_LAYOUT_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TRACE_LAYOUT_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/big_vector.h"

namespace keyway::profiler::internal {

// A row of a timeline. Viewers drop a slice that overlaps another without nesting, so a track gets
// as many lanes as it needs to keep such slices apart.
struct Lane {
  enum class Kind : unsigned char { kMain, kPython, kOverlapping, kAsync };

  Index track;
  Kind kind;
};

class TraceLayout {
 public:
  struct Slice {
    Index result;
    Index lane;
  };
  // From a launch to its device work, or from a forward event to its backward one.
  struct Arrow {
    Slice from;
    Index to;
  };

  explicit TraceLayout(const ProfileData& data);

  // Every result, with parents before their children, and in the order of time within each lane.
  const support::BigVector<Slice>& slices() const { return slices_; }
  const std::vector<Lane>& lanes() const { return lanes_; }

  // Of the first slice, or 0.
  std::int64_t start_ns() const;

  // The result that an arrow to this one comes from, or kNone.
  Index SourceOf(const Result& result) const;
  // In the order of the slices that they lead to.
  absl::Span<const Arrow> ArrowsFrom(Index result) const;

 private:
  const ProfileData& data_;
  support::BigVector<Slice> slices_;
  std::vector<Lane> lanes_;
  std::vector<Arrow> arrows_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TRACE_LAYOUT_H_
