// A profiler that can stay on for ever. It stores no events, only counts and times for each name.
//
//   keyway::profiler::Statistics statistics;
//   Serve();
//   std::cout << FormatTable(statistics.Read());

#ifndef KEYWAY_PROFILER_PLUGIN_STATISTICS_H_
#define KEYWAY_PROFILER_PLUGIN_STATISTICS_H_

#include <memory>

#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler {

namespace internal {
struct CaptureAccess;
}  // namespace internal

// Counts every thread's operators, scopes and graphs for as long as the object lives. An event
// costs about two reads of the clock, and takes no lock. That cost is paid once however many
// Statistics objects exist, and each object counts from its own construction. Any thread may call
// any method, and no method waits for a running operator.
//
// The process counts up to 4,096 operator names and 1,024 scope and graph names, the latter of up
// to 4 MiB in all. Any other names share the row "(other names)". A name takes 4 to 32 KiB for each
// thread that uses it. That memory is never freed, but when a thread ends, the next new thread
// reuses it. A forked child counts from zero.
class Statistics {
 public:
  // Throws Error if the process has no room for another pair of callbacks.
  Statistics();
  Statistics(const Statistics&) = delete;
  Statistics& operator=(const Statistics&) = delete;
  ~Statistics();

  // Summarises the events that have ended since construction or the last reset, with a row for each
  // name, kind and is_async. Counts are exact, and percentiles are within 1%. A minimum or a
  // maximum is exact, unless an event before this period was more extreme; it is then within 1%.
  //
  // A call takes microseconds for each name on each thread. To measure the clock's rate, the
  // process's first call waits until 10 ms have passed since its first Statistics was constructed.
  Summary Read() const;

  // Like Read(), but also restarts the counts from the moment of the reading. Each event therefore
  // appears in the result of exactly one such call. If an event was running at the reset, its row's
  // cpu_total_us leaves out the events inside it that had ended by then.
  Summary ReadAndReset();

 private:
  friend struct internal::CaptureAccess;
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_STATISTICS_H_
