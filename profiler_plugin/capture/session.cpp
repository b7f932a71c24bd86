// Session. It follows the schedule, starts and stops a recording for each stretch of steps that is
// recorded, and builds the profiles.

#include "keyway/profiler_plugin/session.h"

#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/assemble/decoder.h"
#include "keyway/profiler_plugin/assemble/device_join.h"
#include "keyway/profiler_plugin/assemble/flops.h"
#include "keyway/profiler_plugin/capture/device_hold.h"
#include "keyway/profiler_plugin/capture/process_mutex.h"
#include "keyway/profiler_plugin/capture/session_access.h"
#include "keyway/profiler_plugin/capture/streamer.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/recorder.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/recorder/this_thread.h"
#include "keyway/support/big_vector.h"
#include "keyway/support/loaded_code.h"

namespace keyway::profiler {
namespace {

using internal::Committed;
using internal::ProcessMutex;
using internal::ProcessMutexLock;
using internal::ProfileData;
using internal::Recording;

constexpr std::size_t kSmallestRing = 4096;
// The cap is limited so that a 32-bit Index can name every event.
constexpr std::size_t kLargestCap = std::size_t{32} << 30;
constexpr std::size_t kLargestStreamCap = std::size_t{64} << 20;

void Check(const Options& options) {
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
  if (const std::optional<Schedule>& s = options.schedule) {
    require(!options.custom_schedule, "give schedule or custom_schedule, not both");
    require(s->active >= 1, "a schedule needs at least one active step");
    require(s->wait >= 0 && s->warmup >= 0 && s->repeat >= 0 && s->skip_first >= 0,
            "a schedule's numbers cannot be negative");
  }
}

StepAction ActionOf(const Options& options, std::int64_t step) {
  if (options.custom_schedule) return options.custom_schedule(step);
  const std::optional<Schedule>& schedule = options.schedule;
  if (!schedule) return StepAction::kRecord;
  const std::int64_t cycle = std::int64_t{schedule->wait} + schedule->warmup + schedule->active;
  step -= schedule->skip_first;
  if (step < 0 || (schedule->repeat > 0 && step / cycle >= schedule->repeat))
    return StepAction::kSkip;
  const std::int64_t place = step % cycle;
  if (place < schedule->wait) return StepAction::kSkip;
  if (place < cycle - schedule->active) return StepAction::kWarmUp;
  return place == cycle - 1 ? StepAction::kRecordAndFinish : StepAction::kRecord;
}

Profile Build(const Options& options, Committed& committed, const DeviceTrace& device) {
  auto data = std::make_unique<ProfileData>();
  data->process_name = program_invocation_short_name;
  data->device_name = absl::AsciiStrToUpper(options.device);
  std::size_t most_results = device.calls.size() + device.activities.size();
  for (const auto& log : committed.logs) most_results += log.most_events + 1;
  support::ReserveToFill(data->results, most_results);

  internal::TokenIndices owners;
  for (const DeviceTrace::Call& call : device.calls) owners[call.external_id] = internal::kNone;
  internal::Decode(committed, *data, owners);
  if (options.with_flops) internal::CountFlops(*data);
  internal::AddDeviceTrace(device, committed.first, committed.last, owners, *data);
  return ProfileData::Finish(std::move(data));
}

// Calls `build`, and turns std::bad_alloc into an Error that tells the user what to do.
template <class Function>
Profile ExplainingOutOfMemory(Function build) {
  try {
    return build();
  } catch (const std::bad_alloc&) {
    throw Error(
        "keyway: out of memory while building the profile, which needs about 70 bytes "
        "an event. Lower max_bytes (max= in KEYWAY_PROFILE), or use a ring or a schedule.");
  }
}

// Keeps one Recording running, together with the callbacks that feed it and its device or stream.
// Finish stops it and builds its profile. The destructor stops it and discards the events.
class ScopedRecording {
 public:
  ScopedRecording(const Options& options, pthread_t starter)
      : device_(options.device, options.device_options) {
    internal::RecordingOptions recorded;
    recorded.log = {options.record_shapes || options.with_flops, options.with_stack,
                    options.profile_memory};
    // With a device, the recording keeps the system clock. A device reports CLOCK_MONOTONIC, which
    // NTP speeds up and slows down, so no linear conversion from the cycle counter would match it.
    if (!device_.is_tracing()) recorded.log.clock = internal::ChooseTickSource();
    recorded.tokens = device_.is_tracing();
    recorded.only_thread = options.all_threads ? pthread_t() : starter;
    recorded.is_stream = !options.stream_to.empty();
    recorded.max_bytes =
        std::min(options.max_bytes, recorded.is_stream ? kLargestStreamCap : kLargestCap);
    recorded.ring_bytes = options.ring_bytes;
    internal::PrepareThreads();
    if (options.with_stack) support::CodeVersion();  // The first call allocates.
    recording_.reset(&Recording::Start(recorded));
    if (recorded.is_stream) streamer_.emplace(*recording_, options.stream_to, options.with_flops);
    recorder_callbacks_ = AddCallbacks(internal::RecorderCallbacks(recording_->slot(), recorded));
    if (recorded.tokens) device_callbacks_ = AddCallbacks(device_.CallbacksFor(recording_->slot()));
  }

  void MarkStep(std::int64_t finished_step) const {
    const internal::StepRecord record{0, finished_step};
    internal::Append(1U << recording_->slot(), internal::Tag::kStep, internal::BytesOf(record));
  }

  void ForgetEvents() const {
    const internal::RecorderLock lock;
    if (recording_ != nullptr) recording_->Restart();
  }

  Committed Snapshot(bool stop = false) const {
    {
      const internal::RecorderLock lock;
      recording_->FindGoneThreads(recording_->log_count());
    }
    return {*recording_, stop};
  }

  Profile Finish(const Options& options) {
    device_callbacks_ = {};
    recorder_callbacks_ = {};
    if (streamer_) return streamer_->Finish();
    Committed committed = Snapshot(/*stop=*/true);
    internal::ReleaseClosedLog(recording_.release()->slot());
    return Build(options, committed, device_.Stop());
  }

 private:
  struct Stopper {
    void operator()(Recording* recording) const {
      {
        const internal::RecorderLock lock;
        recording->Stop();
      }
      internal::ReleaseClosedLog(recording->slot());
    }
  };

  // Members are destroyed in reverse order, so the callbacks are removed first.
  internal::DeviceHold device_;
  std::unique_ptr<Recording, Stopper> recording_;
  std::optional<internal::Streamer> streamer_;
  CallbackRegistration recorder_callbacks_;
  CallbackRegistration device_callbacks_;
};

}  // namespace

class Session::Impl {
 public:
  explicit Impl(Options options) : options_(std::move(options)) {
    Check(options_);
    action_ = ActionOf(options_, 0);
    if (action_ != StepAction::kSkip)
      recording_ = std::make_unique<ScopedRecording>(options_, starter_);
  }

  void Step() {
    ProcessMutexLock lock(mutex_);
    CheckRunning();
    const bool was_active = is_active();
    const StepAction ending = std::exchange(action_, ActionOf(options_, step_ + 1));
    if (recording_) recording_->MarkStep(step_);
    ++step_;
    if (ending == StepAction::kWarmUp && action_ == StepAction::kSkip) recording_.reset();
    // Drop the warm-up's events but keep the device running, since restarting the device would undo
    // the warm-up.
    if (ending == StepAction::kWarmUp && is_active()) ForgetEvents();
    if (recording_ && was_active && (ending == StepAction::kRecordAndFinish || !is_active())) {
      const Profile finished = latest_ = FinishRecording();
      // Call on_profile before the next recording starts, so that its time is not recorded.
      lock.Unlock();
      if (options_.on_profile) options_.on_profile(finished);
      lock.Relock();
    }
    // If on_profile throws, or starting the recording does, the next Step() tries again.
    if (!stopped_ && !recording_ && action_ != StepAction::kSkip) {
      recording_ = std::make_unique<ScopedRecording>(options_, starter_);
    }
  }

  Profile Snapshot() {
    return ExplainingOutOfMemory([this] {
      ProcessMutexLock lock(mutex_);
      CheckRunning();
      if (!options_.stream_to.empty())
        throw Error("keyway: a session that streams keeps no events. Read its file.");
      if (!recording_ || !is_active()) return latest_;
      Committed committed = recording_->Snapshot();
      lock.Unlock();
      return Build(options_, committed, {});
    });
  }

  Profile Stop() {
    ProcessMutexLock lock(mutex_);
    if (undelivered_) return *std::exchange(undelivered_, std::nullopt);
    CheckRunning();
    stopped_ = true;
    std::optional<Profile> finished;
    if (recording_ && is_active()) finished = FinishRecording();
    recording_.reset();
    Profile earlier = std::exchange(latest_, {});
    lock.Unlock();
    // Under a schedule, a cycle that has no events yet does not replace the last finished profile.
    const bool is_scheduled = options_.schedule || options_.custom_schedule;
    if (!finished || (is_scheduled && finished->events().empty())) return earlier;
    try {
      if (options_.on_profile) options_.on_profile(*finished);
    } catch (...) {
      lock.Relock();
      undelivered_ = finished;
      throw;
    }
    return *finished;
  }

  // Step calls this with the mutex held. The child of a fork calls it without, which is safe
  // because the child has only one thread. The analysis cannot express that.
  void ForgetEvents() const ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (recording_) recording_->ForgetEvents();
  }

 private:
  // Whether the current step is one that is kept.
  bool is_active() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return action_ >= StepAction::kRecord;
  }

  Profile FinishRecording() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const std::unique_ptr<ScopedRecording> recording = std::move(recording_);
    return ExplainingOutOfMemory([&] { return recording->Finish(options_); });
  }

  void CheckRunning() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (stopped_) throw Error("keyway: this profiler session has stopped. Start a new one.");
  }

  const Options options_;
  const pthread_t starter_ = pthread_self();
  ProcessMutex mutex_;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  std::int64_t step_ ABSL_GUARDED_BY(mutex_) = 0;
  StepAction action_ ABSL_GUARDED_BY(mutex_) = StepAction::kSkip;
  std::unique_ptr<ScopedRecording> recording_ ABSL_GUARDED_BY(mutex_);  // Null in a skipped step.
  Profile latest_ ABSL_GUARDED_BY(mutex_);  // The last profile that the schedule finished.
  // What Stop() would have returned, had on_profile not thrown.
  std::optional<Profile> undelivered_ ABSL_GUARDED_BY(mutex_);
};

void internal::SessionAccess::ForgetEvents(Session& session) noexcept {
  session.impl_->ForgetEvents();
}

Session::Session(Options options) : impl_(std::make_unique<Impl>(std::move(options))) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

Session::Impl& Session::impl() const {
  if (impl_ == nullptr) throw Error("keyway: this profiler session was moved from.");
  return *impl_;
}

void Session::Step() { impl().Step(); }
Profile Session::Snapshot() const { return impl().Snapshot(); }
Profile Session::Stop() { return impl().Stop(); }

}  // namespace keyway::profiler
