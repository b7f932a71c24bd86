// KEYWAY_PROFILE: a session from the program's start to its exit, with no change to its code.
// Loading the library starts it, and exit() finishes it. These are for a launcher such as
// `python -m keyway`, whose programs also end in other ways.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_ENVIRONMENT_CAPTURE_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_ENVIRONMENT_CAPTURE_H_

#include <string_view>

namespace keyway::profiler::internal {

// Starts a capture as if the variable had this value, unless one is running. Says on stderr if the
// value makes no sense.
void StartCapture(std::string_view value) noexcept;

// Writes the capture's outputs, if that has not been done yet. Failures go to stderr.
void FinishCapture() noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_ENVIRONMENT_CAPTURE_H_
