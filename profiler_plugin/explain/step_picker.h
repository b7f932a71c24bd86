// Picks, among the things that a program calls again and again, the one whose calls are its steps.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_STEP_PICKER_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_STEP_PICKER_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace keyway::profiler::internal {

// The first callee is chosen. Another takes its place by being called often enough with no call of
// the chosen one in between, as when a program moves on to its next loop. So of two that take
// turns, only one is counted.
//
// Safe on any thread, where a race can only delay a choice. It takes no lock, and so is safe in a
// forked child too.
class StepPicker {
 public:
  // Whether calls are noted as they end, or as they start. The very first start ends no step.
  enum NotedAt : bool { kEnd, kStart };
  explicit constexpr StepPicker(NotedAt noted_at) : noted_at_(noted_at) {}

  // Returns how many steps this call shows to have ended. `callee` must not be zero.
  int Note(std::uint64_t callee) {
    std::uint64_t chosen = chosen_;
    if (chosen == callee || (chosen == 0 && chosen_.compare_exchange_strong(chosen, callee)))
      return calls_++ == 0 && noted_at_ == kStart ? 0 : 1;

    Rival& rival = rivals_[callee % rivals_.size()];
    const std::int64_t calls = calls_;
    const bool is_another = rival.callee.exchange(callee) != callee;
    if (rival.since.exchange(calls) != calls || is_another) rival.calls = 0;
    const int own = ++rival.calls;
    if (own <= std::min(calls, kPatience)) return 0;
    chosen_ = callee;
    // What was called only once was no step, but has been counted as one.
    const int steps = calls == 1 ? own - 1 : own;
    calls_ += steps;
    return steps;
  }

 private:
  // A rival needs more calls than this, or than the chosen one has had.
  static constexpr std::int64_t kPatience = 7;

  struct Rival {
    std::atomic<std::uint64_t> callee{0};
    std::atomic<std::int64_t> since{0};  // The value of `calls_` when its own count began.
    std::atomic<int> calls{0};
  };

  const NotedAt noted_at_;
  std::atomic<std::uint64_t> chosen_{0};
  std::atomic<std::int64_t> calls_{0};
  std::array<Rival, 61> rivals_{};
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_STEP_PICKER_H_
