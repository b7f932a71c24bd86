// A profiler that can stay on for ever. It keeps no events, but counts and times for each name.
//
//   keyway::profiler::Statistics statistics;
//   Serve();
//   std::cout << FormatTable(statistics.Read());

#ifndef KEYWAY_PROFILER_PLUGIN_STATISTICS_H_
#define KEYWAY_PROFILER_PLUGIN_STATISTICS_H_

#include <memory>

#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler {

// Counts every thread's operators, scopes and graphs for as long as it lives. An event costs about
// two reads of the clock, and takes no lock. Any number of these share that one cost, and each
// counts from its own start. Any thread may call any method; none waits for a running operator.
//
// The process counts up to 4,096 names of operators and 1,024 of scopes and graphs, of up to 1,024
// bytes. The rest share the row "(other names)". A name takes 4 to 16 KiB for each thread that uses
// it. That memory is never freed, but passes from a thread that ends to the next that starts. A
// forked child counts from zero.
class Statistics {
 public:
  // Throws Error if the process has no room for another pair of callbacks.
  Statistics();
  Statistics(const Statistics&) = delete;
  Statistics& operator=(const Statistics&) = delete;
  ~Statistics();

  // The events that have ended since the start or the last reset, by name, kind and is_async.
  // Counts are exact, and percentiles are within 2%. So are a minimum and a maximum, which are
  // exact unless an earlier event had gone further. It takes microseconds for each name of each
  // thread, and the process's first call waits until 10 ms have been counted, to learn the clock's
  // rate.
  Summary Read() const;

  // The same, and counts afresh from that moment. So each event is in exactly one result.
  Summary ReadAndReset();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_STATISTICS_H_
