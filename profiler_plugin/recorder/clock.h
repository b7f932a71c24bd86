// The recorder's clock. Events store raw ticks, which are converted to nanoseconds afterwards.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_CLOCK_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_CLOCK_H_

#include <cstdint>

namespace keyway::profiler::internal {

enum class TickSource : unsigned char { kCycleCounter, kSystemClock };

// Chooses the cycle counter if the kernel itself trusts it to be steady and equal on all cores,
// unless the environment has KEYWAY_CLOCK=system. The choice is made once.
TickSource ChooseTickSource();

std::int64_t MonotonicNs() noexcept;

inline std::uint64_t ReadTicks(TickSource source) noexcept {
  if (source == TickSource::kCycleCounter) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    std::uint64_t ticks = 0;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
  }
  return static_cast<std::uint64_t>(MonotonicNs());
}

// One moment on three clocks.
struct ClockSample {
  static ClockSample Take(TickSource source) noexcept;

  std::uint64_t ticks;
  std::int64_t monotonic_ns;
  std::int64_t unix_ns;
};

// Converts ticks to Unix time by linear interpolation between two samples. The rate comes from the
// monotonic clock, so setting the date during a session shifts the whole profile but changes no
// duration.
class TickConverter {
 public:
  TickConverter(const ClockSample& first, const ClockSample& last) : last_(last) {
    if (last.ticks > first.ticks) {
      ns_per_tick_ = static_cast<double>(last.monotonic_ns - first.monotonic_ns) /
                     static_cast<double>(last.ticks - first.ticks);
    }
  }

  double ns_per_tick() const { return ns_per_tick_; }
  std::int64_t TicksToUnixNs(std::uint64_t ticks) const {
    const auto before_last = static_cast<double>(static_cast<std::int64_t>(last_.ticks - ticks));
    return last_.unix_ns - static_cast<std::int64_t>(before_last * ns_per_tick_);
  }
  std::int64_t MonotonicToUnixNs(std::int64_t ns) const {
    return ns - last_.monotonic_ns + last_.unix_ns;
  }

 private:
  ClockSample last_;
  double ns_per_tick_ = 1;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_CLOCK_H_
