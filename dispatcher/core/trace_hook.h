// All that the dispatcher knows of the dispatch trace. dispatch_trace.cpp has the rest.

#ifndef KEYWAY_DISPATCHER_CORE_TRACE_HOOK_H_
#define KEYWAY_DISPATCHER_CORE_TRACE_HOOK_H_

#include <atomic>

namespace keyway::internal {

struct Decision;

// Whether any dispatch trace is on. A relaxed load is enough, because the traces themselves are
// read under TraceMutex().
extern std::atomic<bool> tracing;

// Reads the environment the first time, and does nothing after that.
void StartTraceFromEnvironment();

// Lives for one traced dispatch, and indents the trace one level further meanwhile.
class TraceLevel {
 public:
  TraceLevel();
  TraceLevel(const TraceLevel&) = delete;
  TraceLevel& operator=(const TraceLevel&) = delete;
  ~TraceLevel();

 private:
  std::atomic<int>& depth_;  // The depth of the thread on which the dispatch began.
};

// Reports a dispatch to the traces that are on.
void Trace(const Decision& decision) noexcept;

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_CORE_TRACE_HOOK_H_
