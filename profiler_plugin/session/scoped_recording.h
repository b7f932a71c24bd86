#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_SCOPED_RECORDING_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_SCOPED_RECORDING_H_

#include <pthread.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/profiler_plugin/session/device_hold.h"
#include "keyway/profiler_plugin/session/failure_report.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/streamer.h"

namespace keyway::profiler::internal {

// Throws an Error that names the rule which the options break, if any.
void CheckOptions(const Options& options);

// The profile of what was recorded with these options.
Profile BuildProfile(const Options& options, std::unique_ptr<const Committed> committed,
                     DeviceTrace device);

// Keeps one Recording running, together with the callbacks that feed it and its device or stream.
// Finish stops it and builds its profile. The destructor stops it and discards the events.
class ScopedRecording {
 public:
  // `starter` is the thread to record if not all are. `origin` is for the name of a stream.
  ScopedRecording(const Options& options, pthread_t starter, const Origin& origin);

  void MarkStep(std::int64_t finished_step) const;
  void ForgetEvents() const;
  std::unique_ptr<const Committed> Snapshot(bool stop = false) const;
  Profile Finish(const Options& options);

  // After Finish, the file that this process has streamed to, if any.
  std::optional<OwnName> streamed_to() const {
    return streamer_ ? streamer_->file_name() : std::nullopt;
  }

 private:
  struct Stopper {
    void operator()(Recording* recording) const;
  };

  // Members are destroyed in reverse order, so the callbacks are removed first.
  DeviceHold device_;
  std::unique_ptr<Recording, Stopper> recording_;
  std::optional<Streamer> streamer_;
  CallbackRegistration recorder_callbacks_;
  CallbackRegistration device_callbacks_;
  std::optional<FailureReporter> failure_reporter_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_SCOPED_RECORDING_H_
