#include "keyway/profiler_plugin/assemble/recorded_logs.h"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/analysis/row_table.h"
#include "keyway/profiler_plugin/analysis/thread_fold.h"
#include "keyway/profiler_plugin/assemble/device_join.h"
#include "keyway/profiler_plugin/assemble/flops.h"
#include "keyway/profiler_plugin/assemble/hand_overs.h"
#include "keyway/profiler_plugin/assemble/host_stacks.h"
#include "keyway/profiler_plugin/assemble/log_decoder.h"
#include "keyway/profiler_plugin/assemble/loss_warnings.h"
#include "keyway/profiler_plugin/assemble/record_fold.h"
#include "keyway/profiler_plugin/assemble/stream_decoder.h"
#include "keyway/profiler_plugin/assemble/survey.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/recorded.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/committed.h"

namespace keyway::profiler::internal {
namespace {

class RecordedLogs final : public Recorded {
 public:
  // Adds the losses and warnings to `header`.
  RecordedLogs(std::unique_ptr<const Committed> committed, DeviceTrace device, bool with_flops,
               ProfileData& header)
      : committed_(std::move(committed)),
        device_(std::move(device)),
        clock_(committed_->first, committed_->last),
        flops_(with_flops ? std::make_unique<FlopCounts>() : nullptr) {
    size_ = {0, sizeof(*this) + sizeof(Committed) + committed_->bytes(),
             committed_->options.max_bytes};
    Oddities oddities;
    // An allocation may bring a stack that was not asked for.
    const bool has_stacks = committed_->options.log.stacks || committed_->options.log.memory;
    for (const Committed::Log& log : committed_->logs) {
      const LogSurvey& survey = surveys_.emplace_back(Survey(
          log, committed_->last.ticks, flops_.get(), has_stacks ? &stacks_ : nullptr, oddities));
      size_.events += survey.events;
      size_.bytes += sizeof(survey) + (survey.async_events.size() * sizeof(LogSurvey::AsyncEvent));
    }
    header.with_flops = with_flops;
    header.dropped_events = committed_->losses.total() + oddities.unusable_counters;
    ExplainRecording(*committed_, oddities, header.warnings);
    if (with_flops)
      header.warnings.insert(header.warnings.end(), flops_->warnings.begin(),
                             flops_->warnings.end());
    size_.events += DescribeDeviceTrace(device_, committed_->first, header);
    size_.bytes += (device_.calls.size() * sizeof(DeviceTrace::Call)) +
                   (device_.activities.size() * sizeof(DeviceTrace::Activity));
  }

  Size size() const override { return size_; }
  std::int64_t start_ns() const override { return clock_.TicksToUnixNs(committed_->first.ticks); }
  bool has_device_records() const override {
    return !device_.calls.empty() || !device_.activities.empty();
  }

  void Decode(ProfileData& data) const override {
    const auto first = static_cast<Index>(data.results.size());
    HandOvers hand_overs;
    TokenIndices owners;
    for (const DeviceTrace::Call& call : device_.calls) owners[call.external_id] = kNone;
    Decoding decoding(data, clock_, pid_);
    decoding.hand_overs = &hand_overs;
    decoding.flops = flops_.get();
    decoding.names.kept_stacks = &stacks_;
    if (!owners.empty()) decoding.wanted = &owners;
    for (const Committed::Log& log : committed_->logs) {
      // Skip only a log with no records. One with no events may still have a hand-over.
      if (log.segments.empty()) continue;
      LogDecoder decoder(FirstNsOf(log));
      decoder.Feed(log);
      decoder.Decode(LogDecoder::kToTheEnd, committed_->last.unix_ns, decoding);
    }
    hand_overs.Adopt(data, [&](std::int64_t thread_id) { return decoding.TrackOf(thread_id); });
    if (has_device_records()) AddDeviceTrace(device_, committed_->first, owners, first, decoding);
  }

  void DecodeInPieces(std::uint64_t& next_id, OnPiece on_piece) const override {
    StreamDecoder decoder(start_ns(), pid_, flops_.get(), &stacks_);
    decoder.set_next_id(next_id);
    decoder.Decode(*committed_, clock_, /*is_last=*/true, on_piece);
    next_id = decoder.next_id();
  }

  bool TryFold(RowTable& rows) const override {
    if (has_device_records() || !ThreadFold::CanMake(rows.options())) return false;
    ProfileData names;
    Decoding decoding(names, clock_, pid_);
    decoding.flops = flops_.get();
    decoding.names.kept_stacks = &stacks_;
    // It is too large for the stack of a fiber.
    const auto fold = std::make_unique<RecordFold>(decoding, rows);
    for (std::size_t i = 0; i < surveys_.size(); ++i) {
      const Committed::Log& log = committed_->logs[i];
      fold->Add(log, surveys_[i], FirstNsOf(log), committed_->last.unix_ns);
    }
    return fold->is_right();
  }

 private:
  // An event that began before the log's oldest record is clipped to start there. Otherwise the
  // time of its overwritten children would count as its self time.
  std::int64_t FirstNsOf(const Committed::Log& log) const {
    return clock_.TicksToUnixNs(std::max(committed_->first.ticks, log.complete_since));
  }

  const std::unique_ptr<const Committed> committed_;
  const DeviceTrace device_;
  const TickConverter clock_;
  const pid_t pid_ = getpid();
  const std::unique_ptr<FlopCounts> flops_;  // The surveys have shown it every operator.
  HostStacks stacks_;
  std::vector<LogSurvey> surveys_;  // One for each log.
  Size size_;
};

}  // namespace

std::unique_ptr<ProfileData> KeepRecorded(std::unique_ptr<const Committed> committed,
                                          DeviceTrace device, bool with_flops) {
  auto data = std::make_unique<ProfileData>();
  data->recordings = {
      std::make_shared<RecordedLogs>(std::move(committed), std::move(device), with_flops, *data)};
  return data;
}

}  // namespace keyway::profiler::internal
