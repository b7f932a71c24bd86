// The output for metrics=FILE in KEYWAY_PROFILE.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_METRICS_FILE_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_METRICS_FILE_H_

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "keyway/profiler_plugin/capture/request.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/shared_state.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/helper_thread.h"

namespace keyway::profiler::internal {

// Rewrites a Prometheus file from a thread of its own. Failures go to stderr, once each.
//
// A further process writes a file of its own once it has events. A daemon goes on with its
// launcher's file instead, and with the counts in it.
class MetricsFile {
 public:
  // `request` must outlive this. A file that cannot be written is reported at once.
  MetricsFile(std::function<Summary()> read, OutputName name, const Request& request);
  MetricsFile(const MetricsFile&) = delete;
  MetricsFile& operator=(const MetricsFile&) = delete;
  ~MetricsFile();

  // Stops the thread, and writes the file one last time. Returns its name, if this process has one.
  std::optional<OwnName> Finish();

 private:
  struct State;

  // This process's State. A forked child makes a new one, since the parent's thread may have been
  // in the middle of changing the one that the child inherited.
  State& OwnState();
  void WriteIfDue();
  void Write(State& state);
  template <class Step>
  void ReportFailureOf(Step step);

  const std::function<Summary()> read_;
  const Request& request_;
  const OutputName name_;
  const std::int64_t period_ns_;
  Inheritance<SharedSummary> inheritance_;  // Has the figures that were last written.
  std::unique_ptr<State> state_;
  support::Bell bell_;
  std::optional<support::HelperThread> thread_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_METRICS_FILE_H_
