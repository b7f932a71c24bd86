// Joins a worker's events to the event that handed it the work. Each thread's log has one half of
// that, and the logs are read one after another.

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
  // Where a ThreadState was captured.
  struct Origin {
    // The event that was open. If the thread was itself a worker with none of its own, this is zero
    // and `inherited` is the hand-over under which it worked.
    std::uint64_t correlation_id;
    Index result;
    std::uint64_t inherited;
    std::int64_t thread_id;
    std::int64_t ns;
  };

  void AddOrigin(std::uint64_t id, const Origin& origin);
  void AddChild(std::uint64_t id, Index child) { children_.push_back({id, child}); }

  // Adds an Adoption for each child since the last call, if its parent is known and is not already
  // the event around it. `track_of(thread id)` gives a thread's track.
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

  // For a stream, between two batches. It keeps only the latest origins, so that its memory is
  // fixed.
  void ForgetOld();
  void ForgetChildren() { children_.clear(); }

 private:
  struct Child {
    std::uint64_t hand_over;
    Index result;
  };

  // Null if no event was open there, or if the record of it is gone.
  const Origin* Resolve(std::uint64_t id);

  support::HashMap<std::uint64_t, Origin> origins_;
  std::deque<std::uint64_t> ids_;  // Of those, oldest first.
  std::vector<Child> children_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_HAND_OVERS_H_
