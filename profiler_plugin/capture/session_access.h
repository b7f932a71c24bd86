// What the KEYWAY_PROFILE capture needs from a Session beyond its public interface.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_SESSION_ACCESS_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_SESSION_ACCESS_H_

#include "keyway/profiler_plugin/session.h"

namespace keyway::profiler::internal {

struct SessionAccess {
  // For the child of a fork, before it has a second thread: throws away what the session has
  // recorded so far, without allocating.
  static void ForgetEvents(Session& session) noexcept;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_SESSION_ACCESS_H_
