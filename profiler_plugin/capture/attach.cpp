// AllowAttach: the thread that keeps this process's page. output/live/page.h has the design.

#include "keyway/profiler_plugin/attach.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/capture/attach_jobs.h"
#include "keyway/profiler_plugin/capture/dumper.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/live/dump.h"
#include "keyway/profiler_plugin/output/live/page.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/process_mutex.h"
#include "keyway/profiler_plugin/statistics.h"
#include "keyway/support/helper_thread.h"
#include "keyway/support/own_descriptor.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {

namespace {

// Makes a file in memory that only this user can open again.
void MakeFileInMemory(const char* name, support::OwnDescriptor& file) {
  if (file.Reset(memfd_create(name, MFD_CLOEXEC))) fchmod(file.get(), 0600);
}

// A DataLoader's worker has nothing to do while its batches are not wanted, as between epochs.
bool IsAnIdleWorker(const Dump& dump) {
  return dump.IsIn("_worker_loop") && dump.IsIn("Queue.get") && !dump.IsIn(".fetch");
}

// One process's page, and the job that it is doing.
class PageKeeper {
 public:
  bool is_own() const { return process_ == getpid(); }

  void Tick(const TraceOptions& rank, bool counts_events, double stall_seconds) {
    if (page_.get() < 0) MakeFileInMemory(kPageName, page_);
    const Dump dump = dumper_.Take(rank, counts_events);
    WriteDumpText(page_.get(), ++dumps_, EncodeDump(dump));
    PageHeader header;
    header.process = process_;
    WritePart(page_.get(), header);
    const bool is_stalled =
        stall_seconds > 0 && dumper_.has_begun() && dump.quiet_us >= stall_seconds * 1e6;
    if (!std::exchange(was_stalled_, is_stalled) && is_stalled && !IsAnIdleWorker(dump))
      support::QuietWriteAll(STDERR_FILENO, "keyway: stalled: " + FormatDumps({dump}));
    Serve(rank);
  }

  // For a forked child, which must not go on with its parent's job or keep its files. A job that
  // was being started or finished may be half changed, and is left.
  void LetGo() {
    if (!is_changing_) job_.reset();
    page_.Reset();
    result_.Reset();
  }

 private:
  void Serve(const TraceOptions& rank) {
    const PageRequest request =
        IsPageLocked(page_.get()) ? ReadPart<PageRequest>(page_.get()) : PageRequest();
    const bool is_new = request.id != reply_.id;
    if (!is_new && (job_ == nullptr || MonotonicNs() < end_ns_)) return;
    is_changing_ = true;
    std::string error;
    if (!support::Try(&error, [&] { is_new ? Begin(request, rank) : End(); })) {
      MakeFileInMemory(kResultName, result_);
      support::QuietWriteAll(result_.get(), error);
      reply_.state = PageReply::kFailed;
    }
    if (reply_.state != PageReply::kRunning) job_.reset();
    is_changing_ = false;
    reply_.descriptor = result_.get();
    WritePart(page_.get(), reply_);
  }

  void Begin(const PageRequest& request, const TraceOptions& rank) {
    job_.reset();
    result_.Reset();
    reply_ = {request.id};
    if (request.id == 0) return;
    job_ = AttachJob::Start(request, rank);
    end_ns_ = MonotonicNs() + (static_cast<std::int64_t>(request.milliseconds) * 1'000'000);
    reply_.state = PageReply::kRunning;
  }

  void End() {
    MakeFileInMemory(kResultName, result_);
    OutputFile file(absl::StrCat("/proc/self/fd/", result_.get()));
    job_->Finish(file);
    file.Commit();
    reply_.state = PageReply::kDone;
  }

  const pid_t process_ = getpid();
  support::OwnDescriptor page_;
  Dumper dumper_;
  std::uint64_t dumps_ = 0;
  bool was_stalled_ = false;

  std::unique_ptr<AttachJob> job_;
  std::atomic<bool> is_changing_{false};
  std::int64_t end_ns_ = 0;
  PageReply reply_;
  support::OwnDescriptor result_;
};

struct alignas(8) NotedRank {
  int rank;
  int world_size;
};
std::atomic<NotedRank> noted_rank{{0, 0}};

// It is never destroyed, so that a process which hangs as it exits can be looked at too.
class Agent {
 public:
  void Set(const AttachOptions& options) {
    if (options.counts_events && !statistics_) statistics_.emplace();
    counts_events_ = statistics_.has_value();
    if (options.stall_seconds > 0) stall_seconds_ = options.stall_seconds;
    if (thread_) return;
    thread_.emplace("attach", bell_, [this] {
      support::Try(nullptr, [this] { OwnKeeper().Tick(Rank(), counts_events_, stall_seconds_); });
    });
    bell_.Ring();
  }

 private:
  TraceOptions Rank() const {
    TraceOptions rank = rank_;
    if (const NotedRank noted = noted_rank; noted.world_size > 1)
      rank.rank = noted.rank, rank.world_size = noted.world_size;
    return rank;
  }

  PageKeeper& OwnKeeper() {
    if (keeper_ != nullptr && keeper_->is_own()) return *keeper_;
    if (keeper_ != nullptr) keeper_->LetGo();
    return *(keeper_ = new PageKeeper);
  }

  // The environment is not safe to read from the thread, while the program may be changing it.
  const TraceOptions rank_ = RankFromEnvironment();
  std::optional<Statistics> statistics_;
  std::atomic<bool> counts_events_{false};
  std::atomic<double> stall_seconds_{0};
  PageKeeper* keeper_ = nullptr;
  support::Bell bell_;
  std::optional<support::HelperThread> thread_;
};

}  // namespace

}  // namespace keyway::profiler::internal

void keyway::profiler::NoteRank(int rank, int world_size) noexcept {
  internal::noted_rank = {rank, world_size};
}

void keyway::profiler::AllowAttach(const AttachOptions& options) {
  if (!(options.stall_seconds >= 0) || (options.stall_seconds > 0 && !options.counts_events))
    throw Error("keyway: stall_seconds cannot be negative, and needs counts_events.");
  static internal::ProcessMutex mutex;
  const internal::ProcessMutexLock lock(mutex);
  static auto* const kAgent = new internal::Agent;
  kAgent->Set(options);
}
