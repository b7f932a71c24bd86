// Counts the steps of a running program, for a sampler to read. All is safe on any thread.

#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_STEP_MARKS_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_STEP_MARKS_H_

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "keyway/profiler_plugin/explain/moment.h"

namespace keyway::profiler::internal {

// By StepSource. Each is zero until its source has been heard from, and then one more than its
// steps.
inline std::array<std::atomic<std::int64_t>, 4> step_marks;

// The system's id of the latest thread to have ended a step of the program's or of an optimizer's.
inline std::atomic<std::int64_t> stepping_thread{0};

// The thread that last ended a step that is known only as a call of a model.
inline std::atomic<std::int64_t> calling_thread{0};

// If it is set, it hears of each mark on the thread that makes it.
inline std::atomic<void (*)(StepSource source, int count)> on_steps{nullptr};

inline void MarkSteps(StepSource source, int count) {
  if (const auto listener = on_steps.load(std::memory_order_acquire)) listener(source, count);
  std::atomic<std::int64_t>& mark = step_marks[static_cast<std::size_t>(source)];
  if (std::int64_t none = 0; mark.load(std::memory_order_relaxed) == 0)
    mark.compare_exchange_strong(none, 1);
  mark.fetch_add(count, std::memory_order_relaxed);
  if (count > 0)
    (source >= StepSource::kOptimizer ? stepping_thread : calling_thread) = syscall(SYS_gettid);
}

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_STEP_MARKS_H_
