// Statistics: switches the counting on, and turns the threads' tallies into a Summary. The tallies
// are never reset, so each Statistics subtracts the reading that it took at its start.

#include "keyway/profiler_plugin/statistics.h"

#include <sys/types.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/analysis/durations.h"
#include "keyway/profiler_plugin/analysis/summary_access.h"
#include "keyway/profiler_plugin/assemble/loss_warnings.h"
#include "keyway/profiler_plugin/assemble/totals.h"
#include "keyway/profiler_plugin/model/buckets.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/counted_names.h"
#include "keyway/profiler_plugin/recorder/losses.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/this_thread.h"
#include "keyway/profiler_plugin/recorder/thread_statistics.h"
#include "keyway/profiler_plugin/session/capture_access.h"
#include "keyway/profiler_plugin/session/process_mutex.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler {
namespace internal {
namespace {

// The state that all Statistics objects share. The callbacks are registered while any exists.
class Counting {
 public:
  static Counting& Get() {
    static absl::NoDestructor<Counting> counting;
    return *counting;
  }

  void AddUser() {
    const ProcessMutexLock lock(mutex_);
    PrepareRecorderLock();
    PrepareThreads();
    if (users_ == 0) callbacks_ = AddCallbacks(ThreadStatistics::MakeCallbacks());
    ++users_;
  }
  void RemoveUser() {
    const ProcessMutexLock lock(mutex_);
    if (--users_ == 0) callbacks_ = {};
  }

  // The clock's rate is measured only once. If it changed, a total could shrink, which Prometheus
  // would take for a restart.
  double NsPerTick() {
    const ProcessMutexLock lock(mutex_);
    if (ns_per_tick_ != 0) return ns_per_tick_;
    constexpr std::int64_t kLeastNs = 10'000'000;
    std::this_thread::sleep_for(
        std::chrono::nanoseconds(first_.monotonic_ns + kLeastNs - MonotonicNs()));
    return ns_per_tick_ =
               TickConverter(first_, ClockSample::Take(ChooseTickSource())).ns_per_tick();
  }

 private:
  ProcessMutex mutex_;
  int users_ ABSL_GUARDED_BY(mutex_) = 0;
  CallbackRegistration callbacks_ ABSL_GUARDED_BY(mutex_);
  const ClockSample first_ = ClockSample::Take(ChooseTickSource());
  double ns_per_tick_ ABSL_GUARDED_BY(mutex_) = 0;
};

// All the counts at one moment.
struct Reading {
  pid_t process = getpid();
  Counts counts;
  LossCounts losses;
  std::uint64_t interleaved = 0;
  std::uint64_t unfinished = 0;  // How many running events have been counted as if they had ended.
  std::int64_t ns = MonotonicNs();
};

std::shared_ptr<Reading> ReadNow() {
  return std::make_shared<Reading>(Reading{getpid(), ReadCounts(), ThreadStatistics::Losses(),
                                           ThreadStatistics::InterleavedCount()});
}

// `total` has at least one event.
FunctionEvent RowOf(NameNumber number, bool is_async, const Total& total, double ns_per_tick) {
  const auto ns = [ns_per_tick](auto ticks) {
    return std::round(static_cast<double>(ticks) * ns_per_tick);
  };
  const auto whole_ns = [&ns](std::uint64_t ticks) {
    return static_cast<std::uint64_t>(ns(ticks));
  };
  // `ticks` is the minimum or maximum over the whole life of the process, and `bucket` is the first
  // or last bucket of this reading. The exact value is used only if it lies in that bucket.
  const auto extreme = [&](std::uint64_t ticks, std::size_t bucket) {
    return whole_ns(BucketOf(ticks) == bucket ? ticks : MiddleOf(bucket));
  };
  static_assert(static_cast<int>(Event::Kind::kGraph) == static_cast<int>(EventKind::kGraph));
  FunctionEvent row;
  const CountedName name = NameOf(number);
  row.name = name.text;
  row.kind = static_cast<EventKind>(name.kind);
  row.is_async = is_async;
  std::vector<Histogram::Bin> bins;
  for (const auto& [bucket, count] : total.buckets) {
    // A Histogram rounds its times only once it has many. Rounding them from the first keeps an
    // event from crossing a bound of Prometheus's between two readings.
    bins.push_back({MiddleOf(BucketOf(whole_ns(MiddleOf(bucket)))), count});
    row.count += static_cast<std::int64_t>(count);
  }
  row.self_cpu_us = ns(total.self) / 1000;
  row.cpu_total_us = ns(total.total) / 1000;
  row.cpu_avg_us = ns(total.sum) / 1000 / static_cast<double>(row.count);
  const std::uint64_t min_ns = extreme(total.min, total.buckets.begin()->first);
  const std::uint64_t max_ns = std::max(min_ns, extreme(total.max, total.buckets.rbegin()->first));
  SetDurations({{bins, min_ns, max_ns}, {}}, row);
  return row;
}

Summary Summarize(const Reading& earlier, const Reading& now) {
  std::vector<FunctionEvent> rows;
  std::vector<std::string> warnings;
  std::int64_t others = 0;
  const double ns_per_tick = Counting::Get().NsPerTick();
  for (const auto& [key, total] : Since(earlier.counts, now.counts)) {
    if (total.buckets.empty()) continue;
    rows.push_back(RowOf(key.first, key.second, total, ns_per_tick));
    if (key.first == kOtherNames) others += rows.back().count;
  }
  if (others > 0) {
    warnings.push_back(absl::StrCat(
        others, " event(s) share the row '(other names)', since statistics keep only ",
        kMaxCountedOperators, " names of operators and ", kMaxCountedScopes, " of scopes, with ",
        kMaxCountedScopeBytes,
        " bytes in all. Give a scope what varies as an argument, and not in its name."));
  }
  for (const Loss loss : {Loss::kNoMemory, Loss::kSignalHandler, Loss::kFork}) {
    if (const std::uint64_t count = now.losses[loss] - earlier.losses[loss]; count > 0)
      warnings.push_back(ExplainLoss(loss, count));
  }
  if (now.interleaved > earlier.interleaved)
    warnings.push_back(ExplainInterleaving(now.interleaved - earlier.interleaved));
  Summary summary = SummaryAccess::OfRows(
      std::move(rows), now.losses.total() - earlier.losses.total(), now.unfinished);
  SummaryAccess::Warnings(summary) = std::move(warnings);
  SummaryAccess::SetWallTime(summary, static_cast<double>(now.ns - earlier.ns) / 1000);
  return summary;
}

}  // namespace
}  // namespace internal

class Statistics::Impl {
 public:
  enum class Mode : unsigned char { kPlain, kReset, kWithRunning };

  Summary Read(Mode mode) {
    const internal::ProcessMutexLock lock(mutex_);
    std::shared_ptr<internal::Reading> now = internal::ReadNow();
    if (mode == Mode::kWithRunning) {
      now->unfinished = EndRunning(now->counts, internal::ReadTicks(internal::ChooseTickSource()));
    }
    // A forked child's tallies have started afresh.
    if (start_->process != now->process) {
      auto empty = std::make_shared<internal::Reading>();
      empty->ns = internal::ThreadStatistics::ForkedAtNs();
      start_ = reset_ = std::move(empty);
    }
    Summary summary = Summarize(*reset_, *now);
    if (reset_ != start_) internal::SummaryAccess::SetSinceStart(summary, Summarize(*start_, *now));
    if (mode == Mode::kReset) reset_ = std::move(now);
    return summary;
  }

 private:
  internal::ProcessMutex mutex_;
  // The readings at construction, and at the latest reset.
  std::shared_ptr<const internal::Reading> start_ ABSL_GUARDED_BY(mutex_) = internal::ReadNow();
  std::shared_ptr<const internal::Reading> reset_ ABSL_GUARDED_BY(mutex_) = start_;
};

Summary internal::CaptureAccess::ReadWithRunning(const Statistics& statistics) {
  return statistics.impl_->Read(Statistics::Impl::Mode::kWithRunning);
}

Statistics::Statistics() : impl_(std::make_unique<Impl>()) { internal::Counting::Get().AddUser(); }
Statistics::~Statistics() { internal::Counting::Get().RemoveUser(); }

Summary Statistics::Read() const { return impl_->Read(Impl::Mode::kPlain); }
Summary Statistics::ReadAndReset() { return impl_->Read(Impl::Mode::kReset); }

}  // namespace keyway::profiler
