#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_WHOLE_RUN_CAPTURE_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_WHOLE_RUN_CAPTURE_H_

#include <memory>
#include <optional>
#include <string_view>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/capture/device_window.h"
#include "keyway/profiler_plugin/capture/metrics_file.h"
#include "keyway/profiler_plugin/capture/request.h"
#include "keyway/profiler_plugin/capture/run.h"
#include "keyway/profiler_plugin/capture/sampled_statistics.h"
#include "keyway/profiler_plugin/capture/sampler.h"
#include "keyway/profiler_plugin/crash/snapshotter.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/flight_recorder.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/scoped_recording.h"
#include "keyway/profiler_plugin/statistics.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

// Owns the sessions and outputs that a value of KEYWAY_PROFILE asks for, in one process of a run.
class WholeRunCapture {
 public:
  // Throws Error if the value makes no sense. An output that cannot be written is reported on
  // stderr, and the others go on.
  explicit WholeRunCapture(std::string_view value);

  Run& run() { return run_; }
  bool explains() const { return request_.explain; }
  bool has_memory() const { return request_.options.profile_memory; }
  // An explanation records the device if the program turns out to use one.
  bool has_device() const { return !request_.options.device.empty() || explains(); }
  bool has_output() const { return keeps_events() || stream_ || statistics_ || sampled_; }

  void GiveUpDevice() noexcept {
    if (device_window_) device_window_->GiveWay();
  }

  // It does not allocate, since the program's allocator may still be locked for the fork.
  void OnForkInChild() noexcept;

  // Writes every output. If one fails, the others are still written.
  void Finish() noexcept;

 private:
  bool has_table() const { return request_.table || request_.stats || explains(); }
  // Statistics cover a run of any length, so a table comes from them wherever they can give it.
  bool has_table_of_events() const { return request_.table && NeedsEvents(request_.options); }
  bool has_trace_at_exit() const { return !request_.path.empty() && !request_.stream; }
  bool keeps_events() const { return has_table_of_events() || has_trace_at_exit(); }
  // A session that keeps its events can tell of a failure itself.
  bool watches_memory() const {
    return has_memory() && (explains() || request_.stream || !request_.metrics.empty());
  }
  // The first process has its outputs even if they are empty, and any other only if it has events.
  bool has_anything() const { return trace_name_.is_led_here() || run_.has_events(); }

  Summary TableOf(const Profile& profile);
  void ReportExplanation(const Outcome& all) const;
  void Report(const Outcome& all, const std::optional<OwnName>& own_file) const;
  void SayWhereFilesAre(int other_processes, const std::optional<OwnName>& own_file) const;

  const Request request_;
  Run run_;
  const OutputName trace_name_;
  std::optional<ScopedRecording> stream_;
  std::optional<Session> session_;
  std::optional<Statistics> statistics_;
  std::optional<SampledStatistics> sampled_;  // Stands in for `statistics_`.
  std::shared_ptr<CallbackRegistration> step_watch_;
  std::optional<Sampler> sampler_;
  std::optional<DeviceWindow> device_window_;
  std::optional<MetricsFile> metrics_;
  std::optional<Snapshotter> snapshotter_;
  std::optional<CrashReporter> crash_reporter_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_WHOLE_RUN_CAPTURE_H_
