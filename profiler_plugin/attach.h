// Lets keyway-trace look inside this process while it runs. See docs/running-jobs.md.

#ifndef KEYWAY_PROFILER_PLUGIN_ATTACH_H_
#define KEYWAY_PROFILER_PLUGIN_ATTACH_H_

namespace keyway::profiler {

struct AttachOptions {
  // If not zero, a dump goes to stderr whenever no event has begun or ended for this long, once for
  // each such stall.
  double stall_seconds = 0;
  // Whether to count every event from now on, as a Statistics does. Without that, a dump has only
  // an interpreter's stacks, and no stall is seen.
  bool counts_events = true;
};

// From now until the process ends, `keyway-trace top`, `dump` and `record` work on it and on its
// forked children, for its own user and for root. It takes one thread, which works for well under a
// millisecond ten times a second. It opens no port and makes no file. A later call can turn
// counting on, and set another time for stalls. Safe on any thread. Throws Error for bad options,
// and std::system_error if no thread can be started.
void AllowAttach(const AttachOptions& options = {});

// Gives those commands this process's place in a job, where its launcher has not put that in the
// environment. Safe on any thread.
void NoteRank(int rank, int world_size) noexcept;

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_ATTACH_H_
