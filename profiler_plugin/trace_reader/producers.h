// What the slices of each producer of traces mean. producers.cpp has all their conventions.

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
  enum class Kind : unsigned char { kEvent, kPythonFrame, kLeftOut, kUnknown };

  Kind kind;
  std::variant<OperatorPayload, ScopePayload, AllocationPayload, DevicePayload, RuntimePayload>
      payload;
  std::string device = {};  // The vendor that it implies, such as "XPU", if any.
};
Category CategoryNamed(std::string_view name);

// Other producers say so by the names of its process and thread.
enum class LaneRole : unsigned char {
  kScopes,
  kOperators,
  kDeviceWork,
  kDeviceRanges,  // Device time in ranges that nest, of which only the innermost counts.
  kRepeats,       // It only repeats or summarises other lanes.
};

struct LaneRule {
  const char* process;  // Globs, in any letter case.
  const char* thread;
  LaneRole role;
};

struct Producer {
  // By the first rule that matches, and otherwise kScopes.
  LaneRole RoleOf(const std::string& process, const std::string& thread) const;

  const char* signature;  // A glob for the name of a process that only it has.
  const char* device;
  absl::Span<const LaneRule> rules;
  // How device work names what launched it: by flows of this category, or by a `correlation_id`.
  std::string_view launch_flows = {};
  bool has_correlation_ids = false;
  // If not null, each thread of a device's process is a device, and all its work gets this name.
  const char* name_of_ranges = nullptr;
};

// Null if none is known by these names.
const Producer* FindProducer(const std::vector<std::string>& process_names);

// Whether any producer links launches by flows of this category.
bool IsLaunchFlow(std::string_view category);

// Whether a Kineto process with these labels, such as "GPU 0", is a device.
bool IsDeviceLabel(const std::string& labels);

// Whether a runtime call of this name should have a kernel.
bool LaunchesKernels(const std::string& call);

// For device work whose producer gives it only a name.
DeviceTrace::Activity::Kind ActivityNamed(const std::string& name);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_PRODUCERS_H_
