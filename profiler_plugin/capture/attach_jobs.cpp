#include "keyway/profiler_plugin/capture/attach_jobs.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/capture/sampler.h"
#include "keyway/profiler_plugin/capture/step_watch.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/accountant.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/live/dump.h"
#include "keyway/profiler_plugin/output/live/page.h"
#include "keyway/profiler_plugin/output/timeline/trace_writers.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/profiler_plugin/session/capture_access.h"
#include "keyway/profiler_plugin/statistics.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

namespace {

class TopJob final : public AttachJob {
 public:
  void Finish(OutputFile& result) override {
    // An event that runs past either end counts with the time that falls in between.
    const Summary after = CaptureAccess::ReadWithRunning(statistics_);
    std::map<std::string_view, Top::Row> rows;
    for (const auto& [summary, sign] : {std::pair(&after, 1), std::pair(&before_, -1)}) {
      for (const FunctionEvent& event : summary->rows()) {
        if (event.is_async) continue;
        rows[event.name].count += sign * event.count;
        rows[event.name].self_us += sign * event.self_cpu_us;
      }
    }
    const Account account = sampler_.Finish(Accountant::Span::kWindow);
    Top top{
        after.wall_us() - before_.wall_us(), account.median_step_us, PhasesOf(account.steady), {}};
    for (const auto& [name, row] : rows) {
      if (row.count > 0 || row.self_us >= 1)
        top.rows.push_back({std::string(name.substr(0, 400)), row.count, row.self_us});
    }
    std::stable_sort(top.rows.begin(), top.rows.end(),
                     [](const Top::Row& a, const Top::Row& b) { return a.self_us > b.self_us; });
    top.rows.resize(std::min<std::size_t>(top.rows.size(), 20));
    result.Write(EncodeTop(top));
  }

 private:
  const Statistics statistics_;
  const Summary before_ = CaptureAccess::ReadWithRunning(statistics_);
  const std::shared_ptr<CallbackRegistration> step_watch_ = WatchForSteps();
  Sampler sampler_{/*judges_growth=*/false};
};

class RecordJob final : public AttachJob {
 public:
  RecordJob(Options options, TraceOptions rank)
      : rank_(std::move(rank)), session_(std::move(options)) {}

  void Finish(OutputFile& result) override {
    WriteTraceAs(/*is_perfetto=*/true, session_.Stop(), rank_, result);
  }

 private:
  const TraceOptions rank_;
  Session session_;
};

}  // namespace

std::unique_ptr<AttachJob> AttachJob::Start(const PageRequest& request, const TraceOptions& rank) {
  constexpr std::uint32_t kAllFlags =
      PageRequest::kShapes | PageRequest::kStacks | PageRequest::kCuda;
  if ((request.job != PageRequest::kTop && request.job != PageRequest::kRecord) ||
      request.milliseconds > PageRequest::kMostMilliseconds || (request.flags & ~kAllFlags) != 0)
    throw Error("keyway: the request makes no sense.");
  if (request.job == PageRequest::kTop) return std::make_unique<TopJob>();
  Options options;
  options.record_shapes = (request.flags & PageRequest::kShapes) != 0;
  options.with_stack = (request.flags & PageRequest::kStacks) != 0;
  if ((request.flags & PageRequest::kCuda) != 0) options.device = "cuda";
  // The memory is the job's, which has not planned for this.
  options.max_bytes = std::size_t{128} << 20;
  return std::make_unique<RecordJob>(std::move(options), rank);
}

}  // namespace keyway::profiler::internal
