// Says where a run's time and memory went, and what to change. docs/explain.md and docs/memory.md
// have the rules.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler {

// What the thread that drives the work is doing. Each moment is in one of these.
enum class Phase : unsigned char {
  kSetup,  // Imports, a device's start, and all before the steady steps.
  kData,
  kForward,  // Any operator that is of no other phase.
  kBackward,
  kOptimizer,
  kCompile,
  kCommunication,
  kDeviceWait,
  kOutside,  // In no operator.
};
inline constexpr std::size_t kPhaseCount = 9;
using PhaseTimes = std::array<double, kPhaseCount>;  // Microseconds, by Phase.

// A cause that costs at least a tenth of the steady steps' time, or a leak.
struct Finding {
  // One of python, dataloader, recompiles, graph_breaks, tiny_operators, copies, straggler,
  // idle_gpu, communication and leak.
  std::string kind;
  double percent = 0;    // For a leak, of the peak.
  std::string location;  // The user's line, or in C++ a scope. Empty if it is not known.
  std::string evidence;
  std::string advice;
};

// What a block of memory is for, judged by when it was allocated and when it was freed.
enum class MemoryRole : unsigned char {
  kEarlier,  // It was allocated before profiling began, and nothing more is known.
  kParameters,
  kGradients,
  kOptimizerState,
  kSavedActivations,
  kTemporaries,
  kLongLived,   // Any other that outlives a whole step, or is never freed.
  kFailedStep,  // Its step ran out of memory, before it could show what the block was for.
};
inline constexpr std::size_t kMemoryRoleCount = 8;

// One process's use of one device's memory. A plain value, in bytes and microseconds.
struct MemoryUse {
  struct Holder {
    std::int64_t bytes = 0;
    MemoryRole role = MemoryRole::kEarlier;
    std::string line;  // As for a Finding.
    std::string module;
  };
  // The highest point of a stretch of time.
  struct Point {
    double us = 0;  // When the stretch begins.
    std::int64_t allocated = 0;
    std::int64_t reserved = 0;
    std::vector<std::int64_t> by_line;  // The parts of `allocated` that `history_lines` hold.
  };

  // Such as "CPU" or "CUDA 0". It is "process" for the system's own count of the whole process,
  // which has only a peak and a growth.
  std::string device;
  int rank = 0;

  std::int64_t peak = 0;
  std::int64_t reserved_at_peak = 0;  // Zero if the allocator does not say.
  double peak_us = 0;                 // Since the first allocation, as are the times of `history`.
  std::int64_t peak_step = 0;         // How many steps had ended by then.
  std::string peak_cause;             // Such as "aten::mm in train.py(20): forward".
  std::vector<Holder> holders;        // At the peak, largest first. They add up to it.

  std::int64_t growth_per_step = 0;  // Zero unless it goes on to the last step.
  // Growth that is no leak, since a model that generates replaces its cache by a longer one.
  std::int64_t cache_growth_per_step = 0;
  std::string growth_line;  // Of either.

  std::int64_t failed_bytes = 0;  // Of the last allocation that failed, if one has.
  std::string failed_cause;

  std::vector<std::string> history_lines;
  std::vector<Point> history;  // At most 128.
};

// A plain value. With several ranks, the times are those of the lowest.
struct Explanation {
  struct Steps {
    std::int64_t count = 0;
    PhaseTimes phases{};
  };
  struct Rank {
    int rank = 0;
    PhaseTimes steady_phases{};
  };

  double wall_us = 0;
  PhaseTimes phases{};         // They add up to the wall time.
  PhaseTimes steady_phases{};  // The part of those that the findings are about.
  std::int64_t steps = 0;
  double median_step_us = 0;
  std::vector<Steps> history;  // The steady steps in order, in up to 128 groups.
  std::vector<Rank> ranks;
  std::string device;  // A sentence on how busy it was, and with what. Empty if there was none.

  std::vector<MemoryUse>
      memory;  // Of all ranks, by peak. One that ran out comes first, and processes last.

  std::vector<Finding> findings;   // Largest first.
  std::vector<std::string> notes;  // What could not be judged.
  Summary summary;
};

// It builds the profile's events, and then takes one pass over them. Safe on any thread.
Explanation Explain(const Profile& profile);

// One screen, of at most 100 columns and 45 lines; and JSON. Both are safe on any thread.
std::string FormatExplanation(const Explanation& explanation);
std::string FormatExplanationJson(const Explanation& explanation);

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_H_
