// Decides which phase and which site a moment of the driving thread belongs to.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_MOMENT_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_MOMENT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/analysis/frames.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

// The names of the events that keyway's Python package makes for a compilation begin with these.
inline constexpr std::string_view kCompilePrefix = "[compile] ";
inline constexpr std::string_view kRecompilePrefix = "[recompile] ";

// An operator that is no longer than this is mostly the cost of calling it.
inline constexpr std::int64_t kTinyOperatorNs = 20'000;

// Where steps are known from, from the least trusted to the most.
enum class StepSource : unsigned char { kNoSteps, kOutermostCall, kOptimizer, kProgram };

struct OpenEvent {
  std::string_view name;
  EventKind kind;
};

inline OpenEvent OpenEventOf(const ProfileData& data, const Result& result) {
  return {data.strings[result.name], result.kind()};
}

struct Moment {
  absl::Span<const OpenEvent> events;  // Outermost first.
  Stack stack;
  Cause gap = Cause::kShortGap;  // It counts only if no operator is open.
  bool is_backward = false;  // Whether more than the names says so, such as autograd's own thread.
  bool waits_for_collective = false;
  bool is_tiny = false;  // Whether the outermost operator is.
  // Whether the open optimizer's step has a backward pass still to come.
  bool is_in_closure = false;
  bool starts_device = false;  // Whether the open call is starting the GPU's driver.
};

Site SiteOf(const Moment& moment);
// The innermost module's path, or without Python the names of the scopes.
std::string ModuleOf(const Moment& moment);
// Unlike ModuleOf, this also sees the outermost module, whose path is empty.
bool IsInAModule(const Moment& moment);

// These two do not allocate. The second is whether a scope named "parameters" is open.
Phase PhaseOf(const Moment& moment);
bool MakesParameters(const Moment& moment);

bool IsBackwardEvent(OpenEvent event);
bool IsCollectiveEvent(OpenEvent event);
bool WaitsForDevice(OpenEvent event);
// Whether a scope of this name ends a step.
bool IsOptimizerStep(std::string_view name);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_MOMENT_H_
