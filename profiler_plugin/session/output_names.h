// The one rule for files: no process replaces a file of the same run.
//
// The first process writes under the name that the user gave, and a rank of a job adds its rank:
// "t.json" becomes "t.rank1.json". Every further process adds its process id, as in "t.4321.json".
// So does a process that finds its name taken by a file that was written since the run began.

#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_OUTPUT_NAMES_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_OUTPUT_NAMES_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/output/files/output_file.h"

namespace keyway::profiler::internal {

// The rank and world size that torchrun, Open MPI, MPICH or Slurm gave this process, or else zeros.
TraceOptions RankFromEnvironment();

inline bool IsInAJob(const TraceOptions& rank) { return rank.rank > 0 || rank.world_size > 1; }

// Whether a launcher is running this rank again after a failure.
bool IsARestart();

// Where and when a run began.
struct Origin {
  // This process, now, in its working folder.
  static Origin Here();

  std::string folder;  // Where a relative name starts. It is never expanded.
  std::int64_t start_ns =
      0;             // Since the Unix epoch. A file that was written before may be replaced.
  pid_t leader = 0;  // The process that writes without a process id, while it lives.
};

// The name that one process has got for an output.
struct OwnName {
  std::string path;
  bool is_as_given = false;     // Whether nothing was added to the user's name.
  bool has_process_id = false;  // Whether from %p or added.
  std::int64_t written_ns = 0;  // When OutputName::Write last wrote the file.
};

// An output's name as the user gave it, in which %p is the process id, %r the rank and %n a
// snapshot's number or "exit". Safe on any thread.
class OutputName {
 public:
  OutputName(std::string pattern, Origin origin)
      : pattern_(std::move(pattern)), origin_(std::move(origin)) {}

  // The name for an export that the program itself asks for. Such a program has usually made the
  // name its own, so nothing is added unless it is taken.
  static OutputName Explicit(std::string pattern, Origin origin, const TraceOptions& rank);

  bool is_led_here() const;
  bool names_each_process() const;  // Whether it has %p.
  // The time from which a file must not be replaced.
  std::int64_t keep_since_ns() const {
    return !explicit_rank_ && IsARestart() ? 0 : origin_.start_ns;
  }

  // The name that this process would try first.
  std::string FirstPath() const { return NameFor(FirstAttempt(), "exit").path; }

  // Offers `take` one name after another until it returns true, and returns that name.
  OwnName Claim(absl::FunctionRef<bool(const OwnName&)> take) const;

  // Writes a whole file under the first free name. `earlier` is what the last call returned, if
  // any. That file is then replaced, unless another process has written it since.
  using Fill = absl::FunctionRef<void(OutputFile&, const OwnName&)>;
  OwnName Write(Fill fill, const std::optional<OwnName>& earlier = std::nullopt) const;

  // Writes a file under the first free number after `number`, and sets `number` to that. It
  // replaces no file of any run.
  OwnName WriteNumbered(int& number, Fill fill) const;

  // The rank, and the mark of the run, for a trace of that name.
  TraceOptions TraceOptionsFor(const OwnName& name) const;
  // `labels` with `rank` and `pid` added where the name has them, so that one collector can read
  // the files of several processes.
  MetricLabels LabelsFor(const OwnName& name, MetricLabels labels = {}) const;

 private:
  // Each attempt adds more to the name than the one before. After these, a counter follows.
  enum Attempt : unsigned char { kAsGiven, kWithRank, kWithProcessId };

  int FirstAttempt() const;
  // If `number` is not "exit" and the name has no %n, it is added.
  OwnName NameFor(int attempt, std::string_view number) const;
  TraceOptions Rank() const { return explicit_rank_.value_or(RankFromEnvironment()); }

  std::string pattern_;
  Origin origin_;
  std::optional<TraceOptions> explicit_rank_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_OUTPUT_NAMES_H_
