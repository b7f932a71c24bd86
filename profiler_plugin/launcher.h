// For a launcher or a language's binding, such as `python -m keyway`, which profiles programs that
// it did not write.

#ifndef KEYWAY_PROFILER_PLUGIN_LAUNCHER_H_
#define KEYWAY_PROFILER_PLUGIN_LAUNCHER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler {

// A capture profiles a whole run. Loading the library starts one if KEYWAY_PROFILE is set, and
// exit() finishes it. These are for programs that start or end in other ways.

// Starts a capture as if the variable had this value, unless one is running. An invalid value is
// reported on stderr. Call it before other threads use keyway.
void StartCapture(std::string_view value) noexcept;
bool IsCapturing() noexcept;

// Writes the capture's outputs, if that has not been done yet. Failures go to stderr. Safe on any
// thread.
void FinishCapture() noexcept;

// For a process that has just installed a SIGTERM handler which ends it with _exit(), as a
// DataLoader's worker does. The outputs are then written before that handler runs.
void FinishCaptureBeforeSigterm() noexcept;

// Whether the capture explains the run. A language's binding then helps it with the rest of this
// part.
bool IsExplaining() noexcept;

// Call it before a profiler other than keyway starts to trace a device, which only one can do. The
// explanation's own tracing then ends for good. Safe on any thread. It may wait for device work.
void GiveUpDevice() noexcept;

// Reads the stacks of the language's threads, from a thread of the capture's own.
class StackSampler {
 public:
  virtual ~StackSampler() = default;
  // The frames of the thread with this id of the operating system's, innermost first, such as
  // "model.py(12): forward". They are valid until the next call. The thread runs on meanwhile, and
  // must be neither stopped nor harmed.
  virtual std::vector<std::string_view> Read(std::int64_t thread_id) = 0;
  // The ids of all the language's threads.
  virtual std::vector<std::int64_t> ListThreads() = 0;
  // Why this system lets it read no stack, as a sentence. Otherwise empty.
  virtual std::string WhyBlind() = 0;
};
// `make` is called again in the child of a fork, whose first sampler may have been half way through
// a call. Safe on any thread.
void SetStackSampler(std::unique_ptr<StackSampler> (*make)()) noexcept;

// Gives the crash report the language's frames. `read` passes those of the calling thread to
// `print`, innermost first. It runs in a signal handler, and so must not allocate or lock. Safe on
// any thread.
using PrintFrame = void (*)(std::string_view file, int line, std::string_view function);
void SetCrashStackReader(void (*read)(PrintFrame print)) noexcept;

// Says that a module is being called from outside any other. In a program that marks no steps and
// has no optimizer, the calls of one that keeps being called are the steps. Safe on any thread.
void NoteOutermostCall(const void* module) noexcept;

// Tells apart two optimizers whose steps have one name. `find` gives the address of the one whose
// step the calling thread is in, or null. It must not allocate or lock. Safe on any thread.
void SetOptimizerFinder(const void* (*find)()) noexcept;

// Whether the capture profiles memory. A binding then reports its allocations, with their stacks.
bool IsCapturingMemory() noexcept;

// Says that the block which was reported at this address holds parameters of a module.
// `module_frame` is such as "module: layers.0", and is never freed. Safe on any thread.
void NoteParameters(const void* address, const char* module_frame) noexcept;

// The name of an export, for a program that many processes may be running. In `pattern`, %p is the
// process id and %r the rank.
struct ExportTarget {
  std::string pattern;
  std::optional<std::pair<int, int>> rank_and_world_size;  // By default, from the environment.
  // Whether this process is the child of one that runs the same program. Such a child, or a rank of
  // a job, does not replace a file that another process has written since this one began. It adds
  // its rank or its process id to the name instead, and says so.
  bool is_child = false;
};

// The exports of export.h, to such a name. All are safe on any thread, and throw Error on failure.
void ExportTraceTo(const ExportTarget& target, const Profile& profile,
                   std::vector<std::pair<std::string, std::string>> json_metadata);
// Its times are whole microseconds, as in PyTorch's.
void ExportStacksTo(const ExportTarget& target, const Profile& profile, StackMetric metric);
// It adds the label `rank` or `pid` if the file's name has one.
void ExportMetricsTo(const ExportTarget& target, const Summary& summary, const MetricLabels& labels,
                     const MetricOptions& options);

// `profile` without what began while it was paused. A counter of the first name, if there is one,
// is 0 while events on threads are paused, and one of the second while device work is. With an
// empty first name, only device work and its launches are kept. Safe on any thread.
Profile WithoutPauses(const Profile& profile, std::string_view cpu_counter,
                      std::string_view device_counter);

// Whether one of Profile::warnings() says only that a ring has overwritten events. That is what a
// ring is for, so a binding need not raise it.
bool IsAboutOverwriting(std::string_view warning);

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_LAUNCHER_H_
