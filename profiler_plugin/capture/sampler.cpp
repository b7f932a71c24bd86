#include "keyway/profiler_plugin/capture/sampler.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "keyway/profiler_plugin/analysis/frames.h"
#include "keyway/profiler_plugin/capture/known_names.h"
#include "keyway/profiler_plugin/capture/process_memory.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/accountant.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/thread_statistics.h"
#include "keyway/profiler_plugin/session/step_marks.h"
#include "keyway/support/own_descriptor.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {

namespace {

using std::chrono::microseconds;

// A thread that starts no operator for this long after it was seen outside one is in a long gap.
constexpr microseconds kSecondLook(200);
constexpr std::size_t kMaxStacks = 4000;
constexpr std::size_t kStacksToKeep = 1000;

// Zero if the thread has gone.
std::int64_t CpuTimeNs(std::int64_t thread) {
  // This is how Linux numbers the clock of a thread.
  timespec time{};
  clock_gettime(static_cast<clockid_t>((~static_cast<unsigned>(thread) << 3) | 6), &time);
  return (time.tv_sec * 1'000'000'000) + time.tv_nsec;
}

bool HasOperator(const std::vector<OpenEvent>& events) {
  return std::any_of(events.begin(), events.end(),
                     [](OpenEvent event) { return event.kind != EventKind::kScope; });
}

}  // namespace

class Sampler::State {
 public:
  explicit State(std::int64_t start_ns) : start_ns_(start_ns), latest_ns_(start_ns) {
    for (std::size_t i = 0; i < marks_.size(); ++i) marks_[i] = step_marks[i];
  }

  bool is_own() const { return process_ == getpid(); }
  std::int64_t steady_steps() const { return accountant_.steady_steps(); }
  Phase phase() const { return accountant_.PhaseOf(latest_key_); }  // Of the latest sample.

  // Where the program keeps every core busy, each sample holds all its threads up. So the samples
  // thin out as the steps go on, and the shares stay about as exact as after the first second. The
  // pause varies, so that it cannot keep time with the steps.
  microseconds NextPause() {
    const std::int64_t since_ns = std::max({start_ns_, first_operator_ns_, first_step_ns_});
    const std::int64_t mean_us =
        std::clamp<std::int64_t>((latest_ns_ - since_ns) / 300'000, 2500, 25'000);
    return microseconds((mean_us / 2) + static_cast<std::int64_t>(random_() % mean_us));
  }

  void Sample() {
    const std::int64_t now_ns = MonotonicNs();
    const double us = static_cast<double>(now_ns - std::exchange(latest_ns_, now_ns)) / 1000;
    if (stacks_ == nullptr) stacks_ = NewStackSampler();
    const Others others = LookAtThreads(us);
    const std::uint64_t progress = driver_ != nullptr ? driver_->progress() : 0;
    const ClockSample clock = ClockSample::Take(ChooseTickSource());
    std::uint64_t operator_ticks = UINT64_MAX;
    const std::vector<OpenEvent> events = EventsOf(driver_, false, &operator_ticks);
    const std::vector<std::string_view> stack =
        stacks_ ? stacks_->Read(driver_id_) : std::vector<std::string_view>();

    Moment moment{events, stack};
    if (!HasOperator(events)) moment.gap = MeasureGap(progress);
    // A long operator is this young for only a small part of its time.
    moment.is_tiny = (static_cast<double>(clock.ticks) - static_cast<double>(operator_ticks)) *
                         TickConverter(first_clock_, clock).ns_per_tick() <=
                     kTinyOperatorNs;
    moment.is_backward = others.runs_backward && moment.gap == Cause::kWaits;
    moment.waits_for_collective = others.communicates && moment.gap == Cause::kWaits;
    accountant_.Add(latest_key_ = accountant_.KeyOf(moment), us);
    if (first_operator_ns_ != 0) AddToFlameGraph(events, stack, us);
    ReadMarks();
    process_memory_.Look(steady_steps());
  }

  Account Finish(Accountant::Span span, bool judges_growth) {
    if (ThreadStatistics::Newest() != nullptr) accountant_.NoteFirstOperator();
    accountant_.Add(latest_ns_ > start_ns_ ? latest_key_ : accountant_.KeyOf({}),
                    static_cast<double>(MonotonicNs() - latest_ns_) / 1000);
    ReadMarks();
    Account account = accountant_.Finish(span);
    account.process = process_;
    account.is_sampled = true;
    account.memory.push_back(process_memory_.Describe(judges_growth));
    // The narrowest stacks are joined.
    for (const auto& [path, us] : LargestFirst(flame_)) {
      if (!account.is_worker)
        account.stacks[account.stacks.size() < kStacksToKeep ? path : "(other)"] += us;
    }
    if (std::string why = stacks_ != nullptr ? stacks_->WhyBlind() : ""; !why.empty())
      account.notes.push_back(std::move(why));
    return account;
  }

 private:
  struct Others {
    bool runs_backward = false;
    bool communicates = false;
  };

  // The evidence that a thread is the one that drives the work.
  struct Claim {
    bool Beats(const Claim& other) const { return weight() > (2 * other.weight()) + 20'000; }
    // The thread that makes the steps may have far less to do than one that prepares its data.
    double weight() const { return makes_steps ? 20 * busy_us : busy_us; }

    bool makes_steps = false;
    bool calls_model = false;
    double busy_us = 0;  // In operators of its own.
  };

  // Outermost first. `operator_ticks` is lowered to the start of the outermost operator.
  std::vector<OpenEvent> EventsOf(const ThreadStatistics* thread, bool with_async,
                                  std::uint64_t* operator_ticks = nullptr) {
    if (thread == nullptr) return {};
    std::vector<ThreadStatistics::Running> running = thread->ReadRunning();
    std::sort(running.begin(), running.end(),
              [](const auto& a, const auto& b) { return a.start_ticks < b.start_ticks; });
    std::vector<OpenEvent> events;
    for (const ThreadStatistics::Running& each : running) {
      if (each.is_async && !with_async) continue;
      const OpenEvent event = events.emplace_back(names_.Of(each.name));
      if (operator_ticks != nullptr && event.kind != EventKind::kScope)
        *operator_ticks = std::min(*operator_ticks, each.start_ticks);
    }
    return events;
  }

  // Also picks the driver. That is the main thread, until another has a better claim.
  Others LookAtThreads(double us) {
    Others others;
    driver_ = nullptr;
    const std::int64_t caller = calling_thread;
    const bool is_new_caller = std::exchange(latest_caller_, caller) != caller;
    const ThreadStatistics* at_work = nullptr;  // Among those that call the model.
    for (const ThreadStatistics* thread = ThreadStatistics::Newest(); thread != nullptr;
         thread = thread->older()) {
      const std::int64_t id = thread->thread_id();
      if (id == 0) continue;
      if (first_operator_ns_ == 0) first_operator_ns_ = latest_ns_, accountant_.NoteFirstOperator();
      const std::vector<OpenEvent> events = EventsOf(thread, true);
      const bool is_backward = std::any_of(events.begin(), events.end(), &IsBackwardEvent);
      const bool communicates = std::any_of(events.begin(), events.end(), &IsCollectiveEvent);
      others.runs_backward |= is_backward && id != driver_id_;
      others.communicates |= communicates;
      Claim& claim = claims_[thread];
      if (HasOperator(events) && (id == driver_id_ || (!is_backward && !communicates)))
        claim.busy_us += us;
      claim.makes_steps |= id == stepping_thread;
      claim.calls_model |= id == caller;
      if (claim.calls_model &&
          (HasOperator(events) || (at_work == nullptr && is_new_caller && id == caller)))
        at_work = thread;
      const bool is_peer = claim.calls_model && drivers_claim_.calls_model && !claim.makes_steps;
      if (id != driver_id_ && (is_peer || !claim.Beats(drivers_claim_))) continue;
      driver_id_ = id;
      driver_ = thread;
      drivers_claim_ = claim;
    }
    // The threads of a server's pool take turns, and one that is idle says nothing of the rest.
    if (at_work != nullptr && drivers_claim_.calls_model && !drivers_claim_.makes_steps) {
      driver_ = at_work;
      driver_id_ = at_work->thread_id();
    }
    if (driver_ == nullptr && driver_id_ != process_) driver_id_ = process_, drivers_claim_ = {};
    return others;
  }

  Cause MeasureGap(std::uint64_t progress) {
    const std::int64_t cpu_before_ns = CpuTimeNs(driver_id_);
    std::this_thread::sleep_for(kSecondLook);
    if (driver_ != nullptr &&
        (driver_->progress() != progress || HasOperator(EventsOf(driver_, false))))
      return Cause::kShortGap;
    if (CpuTimeNs(driver_id_) - cpu_before_ns >= 750 * kSecondLook.count()) return Cause::kComputes;
    return IsDriverRunnable() ? Cause::kUnknownGap : Cause::kWaits;
  }

  // Whether it wants a core, as opposed to sleeping.
  bool IsDriverRunnable() {
    if (std::exchange(status_of_, driver_id_) != driver_id_ || status_.get() < 0)
      status_.Reset(open(absl::StrCat("/proc/self/task/", driver_id_, "/stat").c_str(),
                         O_RDONLY | O_CLOEXEC));
    std::array<char, 64> start{};
    const std::string_view text(
        start.data(), std::max<ssize_t>(pread(status_.get(), start.data(), start.size(), 0), 0));
    return absl::StartsWith(text.substr(text.rfind(')') + 1), " R");
  }

  void AddToFlameGraph(const std::vector<OpenEvent>& events,
                       const std::vector<std::string_view>& stack, double us) {
    std::string path;
    const auto add = [&path](std::string_view name) {
      if (!name.empty())
        absl::StrAppend(&path, path.empty() ? "" : ";",
                        absl::StrReplaceAll(support::Printable(name), {{";", ":"}}));
    };
    if (IsImporting(stack)) return;
    // Of a deep stack, the outer frames say the most.
    for (std::size_t i = stack.size(); i-- > 0 && path.size() < 4000;) add(FrameForGraph(stack[i]));
    for (std::size_t i = 0; i < events.size() && path.size() < 5000; ++i)
      add(GroupName(events[i].name));
    flame_[path.empty()                                            ? "(no event)"
           : flame_.size() < kMaxStacks || flame_.count(path) != 0 ? path
                                                                   : "(other)"] += us;
  }

  void ReadMarks() {
    for (std::size_t i = 0; i < marks_.size(); ++i) {
      const std::int64_t mark = step_marks[i].load(std::memory_order_relaxed);
      if (mark != marks_[i] && marks_[i] <= 1) first_step_ns_ = latest_ns_;
      if (mark != marks_[i])
        accountant_.EndSteps(static_cast<StepSource>(i),
                             mark - std::max<std::int64_t>(marks_[i], 1));
      marks_[i] = mark;
    }
  }

  const pid_t process_ = getpid();
  const ClockSample first_clock_ = ClockSample::Take(ChooseTickSource());
  const std::int64_t start_ns_;
  std::int64_t latest_ns_;
  std::int64_t first_operator_ns_ = 0;
  std::int64_t first_step_ns_ = 0;  // Of the latest source to have begun marking them.
  std::minstd_rand random_{static_cast<unsigned>(process_)};
  std::unique_ptr<StackSampler> stacks_;
  KnownNames names_;

  std::int64_t driver_id_ = process_;
  const ThreadStatistics* driver_ = nullptr;  // Null until the driver has had an event.
  std::map<const ThreadStatistics*, Claim> claims_;
  Claim drivers_claim_;
  std::int64_t latest_caller_ = 0;
  support::OwnDescriptor status_;
  std::int64_t status_of_ = 0;  // The thread whose file that is.

  ProcessMemory process_memory_;
  Accountant accountant_;
  Accountant::Key latest_key_{};
  std::array<std::int64_t, step_marks.size()> marks_{};
  std::map<std::string, double> flame_;
};

Sampler::Sampler(bool judges_growth)
    : judges_growth_(judges_growth),
      state_(std::make_unique<State>(MonotonicNs())),
      thread_("sample", bell_, [this] {
        // The thread is called ten times a second, and spends all of that time here.
        support::Try(nullptr, [this] {
          State& state = OwnState();
          for (const std::int64_t end_ns = MonotonicNs() + 100'000'000;
               !is_stopping_ && MonotonicNs() < end_ns;) {
            std::this_thread::sleep_for(state.NextPause());
            state.Sample();
            if (state.phase() == Phase::kCompile) ++compiling_samples_;
            steady_steps_ = state.steady_steps();
          }
        });
      }) {
  bell_.Ring();
}

Sampler::~Sampler() {
  is_stopping_ = true;
  thread_.Stop();
}

Sampler::State& Sampler::OwnState() {
  if (state_->is_own()) return *state_;
  // A forked child leaks its parent's, which may be half changed.
  auto own = std::make_unique<State>(ThreadStatistics::ForkedAtNs());
  [[maybe_unused]] const State* const parents = state_.release();
  return *(state_ = std::move(own));
}

Account Sampler::Finish(Accountant::Span span) {
  is_stopping_ = true;
  thread_.Stop();
  return OwnState().Finish(span, judges_growth_);
}

}  // namespace keyway::profiler::internal
