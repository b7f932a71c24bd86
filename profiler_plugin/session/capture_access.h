// What the KEYWAY_PROFILE capture needs from sessions and statistics beyond their public
// interfaces.

#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_CAPTURE_ACCESS_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_CAPTURE_ACCESS_H_

#include "keyway/profiler_plugin/session.h"
#include "keyway/profiler_plugin/statistics.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

struct CaptureAccess {
  // For the child of a fork, before it has a second thread: throws away what the session has
  // recorded so far, without allocating.
  static void ForgetEvents(Session& session) noexcept;

  // Like Statistics::Read(), but the events that are still running count as unfinished ones, as
  // they do when a session stops.
  static Summary ReadWithRunning(const Statistics& statistics);
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_CAPTURE_ACCESS_H_
