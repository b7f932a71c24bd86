#include "keyway/profiler_plugin/capture/whole_run_capture.h"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/attach.h"
#include "keyway/profiler_plugin/capture/memory_watch.h"
#include "keyway/profiler_plugin/capture/request.h"
#include "keyway/profiler_plugin/capture/run.h"
#include "keyway/profiler_plugin/capture/sampler.h"
#include "keyway/profiler_plugin/capture/step_watch.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/findings.h"
#include "keyway/profiler_plugin/explain/memory_ledger.h"
#include "keyway/profiler_plugin/explain/profile_accounts.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/model/run_mark.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/report/report.h"
#include "keyway/profiler_plugin/output/timeline/trace_writers.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/profiler_plugin/session/capture_access.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/say.h"
#include "keyway/profiler_plugin/session/scoped_recording.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {
namespace {

// Runs one step, and prints its failure instead of throwing it.
template <class Step>
void Attempt(Step step) noexcept {
  if (std::string error; !support::Try(&error, step)) support::QuietWriteLine(STDERR_FILENO, error);
}

void AddWatchedMemory(Account& account) {
  const MemoryLedger::Description memory = DescribeWatchedMemory();
  account.memory.insert(account.memory.end(), memory.uses.begin(), memory.uses.end());
  account.notes.insert(account.notes.end(), memory.notes.begin(), memory.notes.end());
}

Request CheckedRequest(std::string_view value) {
  Request request = ParseRequest(value);
  CheckOptions(request.options);
  return request;
}

}  // namespace

WholeRunCapture::WholeRunCapture(std::string_view value)
    : request_(CheckedRequest(value)),
      run_(value, has_table()),
      trace_name_(request_.path, run_.origin()) {
  if (request_.stream)
    Attempt([this] { stream_.emplace(request_.options, pthread_self(), run_.origin()); });
  // The program may yet make the folder, so the trace is recorded all the same.
  if (has_trace_at_exit() && trace_name_.is_led_here())
    Attempt([this] { CheckWritable(trace_name_.FirstPath()); });
  if (keeps_events()) {
    session_.emplace(request_.options);
  } else if (request_.crash) {
    // This session is only for the crash report, which needs the latest events. So it is a ring.
    Options ring = request_.stream ? Options() : request_.options;
    if (ring.ring_bytes == 0) ring.ring_bytes = kDefaultRing;
    session_.emplace(ring);
  }
  if (request_.sample_percent > 0) {
    sampled_.emplace(request_.sample_percent);
  } else if ((has_table() && !has_table_of_events()) || !request_.metrics.empty() || explains() ||
             watches_memory()) {
    statistics_.emplace();
  }
  if (watches_memory()) WatchMemory();
  if (explains() || watches_memory()) step_watch_ = WatchForSteps();
  if (explains()) {
    for (const std::string& path : {request_.json, request_.page}) {
      if (const OutputName name(path, run_.origin()); !path.empty() && name.is_led_here())
        Attempt([&] { CheckWritable(name.FirstPath()); });
    }
    // What keyway itself records would pass for a leak.
    sampler_.emplace(/*judges_growth=*/!session_ && !stream_);
    Options window;
    window.device = request_.options.device;
    window.device_options = request_.options.device_options;
    if (window.device.empty() || !keeps_events()) device_window_.emplace(*sampler_, window);
  }
  if (!request_.metrics.empty())
    metrics_.emplace([this] { return sampled_ ? sampled_->Read() : statistics_->Read(); },
                     OutputName(request_.metrics, run_.origin()), request_);
  if (request_.signal != 0) snapshotter_.emplace(*session_, request_.signal, trace_name_);
  if (request_.crash) crash_reporter_.emplace();
  if (request_.attach) AllowAttach({request_.stall_seconds, /*counts_events=*/!sampled_});
  if (run_.has_called_exec() && has_output())
    Say("this process has called exec(), and any events that it had not written before are lost.");
}

void WholeRunCapture::OnForkInChild() noexcept {
  if (session_) CaptureAccess::ForgetEvents(*session_);
  ForgetMemoryInChild();
}

void WholeRunCapture::Finish() noexcept {
  Outcome own;
  std::optional<OwnName> own_file;
  Profile profile;
  std::optional<Account> account;
  if (sampler_) Attempt([&] { account = sampler_->Finish(); });
  if (metrics_) Attempt([&] { own_file = metrics_->Finish(); });
  if (stream_) {
    Attempt([&] {
      SayWarnings(stream_->Finish(request_.options));
      if (stream_->streamed_to()) own_file = stream_->streamed_to();
    });
  }
  bool has_profile = false;
  if (keeps_events()) {
    Attempt([&] {
      snapshotter_.reset();
      profile = session_->Stop();
      has_profile = has_anything();
      if (!has_table_of_events() && has_profile) SayWarnings(profile);  // A table has them itself.
    });
  }
  // A worker that has run no operator may still be what the others wait for.
  if (account && (has_anything() || account->is_worker)) {
    Attempt([&] {
      account->rank = RankFromEnvironment().rank;
      if (device_window_) device_window_->Finish(*account);
      for (const Account& recorded : device_window_ ? std::vector<Account>() : AccountsOf(profile))
        AddDeviceUse(recorded, *account);
      AddWatchedMemory(*account);
      if (has_memory() && account->memory.size() < 2)
        account->notes.emplace_back(
            "No allocation was reported, so memory is not explained. See ReportAllocation.");
      own.accounts.push_back(*account);
      own.processes_in_table = 1;
    });
  }
  if (has_table() && has_anything() && (has_profile || !has_table_of_events())) {
    Attempt([&] {
      own.table = TableOf(profile);
      own.processes_in_table = 1;
    });
  }
  if (has_trace_at_exit() && has_profile) {
    Attempt([&] {
      own_file = trace_name_.Write([&](OutputFile& file, const OwnName& name) {
        TraceOptions options = trace_name_.TraceOptionsFor(name);
        if (account) options.metadata.emplace_back(kAccountKey, EncodeAccounts(own.accounts));
        WriteTrace(profile, options, file);
      });
    });
  }
  if (own_file && own_file->path == "/dev/null") own_file.reset();
  own.processes_with_files = own_file ? 1 : 0;
  Attempt([&] {
    if (const std::optional<Outcome> all =
            explains() ? run_.FinishWithOtherRanks(own) : run_.Finish(own))
      Report(*all, own_file);
  });
}

Summary WholeRunCapture::TableOf(const Profile& profile) {
  if (sampled_) return sampled_->Read();
  if (!has_table_of_events()) return CaptureAccess::ReadWithRunning(*statistics_);
  SummaryOptions grouping;
  grouping.group_by_shapes = request_.options.record_shapes;
  // Python's stacks show as the user's line, and C++'s as their innermost frames.
  const bool has_lines = request_.options.with_stack && make_stack_sampler != nullptr;
  grouping.group_by_line = has_lines;
  grouping.group_by_stack = request_.options.with_stack && !has_lines ? 3 : 0;
  return KeyAverages(profile, grouping);
}

void WholeRunCapture::ReportExplanation(const Outcome& all) const {
  const Explanation explanation = ExplainAccounts(all.accounts, all.table);
  support::QuietWriteAll(STDERR_FILENO, FormatExplanation(explanation));
  const auto write = [this](const std::string& path, auto make_text) {
    if (path.empty()) return;
    Attempt([&] {
      const OwnName name =
          OutputName(path, run_.origin()).Write([&](OutputFile& file, const OwnName& /*own*/) {
            file.Write(make_text());
          });
      if (!name.is_as_given) Say("wrote ", name.path);
    });
  };
  write(request_.json, [&] { return FormatExplanationJson(explanation); });
  write(request_.page, [&] {
    internal::Report report{explanation};
    if (const Account* const lead = LeadOf(all.accounts)) report.TakeFrom(*lead);
    return FormatReport(program_invocation_short_name, report);
  });
}

void WholeRunCapture::Report(const Outcome& all, const std::optional<OwnName>& own_file) const {
  if (explains() && all.processes_in_table > 0) ReportExplanation(all);
  if ((request_.table || request_.stats) && all.processes_in_table > 0) {
    const TraceOptions rank = RankFromEnvironment();
    // The heading is written with the table, so that another rank's lines do not come between.
    std::string heading;
    if (IsInAJob(rank) || all.processes_in_table > 1) {
      heading =
          absl::StrCat("keyway: ", IsInAJob(rank) ? absl::StrCat("rank ", rank.rank, ", ") : "",
                       all.processes_in_table, " process(es)\n");
    }
    FormatOptions format;
    format.sort_by = "self_cpu_us";
    format.with_percentiles = request_.stats;
    support::QuietWriteAll(STDERR_FILENO, heading + FormatTable(all.table, format));
  }
  SayWhereFilesAre(all.processes_with_files - (own_file ? 1 : 0), own_file);
  if (all.lost > 0) {
    Say(all.lost,
        " other process(es) were killed, or called _exit() or exec(). The events that they ",
        "had not yet written are lost.");
  }
  if (all.running > 0 && (has_table() || has_trace_at_exit()))
    Say(all.running, " other process(es) are still running, and will report when they end.");
}

void WholeRunCapture::SayWhereFilesAre(int other_processes,
                                       const std::optional<OwnName>& own_file) const {
  const OutputName name(request_.path.empty() ? request_.metrics : request_.path, run_.origin());
  // A user who has put %p in the name knows that each process has a file.
  if (other_processes == 0 || name.names_each_process()) {
    if (own_file && !own_file->is_as_given) Say("wrote ", own_file->path);
    return;
  }
  const std::filesystem::path path = own_file ? own_file->path : name.FirstPath();
  const std::string folder = IsNotAFile(path) ? run_.origin().folder : path.parent_path().string();
  Say(own_file ? absl::StrCat("wrote ", own_file->path, ", and ") : "", other_processes,
      " other process(es) wrote files of their own in ", folder,
      request_.path.empty() ? "" : ". keyway-trace reads them together from that folder.");
}

}  // namespace keyway::profiler::internal
