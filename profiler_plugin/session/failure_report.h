// Prints what an allocation that failed asked for, and who holds the memory.

#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_FAILURE_REPORT_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_FAILURE_REPORT_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

// Prints FormatFailure of what `describe` gives for an allocation of `bytes` that has failed,
// unless that is nothing, or the last call was for the same request. If there is too little memory
// for that, it prints only the size. Safe on any thread.
void SayFailure(std::int64_t bytes,
                absl::FunctionRef<std::optional<MemoryUse>()> describe) noexcept;

// While one exists, ReportOutOfMemory takes a profile from it and reports on that. Of several, it
// asks the oldest. The destructor waits for a report that is being made.
class FailureReporter {
 public:
  explicit FailureReporter(std::function<Profile()> snapshot);
  FailureReporter(const FailureReporter&) = delete;
  FailureReporter& operator=(const FailureReporter&) = delete;
  ~FailureReporter();

 private:
  const std::function<Profile()> snapshot_;
  FailureReporter* newer_ = nullptr;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_FAILURE_REPORT_H_
