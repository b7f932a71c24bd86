// Two opt-in ways to get at a running session, usually one with Options::ring_bytes. Both take over
// signals for as long as they live, and then put back the handlers that they found.

#ifndef KEYWAY_PROFILER_PLUGIN_FLIGHT_RECORDER_H_
#define KEYWAY_PROFILER_PLUGIN_FLIGHT_RECORDER_H_

#include <memory>
#include <string>

#include "keyway/profiler_plugin/session.h"

namespace keyway::profiler {

// Exports a snapshot of `session` to `path` whenever the process gets `signal`. In the path, %p is
// the process id, %r its rank in a job, and %n counts the snapshots. A thread of its own does the
// work, and reports on stderr; a forked child gets one too. The session must stay in place
// and outlive this. Several may share a signal, and each then writes. Throws if the signal cannot
// be caught, or if there are 16 already.
class [[nodiscard]] SnapshotOnSignal {
 public:
  SnapshotOnSignal(const Session& session, int signal, std::string path);
  SnapshotOnSignal(const SnapshotOnSignal&) = delete;
  SnapshotOnSignal& operator=(const SnapshotOnSignal&) = delete;
  ~SnapshotOnSignal();

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

// When the process crashes with SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP or SIGABRT, prints to
// stderr the crashing thread's operators and scopes in flight, its last few that finished and its
// C++ stack, and then the events of up to eight other threads. A fault that an earlier handler
// recovers from is no crash. It reads a session that is recording, by preference a ring, and makes
// only async-signal-safe calls. A stack overflow is reported on threads that have an alternate
// signal stack, which the constructing thread is given. Several at once give one report.
class [[nodiscard]] CrashReporter {
 public:
  CrashReporter();
  CrashReporter(const CrashReporter&) = delete;
  CrashReporter& operator=(const CrashReporter&) = delete;
  ~CrashReporter();
};

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_FLIGHT_RECORDER_H_
