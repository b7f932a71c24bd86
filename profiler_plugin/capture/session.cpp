#include "keyway/profiler_plugin/session.h"

#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string_view>
#include <utility>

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
using internal::ProfileData;
using internal::Recording;

constexpr std::size_t kSmallestRing = 4096;
// So that a 32-bit Index can name every event.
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

// Calls `build`, and says what to do if that runs out of memory.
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

// A recording with its callbacks and its device, from start to stop.
class Run {
 public:
  Run(const Options& options, pthread_t starter) : device_(options.device, options.device_options) {
    internal::RecordingOptions recorded;
    recorded.log = {options.record_shapes || options.with_flops, options.with_stack,
                    options.profile_memory};
    // A device reports CLOCK_MONOTONIC. NTP speeds that up and slows it down, so no line would map
    // the cycle counter onto it.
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

  // They end in the opposite order, so the callbacks go first.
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
    if (action_ != StepAction::kSkip) run_ = std::make_unique<Run>(options_, starter_);
  }

  void Step() {
    std::unique_lock lock = LockRunning();
    const bool was_active = is_active();
    const StepAction ending = std::exchange(action_, ActionOf(options_, step_ + 1));
    if (run_) run_->MarkStep(step_);
    ++step_;
    if (ending == StepAction::kWarmUp && action_ == StepAction::kSkip) run_.reset();
    // The device goes on, since to start it again would undo what the warm-up was for.
    if (ending == StepAction::kWarmUp && is_active()) ForgetEvents();
    if (run_ && was_active && (ending == StepAction::kRecordAndFinish || !is_active())) {
      const Profile finished = latest_ = FinishRun();
      // Before the next recording starts, so that it does not hold the time that this takes.
      lock.unlock();
      if (options_.on_profile) options_.on_profile(finished);
      lock.lock();
    }
    // If the callback or this throws, the next step tries again.
    if (!stopped_ && !run_ && action_ != StepAction::kSkip) {
      run_ = std::make_unique<Run>(options_, starter_);
    }
  }

  Profile Snapshot() {
    std::unique_lock lock = LockRunning();
    if (!options_.stream_to.empty())
      throw Error("keyway: a session that streams keeps no events. Read its file.");
    if (!run_ || !is_active()) return latest_;
    return ExplainingOutOfMemory([&] {
      Committed committed = run_->Snapshot();
      lock.unlock();
      return Build(options_, committed, {});
    });
  }

  Profile Stop() {
    std::unique_lock lock(mutex_);
    if (undelivered_) return *std::exchange(undelivered_, std::nullopt);
    CheckRunning();
    stopped_ = true;
    std::optional<Profile> finished;
    if (run_ && is_active()) finished = FinishRun();
    run_.reset();
    Profile earlier = std::exchange(latest_, {});
    lock.unlock();
    // A schedule's cycle that had only just begun is no profile.
    const bool is_scheduled = options_.schedule || options_.custom_schedule;
    if (!finished || (is_scheduled && finished->events().empty())) return earlier;
    try {
      if (options_.on_profile) options_.on_profile(*finished);
    } catch (...) {
      lock.lock();
      undelivered_ = finished;
      throw;
    }
    return *finished;
  }

  void ForgetEvents() const {
    if (run_) run_->ForgetEvents();
  }

 private:
  bool is_active() const { return action_ >= StepAction::kRecord; }

  Profile FinishRun() {
    return ExplainingOutOfMemory([this] { return std::exchange(run_, nullptr)->Finish(options_); });
  }

  void CheckRunning() const {
    if (stopped_) throw Error("keyway: this profiler session has stopped. Start a new one.");
  }

  std::unique_lock<ProcessMutex> LockRunning() {
    std::unique_lock lock(mutex_);
    CheckRunning();
    return lock;
  }

  const Options options_;
  const pthread_t starter_ = pthread_self();
  ProcessMutex mutex_;
  bool stopped_ = false;
  std::int64_t step_ = 0;
  StepAction action_ = StepAction::kSkip;
  std::unique_ptr<Run> run_;
  Profile latest_;
  std::optional<Profile>
      undelivered_;  // What Stop() would have returned, had on_profile not thrown.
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
