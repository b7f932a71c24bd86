// A run is the process in which KEYWAY_PROFILE first took effect, and all that descend from it.
//
// A forked child knows its run from memory. A program that is executed learns it from the variable
// KEYWAY_RUN. Both share a ledger with the first process, in which they leave their tables, so that
// the first process can print one table and one line for them all.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_RUN_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_RUN_H_

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

// What one process, or several together, have to show at their end.
struct Outcome {
  Summary table;
  std::vector<Account> accounts;
  int processes_in_table = 0;
  int processes_with_files = 0;
  int lost = 0;     // Processes that had events, and ended without writing them.
  int running = 0;  // Processes that have events, and have yet to end.
};

class Run {
 public:
  // Joins the run that KEYWAY_RUN names, or begins one, and sets the variable. `request` is the
  // value of KEYWAY_PROFILE. A Run is never destroyed. Throws std::bad_alloc.
  Run(std::string_view request, bool has_table);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  const Origin& origin() const { return origin_; }
  // Whether this process began the run, and has since called exec().
  bool has_called_exec() const { return has_called_exec_; }

  // Notes that this process has events, which will be missed if it never calls Finish.
  // Async-signal-safe.
  void NoteEvents() noexcept;
  bool has_events() const;

  // Ends this process's part. It returns nothing if the first process will report `own` later.
  // Otherwise this process must report, and gets `own` added to what the others have left.
  std::optional<Outcome> Finish(const Outcome& own);

  // Finish, for an explanation. The ranks that a launcher starts on one machine each begin a run of
  // their own, and an explanation needs them all. So the first of them waits a little for the
  // others, and reports for those that come.
  std::optional<Outcome> FinishWithOtherRanks(const Outcome& own);

 private:
  struct Ledger;

  // Attaches to an ancestor's ledger. Returns false if that cannot be done.
  bool Attach(int id);
  // Makes a ledger, and returns its id, or -1 if only forked children can share it.
  int MakeLedger(bool has_table);

  // Adds `own` to a ledger, whose lock is held, for its reporter to find. Returns false if it does
  // not fit.
  static bool Deposit(const Outcome& own, Ledger& ledger);
  // Gives `own` to the first rank on this machine. Returns false if that cannot be done.
  bool GiveToFirstRank(const Outcome& own) const;

  const std::size_t request_hash_;
  Origin origin_ = Origin::Here();
  Ledger* ledger_ = nullptr;
  bool has_called_exec_ = false;
  std::atomic<pid_t> noted_in_{0};  // The process for which NoteEvents has run.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_RUN_H_
