#include "keyway/profiler_plugin/capture/sampled_statistics.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <memory>
#include <set>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/analysis/durations.h"
#include "keyway/profiler_plugin/analysis/summary_access.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/counted_names.h"
#include "keyway/profiler_plugin/recorder/thread_statistics.h"
#include "keyway/profiler_plugin/session/process_mutex.h"
#include "keyway/profiler_plugin/statistics.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {

namespace {

// The names of the open events that began in this time, on any thread.
std::set<std::string_view> NamesOpenFrom(std::uint64_t first_ticks, std::uint64_t last_ticks,
                                         bool with_scopes) {
  std::set<std::string_view> names;
  for (const ThreadStatistics* each = ThreadStatistics::Newest(); each != nullptr;
       each = each->older()) {
    for (const ThreadStatistics::Running& event : each->ReadRunning()) {
      if (event.start_ticks < first_ticks || event.start_ticks > last_ticks) continue;
      if (const CountedName name = NameOf(event.name);
          with_scopes || name.kind != Event::Kind::kScope)
        names.insert(name.text);
    }
  }
  return names;
}

void ScaleRow(double factor, FunctionEvent& row) {
  const Histogram times = DurationsOf(row).cpu;
  std::vector<Histogram::Bin> bins = times.Bins();
  // Each bin passes what rounding leaves on to the next.
  double exact = 0;
  row.count = 0;
  for (Histogram::Bin& bin : bins) {
    exact += factor * static_cast<double>(bin.count);
    bin.count = std::lround(exact) - row.count;
    row.count += static_cast<std::int64_t>(bin.count);
  }
  row.self_cpu_us *= factor;
  row.cpu_total_us *= factor;
  SetDurations({{bins, times.min_ns(), times.max_ns()}, {}}, row);
}

}  // namespace

SampledStatistics::SampledStatistics(double percent)
    : percent_(percent),
      random_(getpid()),
      covered_until_ns_(MonotonicNs()),
      process_(getpid()),
      thread_("windows", bell_, [this] { support::Try(nullptr, [this] { CountIfDue(); }); }) {
  bell_.Ring();
}

SampledStatistics::~SampledStatistics() {
  is_stopping_ = true;
  thread_.Stop();
}

void SampledStatistics::ForgetParents() {
  if (std::exchange(process_, getpid()) == getpid()) return;
  [[maybe_unused]] const Summary* const half_changed = sum_.release();
  sum_ = std::make_unique<Summary>();
}

// Counting goes on while the open operators finish, so that their self times are right. What else
// ends is left out, since it began after the window.
void SampledStatistics::AwaitOperators(const ClockSample& first, const ClockSample& last,
                                       std::vector<FunctionEvent>& rows) {
  const auto list = [&] { return NamesOpenFrom(first.ticks, last.ticks, /*with_scopes=*/false); };
  for (std::set<std::string_view> open = list();
       !open.empty() && !is_stopping_ && MonotonicNs() < last.monotonic_ns + 1'000'000'000;) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    const std::set<std::string_view> before = std::exchange(open, list());
    if (open == before) continue;
    const Summary more = window_->ReadAndReset();
    for (const FunctionEvent& row : more.rows()) {
      if (before.count(row.name) > open.count(row.name)) rows.push_back(row);
    }
  }
}

void SampledStatistics::CountIfDue() {
  using std::chrono::nanoseconds;
  window_.reset();
  if (MonotonicNs() < due_ns_) return;
  const auto window_ns = static_cast<std::int64_t>(std::max(2e6 * percent_, 1e7));
  const auto period_ns = static_cast<std::int64_t>(static_cast<double>(window_ns) * 100 / percent_);
  due_ns_ = std::max(due_ns_, MonotonicNs() - period_ns) + period_ns;
  // The start varies, so that it cannot keep time with the program's steps.
  std::this_thread::sleep_for(nanoseconds(
      random_() % (1 + std::min<std::int64_t>((period_ns - window_ns) / 2, 50'000'000))));

  // What began in an earlier window has had children that were not seen.
  const std::set<std::string_view> stale = NamesOpenFrom(0, closed_ticks_, /*with_scopes=*/true);
  window_ = std::make_unique<Statistics>();
  const ClockSample first = ClockSample::Take(ChooseTickSource());
  std::this_thread::sleep_for(nanoseconds(window_ns));
  const ClockSample last = ClockSample::Take(ChooseTickSource());
  const Summary seen = window_->ReadAndReset();
  std::vector<FunctionEvent> rows = seen.rows();
  AwaitOperators(first, last, rows);
  window_.reset();
  closed_ticks_ = ReadTicks(ChooseTickSource());

  const std::int64_t covered_ns =
      last.monotonic_ns -
      std::max(std::exchange(covered_until_ns_, last.monotonic_ns), ThreadStatistics::ForkedAtNs());
  const double factor =
      static_cast<double>(covered_ns) / static_cast<double>(last.monotonic_ns - first.monotonic_ns);
  rows.erase(std::remove_if(rows.begin(), rows.end(),
                            [&](const FunctionEvent& row) { return stale.count(row.name) != 0; }),
             rows.end());
  for (FunctionEvent& row : rows) ScaleRow(factor, row);
  Summary scaled = SummaryAccess::OfRows(std::move(rows), seen.dropped_events());
  SummaryAccess::SetWallTime(scaled, static_cast<double>(covered_ns) / 1000);
  const ProcessMutexLock lock(mutex_);
  ForgetParents();
  *sum_ += scaled;
}

Summary SampledStatistics::Read() {
  const ProcessMutexLock lock(mutex_);
  ForgetParents();
  Summary sum = *sum_;
  SummaryAccess::Warnings(sum) = {
      absl::StrCat("These are estimates, from ", percent_,
                   "% of the time. Scopes of over a few milliseconds, and operators of over a "
                   "second, are undercounted.")};
  return sum;
}

}  // namespace keyway::profiler::internal
