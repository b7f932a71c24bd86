// Turns hand-overs into Adoptions, which link a worker's events to the event that handed it the
// work. The hand-over is in one thread's log and the take-over in another's. The logs are decoded
// one after another, so both halves are collected here and joined at the end.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_HAND_OVERS_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_HAND_OVERS_H_

#include <cstdint>
#include <deque>
#include <vector>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

class HandOvers {
 public:
  // Where a hand-over happened, which is where ThreadState::Capture() was called.
  struct Origin {
    // The innermost open event, or zero if there was none.
    std::uint64_t correlation_id;
    Index result;  // That event's index. Always kNone in a stream.
    // If the thread was itself a worker and had no event of its own open, the id of the hand-over
    // that it was working for. Otherwise zero.
    std::uint64_t inherited;
    std::int64_t thread_id;
    std::int64_t ns;
  };

  void AddOrigin(std::uint64_t id, const Origin& origin);
  // Notes an outermost event of the work that hand-over `id` passed on.
  void AddChild(std::uint64_t id, Index child) { children_.push_back({id, child}); }

  // Adds an Adoption for each child added since the last call. A child is skipped if its origin is
  // unknown, or is already its parent on the same thread. `track_of(thread id)` gives a thread's
  // track.
  template <class TrackOf>
  void Adopt(ProfileData& data, TrackOf track_of) {
    for (const Child& child : children_) {
      const Origin* const origin = Resolve(child.hand_over);
      Result& result = data.results[child.result];
      if (origin == nullptr ||
          (result.parent != kNone &&
           data.results[result.parent].correlation_id == origin->correlation_id))
        continue;
      data.adoptions.push_back({child.result, origin->result, origin->correlation_id,
                                track_of(origin->thread_id), origin->ns});
      result.is_adopted = true;
    }
    children_.clear();
  }

  // Drops all but the latest origins. A stream calls it between batches, to keep its memory
  // bounded.
  void ForgetOld();
  void ForgetChildren() { children_.clear(); }

 private:
  struct Child {
    std::uint64_t hand_over;
    Index result;
  };

  // Follows `inherited` to the event behind a hand-over. Returns null if no event was open there,
  // or if the hand-over's record has been lost.
  const Origin* Resolve(std::uint64_t id);

  support::HashMap<std::uint64_t, Origin> origins_;
  std::deque<std::uint64_t> ids_;  // The keys of `origins_`, oldest first.
  std::vector<Child> children_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_HAND_OVERS_H_
