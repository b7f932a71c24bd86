// Session. It follows the schedule, starts and stops a recording for each stretch of steps that is
// recorded, and builds the profiles.

#include "keyway/profiler_plugin/session.h"

#include <pthread.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/session/capture_access.h"
#include "keyway/profiler_plugin/session/kept_cycles.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/process_mutex.h"
#include "keyway/profiler_plugin/session/say.h"
#include "keyway/profiler_plugin/session/scoped_recording.h"
#include "keyway/profiler_plugin/session/step_marks.h"
#include "keyway/support/try.h"

namespace keyway::profiler {
namespace {

using internal::Committed;
using internal::ProcessMutex;
using internal::ProcessMutexLock;
using internal::ProfileData;
using internal::ScopedRecording;

// How far a cycle may record past what is left of the cap, which shows that it does not fit.
constexpr std::size_t kSlackBytes = std::size_t{1} << 20;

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

// The profile of a schedule that never reached an active step.
Profile NothingRecorded(std::int64_t steps) {
  auto data = std::make_unique<ProfileData>();
  data->warnings.push_back(absl::StrCat(
      "Nothing was recorded, because the schedule had not reached an active step after ", steps,
      " step(s). Call Step(), which is step() in Python, after each step, or wait for fewer."));
  return ProfileData::Finish(std::move(data));
}

bool IsEmpty(const Profile& cycle) {
  return ProfileData::Undecoded(cycle).recordings.at(0)->size().events == 0 &&
         cycle.dropped_events() == 0;
}

// Calls `build`, and turns std::bad_alloc into an Error that tells the user what to do.
template <class Function>
Profile ExplainingOutOfMemory(Function build) {
  try {
    return build();
  } catch (const std::bad_alloc&) {
    throw Error(
        "keyway: out of memory while taking the profile. Lower max_bytes (max= in KEYWAY_PROFILE), "
        "or use a ring or a schedule.");
  }
}

}  // namespace

class Session::Impl {
 public:
  explicit Impl(Options options) : options_(std::move(options)) {
    internal::CheckOptions(options_);
    action_ = ActionOf(options_, 0);
    if (action_ != StepAction::kSkip) StartRecording();
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  // A stream has been told to keep its events, so it writes the last ones even without Stop(). They
  // are those that led to an exception, if that is why the session is being destroyed.
  ~Impl() {
    if (recording_ && !options_.stream_to.empty())
      support::Try(nullptr, [this] { internal::SayWarnings(Stop()); });
  }

  void Step() {
    ProcessMutexLock lock(mutex_);
    CheckRunning();
    const bool was_active = is_active();
    const StepAction ending = std::exchange(action_, ActionOf(options_, step_ + 1));
    if (recording_) recording_->MarkStep(step_);
    ++step_;
    internal::MarkSteps(internal::StepSource::kProgram, 1);
    if (ending == StepAction::kWarmUp && action_ == StepAction::kSkip) recording_.reset();
    // Drop the warm-up's events but keep the device running, since restarting the device would undo
    // the warm-up.
    if (ending == StepAction::kWarmUp && is_active()) ForgetEvents();
    if (recording_ && was_active && (ending == StepAction::kRecordAndFinish || !is_active())) {
      const Profile finished = FinishRecording();
      if (options_.on_profile) {
        latest_ = finished;
        // Call on_profile before the next recording starts, so that its time is not recorded.
        lock.Unlock();
        options_.on_profile(finished);
        lock.Relock();
      } else {
        kept_.Add(finished);
      }
    }
    // If on_profile throws, or starting the recording does, the next Step() tries again.
    if (!stopped_ && !recording_ && action_ != StepAction::kSkip) StartRecording();
  }

  Profile Snapshot() {
    return ExplainingOutOfMemory([this] {
      ProcessMutexLock lock(mutex_);
      CheckRunning();
      if (!options_.stream_to.empty())
        throw Error("keyway: a session that streams keeps no events. Read its file.");
      if (!recording_ || !is_active()) return Earlier();
      std::unique_ptr<const Committed> committed = recording_->Snapshot();
      internal::KeptCycles cycles = kept_;
      lock.Unlock();
      cycles.Add(internal::BuildProfile(options_, std::move(committed), {}));
      return cycles.Join();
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
    const bool is_scheduled = options_.schedule || options_.custom_schedule;
    if (!is_scheduled && finished && !options_.on_profile) return *finished;
    // Under a schedule, the last step begins a cycle that may have nothing in it.
    if (is_scheduled && finished && IsEmpty(*finished)) finished.reset();
    if (finished && !options_.on_profile) kept_.Add(*std::exchange(finished, std::nullopt));
    if (!finished) {
      Profile earlier =
          ExplainingOutOfMemory([this]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return Earlier(); });
      latest_ = {};
      kept_.Clear();
      return earlier;
    }
    latest_ = {};
    lock.Unlock();
    try {
      options_.on_profile(*finished);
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

  void StartRecording() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    // A cycle that takes more than is left will be dropped whole, so it needs only enough room to
    // show that it does.
    Options options = options_;
    options.max_bytes =
        std::min(options.max_bytes, std::max(options.ring_bytes, kept_.left_bytes() + kSlackBytes));
    recording_ = std::make_unique<ScopedRecording>(options, starter_, internal::Origin::Here());
  }

  Profile FinishRecording() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const std::unique_ptr<ScopedRecording> recording = std::move(recording_);
    has_finished_a_cycle_ = true;
    return ExplainingOutOfMemory([&] {
      Profile profile = recording->Finish(options_);
      if (const auto file = recording->streamed_to(); file && !file->is_as_given)
        internal::Say("streamed to ", file->path);
      return profile;
    });
  }

  // The profile to give while no step is being kept.
  Profile Earlier() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!has_finished_a_cycle_) return NothingRecorded(step_);
    return options_.on_profile ? latest_ : kept_.Join();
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
  bool has_finished_a_cycle_ ABSL_GUARDED_BY(mutex_) = false;
  Profile latest_ ABSL_GUARDED_BY(mutex_);  // The last profile that on_profile was given.
  internal::KeptCycles kept_ ABSL_GUARDED_BY(mutex_){options_.max_bytes};  // Without on_profile.
  // What Stop() would have returned, had on_profile not thrown.
  std::optional<Profile> undelivered_ ABSL_GUARDED_BY(mutex_);
};

void internal::CaptureAccess::ForgetEvents(Session& session) noexcept {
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
