#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_KEPT_CYCLES_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_KEPT_CYCLES_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

class Recorded;

// The finished cycles of a schedule that no handler has taken. A copy shares their events.
class KeptCycles {
 public:
  // The cycles together may take `max_bytes`.
  explicit KeptCycles(std::size_t max_bytes) : left_bytes_(max_bytes) {}

  // The first cycle is always kept. Once a later one does not fit, it and all after it are dropped
  // whole, so that every step in the result is complete. The cycle that was added last, and a
  // profile that has no recording, add nothing.
  void Add(const Profile& cycle);
  std::size_t left_bytes() const { return dropped_cycles_ == 0 ? left_bytes_ : 0; }
  bool empty() const { return cycles_.empty(); }
  void Clear() { cycles_.clear(); }

  // All the cycles as one profile. It shares their records.
  Profile Join() const;

 private:
  std::vector<Profile> cycles_;
  std::weak_ptr<const Recorded> latest_;
  std::size_t left_bytes_;
  std::uint64_t dropped_cycles_ = 0;
  std::uint64_t dropped_events_ = 0;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_KEPT_CYCLES_H_
