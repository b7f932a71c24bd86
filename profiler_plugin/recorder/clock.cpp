#include "keyway/profiler_plugin/recorder/clock.h"

#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <limits>
#include <string>

#include "absl/strings/match.h"

namespace keyway::profiler::internal {
namespace {

std::int64_t ReadClock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return (std::int64_t{time.tv_sec} * 1'000'000'000) + time.tv_nsec;
}

bool CycleCounterIsReliable() {
#if defined(__x86_64__)
  // Linux takes "tsc" off this list when it finds the counter drifting or differing between cores.
  std::ifstream sources("/sys/devices/system/clocksource/clocksource0/available_clocksource");
  for (std::string source; sources >> source;) {
    if (source == "tsc") return true;
  }
  return false;
#elif defined(__aarch64__)
  return true;  // The architecture requires a steady counter that all cores share.
#else
  return false;
#endif
}

}  // namespace

TickSource ChooseTickSource() {
  static const TickSource kSource = [] {
    const char* const choice = secure_getenv("KEYWAY_CLOCK");
    const bool forced = choice != nullptr && absl::EqualsIgnoreCase(choice, "system");
    return forced || !CycleCounterIsReliable() ? TickSource::kSystemClock
                                               : TickSource::kCycleCounter;
  }();
  return kSource;
}

std::int64_t MonotonicNs() noexcept { return ReadClock(CLOCK_MONOTONIC); }

ClockSample ClockSample::Take(TickSource source) noexcept {
  // Keep the quickest of a few tries, since the thread may be preempted in the middle of one.
  ClockSample best{};
  std::int64_t least_gap = std::numeric_limits<std::int64_t>::max();
  for (int attempt = 0; attempt < 5; ++attempt) {
    const std::int64_t before = MonotonicNs();
    const std::uint64_t ticks = ReadTicks(source);
    const std::int64_t after = MonotonicNs();
    const std::int64_t unix_ns = ReadClock(CLOCK_REALTIME);
    const std::int64_t last = MonotonicNs();
    if (last - before >= least_gap) continue;
    least_gap = last - before;
    const std::int64_t middle = source == TickSource::kSystemClock
                                    ? static_cast<std::int64_t>(ticks)
                                    : before + ((after - before) / 2);
    best = {ticks, middle, unix_ns - (after + ((last - after) / 2) - middle)};
  }
  return best;
}

}  // namespace keyway::profiler::internal
