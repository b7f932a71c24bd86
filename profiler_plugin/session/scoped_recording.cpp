#include "keyway/profiler_plugin/session/scoped_recording.h"

#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/assemble/recorded_logs.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/append.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/recorder.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/this_thread.h"
#include "keyway/profiler_plugin/session/device_hold.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/streamer.h"
#include "keyway/support/loaded_code.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::size_t kSmallestRing = 4096;
constexpr std::size_t kSmallestStream = std::size_t{32} << 20;
constexpr std::size_t kLargestCap = std::size_t{32} << 30;
constexpr std::size_t kLargestStreamCap = std::size_t{64} << 20;

}  // namespace

void CheckOptions(const Options& options) {
  const auto require = [](bool holds, std::string_view rule) {
    if (!holds) throw Error(absl::StrCat("keyway: bad profiler options: ", rule, "."));
  };
  require(options.max_bytes <= kLargestCap, "max_bytes must be at most 32 GiB");
  if (options.ring_bytes != 0) {
    require(options.ring_bytes >= kSmallestRing && options.ring_bytes <= options.max_bytes,
            "ring_bytes must be from 4096 to max_bytes");
    require(options.device.empty(), "a ring cannot record a device; use a second session for that");
  }
  if (!options.stream_to.empty()) {
    require(absl::EndsWithIgnoreCase(options.stream_to, ".pftrace"),
            "a stream's name must end in .pftrace");
    require(options.ring_bytes == 0 && options.device.empty() && !options.schedule &&
                !options.custom_schedule,
            "a stream cannot have a ring, a device or a schedule; use a second session for that");
  }
  if (options.stream_max_bytes != 0) {
    require(!options.stream_to.empty(), "stream_max_bytes needs stream_to");
    require(options.stream_max_bytes >= kSmallestStream, "a stream's size must be at least 32 MiB");
  }
  if (const std::optional<Schedule>& s = options.schedule) {
    require(!options.custom_schedule, "give schedule or custom_schedule, not both");
    require(s->active >= 1, "a schedule needs at least one active step");
    require(s->wait >= 0 && s->warmup >= 0 && s->repeat >= 0 && s->skip_first >= 0,
            "a schedule's numbers cannot be negative");
  }
}

Profile BuildProfile(const Options& options, std::unique_ptr<const Committed> committed,
                     DeviceTrace device) {
  std::unique_ptr<ProfileData> data =
      KeepRecorded(std::move(committed), std::move(device), options.with_flops);
  data->process_name = program_invocation_short_name;
  data->device_name = absl::AsciiStrToUpper(options.device);
  return ProfileData::Finish(std::move(data));
}

ScopedRecording::ScopedRecording(const Options& options, pthread_t starter, const Origin& origin)
    : device_(options.device, options.device_options) {
  RecordingOptions recorded;
  recorded.log = {options.record_shapes || options.with_flops, options.with_stack,
                  options.profile_memory};
  // With a device, the recording keeps the system clock. A device reports CLOCK_MONOTONIC, which
  // NTP speeds up and slows down, so no linear conversion from the cycle counter would match it.
  if (!device_.is_tracing()) recorded.log.clock = ChooseTickSource();
  recorded.tokens = device_.is_tracing();
  recorded.only_thread = options.all_threads ? pthread_t() : starter;
  recorded.is_stream = !options.stream_to.empty();
  // A stream's buffers fill again while its writer holds those that it has taken.
  recorded.max_bytes =
      recorded.is_stream ? std::min(options.max_bytes / 2, kLargestStreamCap) : options.max_bytes;
  recorded.ring_bytes = options.ring_bytes;
  PrepareThreads();
  if (options.with_stack) support::CodeVersion();  // The first call allocates.
  recording_.reset(&Recording::Start(recorded));
  if (recorded.is_stream)
    streamer_.emplace(*recording_, OutputName(options.stream_to, origin), options);
  recorder_callbacks_ = AddCallbacks(RecorderCallbacks(recording_->slot(), recorded));
  if (recorded.tokens) device_callbacks_ = AddCallbacks(device_.CallbacksFor(recording_->slot()));
  if (options.profile_memory) {
    failure_reporter_.emplace([this, device = options.device] {
      if (streamer_) return Profile();
      Options plain;
      plain.device = device;
      return BuildProfile(plain, Snapshot(), {});
    });
  }
}

void ScopedRecording::MarkStep(std::int64_t finished_step) const {
  const StepRecord record{0, finished_step};
  Append(1U << recording_->slot(), Tag::kStep, BytesOf(record));
}

void ScopedRecording::ForgetEvents() const {
  const RecorderLock lock;
  if (recording_ != nullptr) recording_->Restart();
}

std::unique_ptr<const Committed> ScopedRecording::Snapshot(bool stop) const {
  {
    const RecorderLock lock;
    recording_->FindGoneThreads(recording_->log_count());
  }
  return std::make_unique<Committed>(*recording_, stop);
}

Profile ScopedRecording::Finish(const Options& options) {
  failure_reporter_.reset();
  device_callbacks_ = {};
  recorder_callbacks_ = {};
  if (streamer_) return streamer_->Finish();
  std::unique_ptr<const Committed> committed = Snapshot(/*stop=*/true);
  ReleaseClosedLog(recording_.release()->slot());
  return BuildProfile(options, std::move(committed), device_.Stop());
}

void ScopedRecording::Stopper::operator()(Recording* recording) const {
  {
    const RecorderLock lock;
    recording->Stop();
  }
  ReleaseClosedLog(recording->slot());
}

}  // namespace keyway::profiler::internal
