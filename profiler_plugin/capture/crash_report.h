#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_CRASH_REPORT_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_CRASH_REPORT_H_

namespace keyway::profiler::internal {

// Does now what the first report would otherwise have to do unsafely.
void PrepareCrashReport();

// Prints each thread's open and latest events, and this thread's stack, to stderr. It allocates
// nothing and takes no lock. Only one thread may be in it at a time.
void PrintCrashReport(int signal) noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_CRASH_REPORT_H_
