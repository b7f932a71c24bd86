// Two opt-in ways to read a running session, usually one with Options::ring_bytes. Each object
// installs signal handlers, and restores the previous handlers when it is destroyed.

#ifndef KEYWAY_PROFILER_PLUGIN_FLIGHT_RECORDER_H_
#define KEYWAY_PROFILER_PLUGIN_FLIGHT_RECORDER_H_

#include <memory>
#include <string>

#include "keyway/profiler_plugin/session.h"

namespace keyway::profiler {

namespace internal {
class Snapshotter;
}  // namespace internal

// Exports a snapshot of `session` to `path` whenever the process gets `signal`. A background thread
// writes the file and reports the outcome on stderr. A forked child gets its own such thread.
//
// A snapshot replaces no file: it takes the next number that is free, as in "last.2.json" for
// "last.json". A rank of a job adds its rank too. To place them yourself, put %n for the number, %r
// for the rank and %p for the process id in the path.
//
// The session must not be moved, and must outlive this object. Several objects may share a signal,
// and each then writes its snapshot. The constructor throws if the signal cannot be caught, if
// the path cannot be written, or if 16 of these objects already exist.
class [[nodiscard]] SnapshotOnSignal {
 public:
  SnapshotOnSignal(const Session& session, int signal, std::string path);
  SnapshotOnSignal(const SnapshotOnSignal&) = delete;
  SnapshotOnSignal& operator=(const SnapshotOnSignal&) = delete;
  ~SnapshotOnSignal();

 private:
  std::unique_ptr<internal::Snapshotter> snapshotter_;
};

// Prints a report to stderr when the process crashes with SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP
// or SIGABRT. The report has the crashing thread's open operators and scopes, its last few finished
// ones and its C++ stack, and then the events of up to eight other threads.
//
// A handler that was installed earlier is asked first, and a fault that it recovers from, as a
// JVM's does, is not reported. So there is no report if that handler calls _exit. A handler without
// SA_SIGINFO cannot know the fault's address, and is assumed to exit. The report therefore comes
// before such a handler, once, unless mprotect could repair the fault.
//
// The events come from a session that is recording, preferably one with a ring. The signal handler
// makes only async-signal-safe calls. A stack overflow can be reported only on a thread that has an
// alternate signal stack, and the constructor gives the calling thread one. If several reporters
// exist, only one report is printed.
class [[nodiscard]] CrashReporter {
 public:
  CrashReporter();
  CrashReporter(const CrashReporter&) = delete;
  CrashReporter& operator=(const CrashReporter&) = delete;
  ~CrashReporter();
};

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_FLIGHT_RECORDER_H_
