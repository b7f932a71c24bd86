// The text of the crash report. crash_reporter.cpp has the signal handling that leads to it.

#ifndef KEYWAY_PROFILER_PLUGIN_CRASH_CRASH_REPORT_H_
#define KEYWAY_PROFILER_PLUGIN_CRASH_CRASH_REPORT_H_

namespace keyway::profiler::internal {

// Loads the unwinder, which would not be safe to do in a signal handler.
void PrepareCrashReport();

// Prints this thread's open and latest events and its stack to stderr, and then those events for a
// few other threads, and this thread's Python stack. It allocates nothing, and never waits for
// long. Only one thread may be in it at a time.
void PrintCrashReport(int signal) noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CRASH_CRASH_REPORT_H_
