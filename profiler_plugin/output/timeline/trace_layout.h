// Arranges a profile for a timeline viewer: the lane of each event, the order to write events in,
// and the arrows between them. Both trace formats are written from this layout.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_LAYOUT_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_LAYOUT_H_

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
  enum class Kind : unsigned char {
    kMain,         // The track's events that nest properly.
    kPython,       // Python frames that were read from a trace.
    kOverlapping,  // Slices that would overlap another on the main or Python lane.
    kAsync,        // Async events.
  };

  Index track;
  Kind kind;
};

class TraceLayout {
 public:
  // A result, and the lane that it is drawn on.
  struct Slice {
    Index result;
    Index lane;
  };
  // An arrow, which viewers call a flow. It leads from a launch to its device work, from a forward
  // event to its backward event, or from an event to a worker's event that it has adopted.
  struct Arrow {
    // An id that is unique within the profile.
    std::uint64_t id() const {
      return (std::uint64_t{to} + 1) | (is_adoption ? std::uint64_t{1} << 32 : 0);
    }

    Slice from;
    Index to;
    bool is_adoption;
  };

  explicit TraceLayout(const ProfileData& data);

  // Every result, with parents before their children, and in the order of time within each lane.
  const support::BigVector<Slice>& slices() const { return slices_; }
  const std::vector<Lane>& lanes() const { return lanes_; }

  // The time of the earliest slice or counter sample, or 0 if there is none.
  std::int64_t start_ns() const;

  // Calls `visit(arrow)` for each arrow that leads to the result `index`. There are at most two:
  // one from a launch or a forward event, and one for an adoption. `arrow.from.lane` is not filled
  // in.
  template <class Visit>
  void ForEachArrowTo(Index index, Visit visit) const {
    const Result& result = data_.results[index];
    Index source = data_.sequences[result.sequence()].forward;
    if (const auto* const activity = result.As<DevicePayload>())
      source = activity->launch != kNone ? activity->launch : result.parent;
    if (source != kNone) visit(Arrow{{source, 0}, index, false});
    if (result.is_adopted && data_.AdoptionOf(result)->parent != kNone)
      visit(Arrow{{data_.AdoptionOf(result)->parent, 0}, index, true});
  }
  // The arrows that start at `result`, in the order of the slices that they lead to.
  absl::Span<const Arrow> ArrowsFrom(Index result) const {
    return arrows_.empty() ? absl::Span<const Arrow>() : FindArrowsFrom(result);
  }

 private:
  absl::Span<const Arrow> FindArrowsFrom(Index result) const;

  const ProfileData& data_;
  support::BigVector<Slice> slices_;
  std::vector<Lane> lanes_;
  std::vector<Arrow> arrows_;  // Sorted by the result that they start at.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TIMELINE_TRACE_LAYOUT_H_
