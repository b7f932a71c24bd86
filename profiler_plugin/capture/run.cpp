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
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/shared_state.h"
#include "keyway/profiler_plugin/summary.h"
#include "keyway/support/processes.h"

namespace keyway::profiler::internal {
namespace {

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

  // What has been left here, added to `own`.
  Outcome With(const Outcome& own) const {
    Outcome all;
    all.processes_in_table = processes_in_table + own.processes_in_table;
    all.processes_with_files = processes_with_files + own.processes_with_files;
    if (processes_in_table > 0) {
      all.table = SummaryAccess::Decode(table.get());
      all.accounts = DecodeAccounts(accounts.get());
    }
    AddTable(own.table, all.table);
    for (const Account& each : own.accounts) AddAccount(each, all.accounts);
    return all;
  }

  // The id of a segment can be used again, so these two show that it is still this run's.
  std::int64_t start_ns;
  int version;
  pid_t reporter;  // The process that prints the table.
  // These say whose it is to the other ranks on the machine.
  std::size_t request_hash;
  pid_t launcher;
  bool is_of_first_rank;
  std::atomic<int> other_ranks;  // How many have given their outcomes.

  // The processes that have events and have not finished. A free place is zero.
  std::array<std::atomic<pid_t>, 4096> unfinished;

  std::atomic<pid_t> holder;  // Of the lock, which guards the rest.
  bool is_closed;             // Whether the report has been made.
  int processes_in_table;
  int processes_with_files;
  // Only a run that has a table has memory for these.
  SharedSummary table;
  SharedSummary accounts;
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

// Zero if the variable is not a number.
int NumberIn(const char* variable) {
  const char* const text = secure_getenv(variable);
  int number = 0;
  return text != nullptr && absl::SimpleAtoi(text, &number) ? number : 0;
}

bool IsOneOfLocalRanks() { return NumberIn("LOCAL_WORLD_SIZE") > 1; }

// The ids of this user's segments of this size.
std::vector<int> SegmentsOfSize(std::size_t bytes) {
  std::vector<int> ids;
  shm_info all{};
  for (int index = shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&all)); index >= 0; --index) {
    shmid_ds segment{};
    const int id = shmctl(index, SHM_STAT, &segment);
    if (id >= 0 && segment.shm_segsz == bytes && segment.shm_perm.uid == geteuid())
      ids.push_back(id);
  }
  return ids;
}

// Returns null on failure.
void* AttachSegment(int id) {
  void* const memory = shmat(id, nullptr, 0);
  return reinterpret_cast<std::intptr_t>(memory) == -1 ? nullptr : memory;
}

}  // namespace

Run::Run(std::string_view request, bool has_table)
    : request_hash_(std::hash<std::string_view>()(request)) {
  int ledger = -1;
  if (const std::optional<Inherited> run = ReadRunVariable()) {
    // A program that was given another request begins a run of its own. It must still not replace
    // the files of the run around it.
    origin_.start_ns = run->start_ns;
    if (run->request_hash == request_hash_) {
      origin_.folder = run->folder;
      has_called_exec_ = run->leader == getpid();
      // A rank leads its own workers, even if its launcher is in the run too.
      if (RankInJob() < 0 || RankInJob() == run->rank) origin_.leader = run->leader;
      if (Attach(run->ledger)) ledger = run->ledger;
    }
  }
  if (ledger_ == nullptr) ledger = MakeLedger(has_table);
  const std::string value = absl::StrCat(origin_.start_ns, ",", origin_.leader, ",", RankInJob(),
                                         ",", ledger, ",", request_hash_, ",", origin_.folder);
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
  const std::size_t bytes = sizeof(Ledger) - (has_table ? 0 : 2 * sizeof(SharedSummary));
  const int id = shmget(IPC_PRIVATE, bytes, IPC_CREAT | SHM_NORESERVE | 0600);
  void* const segment = AttachSegment(id);
  if (id >= 0) shmctl(id, IPC_RMID, nullptr);
  if (segment != nullptr) madvise(segment, bytes, MADV_DONTDUMP);
  // A sandbox may forbid System V memory. Each program that is executed then reports for itself.
  ledger_ = static_cast<Ledger*>(segment != nullptr ? segment : MapForForks(bytes));
  ledger_->start_ns = origin_.start_ns;
  ledger_->version = KEYWAY_VERSION;
  ledger_->reporter = getpid();
  ledger_->request_hash = request_hash_;
  ledger_->launcher = getppid();
  ledger_->is_of_first_rank = IsOneOfLocalRanks() && NumberIn("LOCAL_RANK") == 0;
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

bool Run::Deposit(const Outcome& own, Ledger& ledger) {
  if (own.processes_in_table > 0) {
    const Outcome all = ledger.With(own);
    if (!ledger.accounts.set(EncodeAccounts(all.accounts)) ||
        !ledger.table.set(SummaryAccess::Encode(all.table)))
      return false;
  }
  ledger.processes_in_table += own.processes_in_table;
  ledger.processes_with_files += own.processes_with_files;
  return true;
}

bool Run::GiveToFirstRank(const Outcome& own) const {
  for (const int id : SegmentsOfSize(sizeof(Ledger))) {
    auto* const first = static_cast<Ledger*>(AttachSegment(id));
    if (first == nullptr) continue;
    const absl::Cleanup detach = [first] { shmdt(first); };
    if (first->version != KEYWAY_VERSION || first->request_hash != request_hash_ ||
        first->launcher != ledger_->launcher || !first->is_of_first_rank ||
        support::HasEnded(first->reporter) || !first->Lock())
      continue;
    const absl::Cleanup unlock = [first] { first->holder = 0; };
    return !first->is_closed && Deposit(own, *first) && ++first->other_ranks > 0;
  }
  return false;
}

std::optional<Outcome> Run::FinishWithOtherRanks(const Outcome& own) {
  if (ledger_->reporter != getpid()) return Finish(own);
  if (ledger_->is_of_first_rank || !IsOneOfLocalRanks()) {
    // A launcher such as Lightning's makes the other ranks children of the first.
    const auto& rows = own.table.rows();
    const bool is_in_a_job = std::any_of(rows.begin(), rows.end(), [](const FunctionEvent& row) {
      return IsCollectiveEvent({row.name, row.kind});
    });
    const auto is_running = [self = getpid()](pid_t other) {
      return other != 0 && other != self && !support::HasEnded(other);
    };
    const auto awaits_ranks = [&] {
      return ledger_->is_of_first_rank
                 ? ledger_->other_ranks + 1 < NumberIn("LOCAL_WORLD_SIZE")
                 : is_in_a_job && std::any_of(ledger_->unfinished.begin(),
                                              ledger_->unfinished.end(), is_running);
    };
    for (int waited_ms = 0; waited_ms < 5000 && awaits_ranks(); waited_ms += 10)
      poll(nullptr, 0, 10);
    return Finish(own);
  }
  std::optional<Outcome> all = Finish(own);
  if (!all || !GiveToFirstRank(*all)) return all;
  // Only the losses are left for this rank to tell of.
  return Outcome{{}, {}, 0, own.processes_with_files, all->lost, all->running};
}

std::optional<Outcome> Run::Finish(const Outcome& own) {
  const pid_t self = getpid();
  Ledger& ledger = *ledger_;
  // If this process had events before an exec() too, it has two places, and one remains as a loss.
  const auto place = std::find(ledger.unfinished.begin(), ledger.unfinished.end(), self);
  // The lock comes first, so that a process which waits for this one finds what it has left.
  const bool is_locked = ledger.Lock();
  if (noted_in_.exchange(self) == self && place != ledger.unfinished.end()) *place = 0;
  if (!is_locked) return own;
  const absl::Cleanup unlock = [&ledger] { ledger.holder = 0; };

  const bool reports =
      ledger.reporter == self || ledger.is_closed || support::HasEnded(ledger.reporter);
  if (!reports) return Deposit(own, ledger) ? std::nullopt : std::optional(own);

  Outcome all = ledger.With(own);
  SummaryAccess::TakeWallTime(own.table, all.table);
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
