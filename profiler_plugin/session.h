#ifndef KEYWAY_PROFILER_PLUGIN_SESSION_H_
#define KEYWAY_PROFILER_PLUGIN_SESSION_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "keyway/dispatcher/version.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler {

namespace internal {
struct CaptureAccess;
}  // namespace internal

// Which steps to record. The first `skip_first` steps are skipped. Each cycle then has `wait` steps
// that are not recorded, `warmup` steps that are recorded and thrown away, and `active` steps that
// are kept as one profile. There are `repeat` cycles, or no limit if that is 0.
struct Schedule {
  int wait = 0;
  int warmup = 0;
  int active = 1;
  int repeat = 0;
  int skip_first = 0;
};

// What to do with one step, for a schedule of any other shape.
enum class StepAction : unsigned char {
  kSkip,             // Do not record it.
  kWarmUp,           // Record it, and throw it away.
  kRecord,           // Keep it. The profile is finished when a step that is not kept follows.
  kRecordAndFinish,  // Keep it, and finish the profile at its end.
};

inline namespace KEYWAY_INTERNAL_ABI_NAMESPACE {

struct Options {
  // Operators' shapes, strides, dtypes and scalar values.
  bool record_shapes = false;
  // Their FLOPs, by the formulas given to SetFlopFormula. It implies record_shapes.
  bool with_flops = false;
  // The allocations that the framework reports through ReportAllocation and ReportFree.
  bool profile_memory = false;
  // The C++ stack of each operator and scope, up to 64 frames, of which the last is "..." if there
  // may be more. It costs microseconds an event.
  bool with_stack = false;

  // If false, records only the thread that starts the session, and work that it hands over to other
  // threads through a ThreadState.
  bool all_threads = true;

  // A device whose activity is to be recorded too: "cuda", if @keyway//:cupti is linked. If that
  // cannot be done, the profile is otherwise complete, and its warnings say why.
  std::string device;

  // The cap on all threads' buffers together. A plain event takes 8 bytes, and one that ends on
  // another thread 36. Past the cap, new events are dropped and counted. Events that were open
  // still get their ends, which may take a kilobyte more for each thread. A thread that is below an
  // equal share of the cap takes the oldest memory of threads that are above it.
  //
  // Stop(), ExportChromeTrace() and most summaries need little more. Profile::events() takes 70
  // bytes for each event. So does a summary that is torch_compatible or is by graph, line, module,
  // label, dtype, rank or backend, and anything that reads a profile with a device.
  std::size_t max_bytes = std::size_t{1} << 30;

  // If not zero, the session is a flight recorder: each thread keeps only its latest events, in a
  // ring of this size (at least 4,096). Of the threads that have exited, only the last 16 keep
  // their rings.
  std::size_t ring_bytes = 0;

  // Driven by Step(). `on_profile` gets each finished profile, on the thread that finished it.
  // Without it, Stop() returns all the cycles as one profile, for as long as they fit in max_bytes.
  std::optional<Schedule> schedule;
  std::function<void(const Profile&)> on_profile;

  // In place of `schedule`: gives the action for each step, counting from 0. It is called once for
  // each, by the constructor or by Step(), and must not use the session.
  std::function<StepAction(std::int64_t step)> custom_schedule;

  // If not empty, the session writes its events to this .pftrace file as it goes, and keeps none.
  // The buffers take at most 128 MiB, or max_bytes. An operator never waits: if the file cannot
  // keep up, events are dropped and counted, and Stop() returns only those counts and their causes.
  // It cannot go with a ring, a schedule, a device or Snapshot().
  //
  // A rank of a job adds its rank to the name. A forked child adds its process id, and so does a
  // session that finds the file in use. To place them yourself, put %r and %p in the name.
  std::string stream_to;

  DeviceOptions device_options;  // For `device`.

  // If not zero, a stream keeps only its newest part, in files that together take at most this many
  // bytes (at least 32 MiB). For "t.pftrace" they are that file, and before it "t.old1.pftrace" up
  // to "t.old7.pftrace". Each can be opened alone. An earlier stream's files of those names are
  // deleted.
  std::size_t stream_max_bytes = 0;
};

}  // namespace KEYWAY_INTERNAL_ABI_NAMESPACE

// Records from its construction until Stop(). Each thread writes to a buffer of its own, with no
// lock or allocation for an event. Up to eight sessions can record at once, and each gets all its
// events. Any thread may call any method; none waits for a running operator.
class Session {
 public:
  // Throws Error for bad options, if eight sessions are recording, or if a stream's file cannot be
  // made.
  explicit Session(Options options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  // Throws away whatever Stop() has not taken. A stream writes its last events, and prints any
  // loss.
  ~Session();

  // Ends a step, which appears on this thread as the scope ProfilerStep#N, counting from 0, and
  // moves the schedule on. Like Snapshot and Stop, it throws if the session has stopped.
  void Step();

  // What has been recorded so far, while recording goes on. It has no device activity.
  Profile Snapshot() const;

  // Ends the session and returns its profile. Events that are still running are kept, and marked
  // unfinished. With `on_profile`, outside a schedule's active steps, it returns the last finished
  // profile. If the schedule never became active, the profile has a warning that says so.
  // It takes a few nanoseconds an event, and throws Error if memory runs out. If `on_profile`
  // throws, the session has still stopped, and the next Stop() returns the profile.
  Profile Stop();

 private:
  friend struct internal::CaptureAccess;
  class Impl;
  Impl& impl() const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_SESSION_H_
