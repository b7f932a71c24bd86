#include "keyway/profiler_plugin/capture/metrics_file.h"

#include <sys/types.h>
#include <unistd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/analysis/summary_access.h"
#include "keyway/profiler_plugin/capture/memory_watch.h"
#include "keyway/profiler_plugin/capture/request.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/tables/memory_table.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {

struct MetricsFile::State {
  const pid_t process = getpid();
  std::int64_t due_ns = 0;
  std::optional<OwnName> file;
  Summary inherited;  // The launcher's figures, in a daemon.
  std::string error;  // The latest, so that a repeat is not printed.
};

template <class Step>
void MetricsFile::ReportFailureOf(Step step) {
  support::Try(nullptr, [&] {
    State& state = OwnState();
    std::string error;
    if (!support::Try(&error, [&] { step(state); }) && error != state.error)
      support::QuietWriteLine(STDERR_FILENO, error);
    state.error = std::move(error);
  });
}

MetricsFile::MetricsFile(std::function<Summary()> read, OutputName name, const Request& request)
    : read_(std::move(read)),
      request_(request),
      name_(std::move(name)),
      period_ns_(static_cast<std::int64_t>(request.every_seconds * 1e9)),
      state_(std::make_unique<State>()) {
  if (name_.is_led_here())
    ReportFailureOf([this](State& /*state*/) { CheckWritable(name_.FirstPath()); });
  thread_.emplace("metrics", bell_, [this] { WriteIfDue(); });
}

MetricsFile::~MetricsFile() = default;

MetricsFile::State& MetricsFile::OwnState() {
  if (state_->process == getpid()) return *state_;
  auto own = std::make_unique<State>();
  [[maybe_unused]] const State* const parents = state_.release();
  return *(state_ = std::move(own));
}

std::optional<OwnName> MetricsFile::Finish() {
  thread_.reset();
  ReportFailureOf([this](State& state) { Write(state); });
  return OwnState().file;
}

void MetricsFile::WriteIfDue() {
  if (state_->process == getpid() && MonotonicNs() < state_->due_ns) return;
  ReportFailureOf([this](State& state) {
    state.due_ns = MonotonicNs() + period_ns_;
    Write(state);
  });
}

void MetricsFile::Write(State& state) {
  Summary summary = read_();
  if (!state.file && !name_.is_led_here()) {
    if (summary.rows().empty()) return;
    if (inheritance_.TryInherit(name_) && !inheritance_.name().path.empty()) {
      state.inherited = SummaryAccess::Decode(inheritance_.state().get());
      state.file = inheritance_.name();
    }
  }
  // The rows are joined and not added up. Adding would round their histograms, which could move an
  // event out of a bucket and so lower that bucket's counter.
  std::vector<FunctionEvent> rows = state.inherited.rows();
  rows.insert(rows.end(), summary.rows().begin(), summary.rows().end());
  summary = SummaryAccess::OfRows(std::move(rows),
                                  state.inherited.dropped_events() + summary.dropped_events());
  const auto fill = [&](OutputFile& file, const OwnName& name) {
    MetricLabels labels = name_.LabelsFor(name);
    if (request_.sample_percent > 0) labels.emplace_back("estimated", "true");
    file.Write(FormatPrometheus(summary, labels, request_.metric_options) +
               FormatMemoryMetrics(ReadMemoryGauges(), labels));
  };
  state.file = name_.Write(fill, state.file);
  if (inheritance_.is_writer() && inheritance_.state().set(SummaryAccess::Encode(summary)))
    inheritance_.set_name(*state.file);
}

}  // namespace keyway::profiler::internal
