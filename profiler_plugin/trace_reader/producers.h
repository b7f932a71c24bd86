// A producer is a program that writes traces, such as Kineto or XLA's profiler. These types say
// what each producer's slices mean, and producers.cpp holds all the conventions.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_PRODUCERS_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_PRODUCERS_H_

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

// Kineto says what a slice is by its category.
struct Category {
  enum class Kind : unsigned char {
    kEvent,        // An event of the kind that `payload` gives.
    kPythonFrame,  // A call of a Python function, from which stacks are built.
    kLeftOut,      // Known, but skipped: neither CPU time nor device work, or a repeat of that.
    kUnknown,      // Not one of Kineto's. The role of the slice's lane decides what it is.
  };

  Kind kind;
  std::variant<OperatorPayload, ScopePayload, AllocationPayload, DevicePayload, RuntimePayload>
      payload;
  std::string device = {};   // The device type that the category implies, such as "XPU", if any.
  bool is_any_work = false;  // Whether it has copies and waits beside kernels.
};
Category CategoryNamed(std::string_view name);

// Other producers say what a slice is by the names of its process and thread, which give the whole
// lane one of these roles.
enum class LaneRole : unsigned char {
  kScopes,
  kOperators,
  kCalls,  // Calls to the device's runtime.
  kDeviceWork,
  kCopies,
  kDeviceRanges,  // Nested ranges of device time. Only the innermost counts at any moment.
  kRepeats,       // The lane only repeats or summarises other lanes, so its slices are dropped.
};

struct LaneRule {
  const char* process;  // A glob for the process's name. Case is ignored.
  const char* thread;   // A glob for the thread's name. Case is ignored.
  LaneRole role;
};

struct Producer {
  // The role from the first rule that matches, or kScopes if none does.
  LaneRole RoleOf(const std::string& process, const std::string& thread) const;

  const char* signature;  // A glob for a process name that only this producer uses.
  const char* device;     // The device type, such as "NPU".
  absl::Span<const LaneRule> rules;
  // The category of the flows that lead from a launch to its device work, if there are any.
  std::string_view launch_flows = {};
  // Whether a launch and its device work share a `correlation_id` argument.
  bool has_correlation_ids = false;
  // If not null, all time from kDeviceRanges lanes is reported under this name, and a lane's thread
  // id is taken as its device number.
  const char* name_of_ranges = nullptr;
  // Whether one thread has a lane for each kind of slice. The lanes' ids or names then end in the
  // same number.
  bool splits_threads = false;
};

// Recognises a producer by the names of a file's processes. Returns null if none matches.
const Producer* FindProducer(const std::vector<std::string>& process_names);

// Whether any producer links launches by flows of this category.
bool IsLaunchFlow(std::string_view category);

// Whether a Kineto process with these labels, such as "GPU 0", is a device.
bool IsDeviceLabel(const std::string& labels);

// Whether a runtime call of this name should have a kernel.
bool LaunchesKernels(const std::string& call);

// Whether a thread of this name, in a device's process, shows that device's queue of requests.
bool IsDeviceQueue(const std::string& thread);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_PRODUCERS_H_
