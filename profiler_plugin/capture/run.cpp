#include "keyway/profiler_plugin/capture/run.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "keyway/dispatcher/version.h"
#include "keyway/profiler_plugin/analysis/summary_access.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/shared_state.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/processes.h"

namespace keyway::profiler::internal {

// It is System V shared memory that has been marked for removal. Such memory has no file to leave
// behind and no descriptor for the program to close, only its own user can attach to it, and it
// goes when the last process does. It is never constructed, and starts as zeros.
struct Run::Ledger {
  // Takes the lock, even from a process that has died with it. Returns false if a live one keeps it
  // for ten seconds, as one that has been stopped does.
  bool Lock() {
    for (int waited_ms = 0; waited_ms < 10'000; ++waited_ms) {
      pid_t other = holder;
      if ((other == 0 || support::HasEnded(other)) &&
          holder.compare_exchange_strong(other, getpid()))
        return true;
      poll(nullptr, 0, 1);
    }
    return false;
  }

  // The id of a segment can be used again, so these two show that it is still this run's.
  std::int64_t start_ns;
  int version;
  pid_t reporter;  // The process that prints the table.

  // The processes that have events and have not finished. A free place is zero.
  std::array<std::atomic<pid_t>, 4096> unfinished;

  std::atomic<pid_t> holder;  // Of the lock, which guards the rest.
  bool is_closed;             // Whether the report has been made.
  int processes_in_table;
  int processes_with_files;
  SharedSummary table;  // Only a run that has a table has memory for this.
};

namespace {

constexpr const char* kRunVariable = "KEYWAY_RUN";

// The parts of KEYWAY_RUN, which has them in this order with commas between.
struct Inherited {
  std::int64_t start_ns = 0;
  pid_t leader = 0;
  int rank = 0;  // As RankInJob gives it.
  int ledger = 0;
  std::size_t request_hash = 0;
  std::string folder;
};

std::optional<Inherited> ReadRunVariable() {
  const char* const text = secure_getenv(kRunVariable);
  if (text == nullptr) return std::nullopt;
  const std::vector<std::string_view> parts = absl::StrSplit(text, absl::MaxSplits(',', 5));
  Inherited run;
  if (parts.size() != 6 || !absl::SimpleAtoi(parts[0], &run.start_ns) ||
      !absl::SimpleAtoi(parts[1], &run.leader) || !absl::SimpleAtoi(parts[2], &run.rank) ||
      !absl::SimpleAtoi(parts[3], &run.ledger) || !absl::SimpleAtoi(parts[4], &run.request_hash) ||
      run.leader <= 0)
    return std::nullopt;
  run.folder = parts[5];
  return run;
}

// -1 for a process that is not a rank of a job.
int RankInJob() {
  const TraceOptions rank = RankFromEnvironment();
  return IsInAJob(rank) ? rank.rank : -1;
}

// Returns null on failure.
void* AttachSegment(int id) {
  void* const memory = shmat(id, nullptr, 0);
  return reinterpret_cast<std::intptr_t>(memory) == -1 ? nullptr : memory;
}

// Workers tend to have the same warnings, which need to be said only once.
void AddTable(Summary more, Summary& table) {
  std::vector<std::string>& warnings = SummaryAccess::Warnings(more);
  const std::vector<std::string>& known = SummaryAccess::Warnings(table);
  const auto is_known = [&known](const std::string& warning) {
    return std::find(known.begin(), known.end(), warning) != known.end();
  };
  warnings.erase(std::remove_if(warnings.begin(), warnings.end(), is_known), warnings.end());
  table += more;
}

}  // namespace

Run::Run(std::string_view request, bool has_table) {
  const std::size_t request_hash = std::hash<std::string_view>()(request);
  int ledger = -1;
  if (const std::optional<Inherited> run = ReadRunVariable()) {
    // A program that was given another request begins a run of its own. It must still not replace
    // the files of the run around it.
    origin_.start_ns = run->start_ns;
    if (run->request_hash == request_hash) {
      origin_.folder = run->folder;
      has_called_exec_ = run->leader == getpid();
      // A rank leads its own workers, even if its launcher is in the run too.
      if (RankInJob() < 0 || RankInJob() == run->rank) origin_.leader = run->leader;
      if (Attach(run->ledger)) ledger = run->ledger;
    }
  }
  if (ledger_ == nullptr) ledger = MakeLedger(has_table);
  const std::string value = absl::StrCat(origin_.start_ns, ",", origin_.leader, ",", RankInJob(),
                                         ",", ledger, ",", request_hash, ",", origin_.folder);
  setenv(kRunVariable, value.c_str(), /*replace=*/1);
}

bool Run::Attach(int id) {
  auto* const ledger = static_cast<Ledger*>(AttachSegment(id));
  if (ledger == nullptr) return false;
  if (ledger->start_ns != origin_.start_ns || ledger->version != KEYWAY_VERSION)
    return shmdt(ledger), false;
  ledger_ = ledger;
  return true;
}

int Run::MakeLedger(bool has_table) {
  const std::size_t bytes = sizeof(Ledger) - (has_table ? 0 : sizeof(SharedSummary));
  const int id = shmget(IPC_PRIVATE, bytes, IPC_CREAT | SHM_NORESERVE | 0600);
  void* const segment = AttachSegment(id);
  if (id >= 0) shmctl(id, IPC_RMID, nullptr);
  if (segment != nullptr) madvise(segment, bytes, MADV_DONTDUMP);
  // A sandbox may forbid System V memory. Each program that is executed then reports for itself.
  ledger_ = static_cast<Ledger*>(segment != nullptr ? segment : MapForForks(bytes));
  ledger_->start_ns = origin_.start_ns;
  ledger_->version = KEYWAY_VERSION;
  ledger_->reporter = getpid();
  return segment != nullptr ? id : -1;
}

void Run::NoteEvents() noexcept {
  const pid_t self = getpid();
  if (noted_in_.exchange(self) == self) return;
  for (std::atomic<pid_t>& place : ledger_->unfinished) {
    if (pid_t nobody = 0; place.compare_exchange_strong(nobody, self)) return;
  }
}

bool Run::has_events() const { return noted_in_ == getpid(); }

std::optional<Outcome> Run::Finish(const Outcome& own) {
  const pid_t self = getpid();
  Ledger& ledger = *ledger_;
  // If this process had events before an exec() too, it has two places, and one remains as a loss.
  const auto place = std::find(ledger.unfinished.begin(), ledger.unfinished.end(), self);
  if (noted_in_.exchange(self) == self && place != ledger.unfinished.end()) *place = 0;
  if (!ledger.Lock()) return own;
  const absl::Cleanup unlock = [&ledger] { ledger.holder = 0; };

  const bool reports =
      ledger.reporter == self || ledger.is_closed || support::HasEnded(ledger.reporter);
  Outcome all;
  all.processes_in_table = ledger.processes_in_table + own.processes_in_table;
  all.processes_with_files = ledger.processes_with_files + own.processes_with_files;
  if (ledger.processes_in_table > 0 && (reports || own.processes_in_table > 0))
    all.table = SummaryAccess::Decode(ledger.table.get());
  AddTable(own.table, all.table);
  if (!reports) {
    if (own.processes_in_table > 0 && !ledger.table.set(SummaryAccess::Encode(all.table)))
      return own;
    ledger.processes_in_table = all.processes_in_table;
    ledger.processes_with_files = all.processes_with_files;
    return std::nullopt;
  }

  ledger.processes_in_table = ledger.processes_with_files = 0;
  for (std::atomic<pid_t>& other : ledger.unfinished) {
    const pid_t process = other;
    if (process == 0) continue;
    if (process == self || support::HasEnded(process)) {
      other = 0;
      ++all.lost;
    } else if (!ledger.is_closed) {
      ++all.running;
    }
  }
  ledger.is_closed = true;
  return all;
}

}  // namespace keyway::profiler::internal
