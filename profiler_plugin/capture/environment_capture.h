// The capture that KEYWAY_PROFILE asks for, which profiles a program from start to exit with no
// change to its code. Loading the library starts the capture, and exit() finishes it. The functions
// here are for a launcher such as `python -m keyway`, whose programs can also end in other ways.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_ENVIRONMENT_CAPTURE_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_ENVIRONMENT_CAPTURE_H_

#include <string_view>

namespace keyway::profiler::internal {

// Starts a capture as if the variable had this value, unless one is running. An invalid value is
// reported on stderr.
void StartCapture(std::string_view value) noexcept;

bool IsCapturing() noexcept;

// Writes the capture's outputs, if that has not been done yet. Failures go to stderr.
void FinishCapture() noexcept;

// For a process that has just installed a SIGTERM handler which ends it with _exit(), as a
// DataLoader's worker does. The outputs are then written before that handler runs.
void FinishCaptureBeforeSigterm() noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_ENVIRONMENT_CAPTURE_H_
