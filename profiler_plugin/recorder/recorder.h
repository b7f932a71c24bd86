// The callbacks that write a recording, on the program's own threads.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_H_

#include <cstddef>
#include <cstdint>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/recorder/recording.h"

namespace keyway::profiler::internal {

// The callbacks that write to the recording in `slot`. They point at nothing that can be freed, and
// do nothing once the recording has stopped.
Callbacks RecorderCallbacks(std::size_t slot, const RecordingOptions& options);

// The token of the event that the recording in `slot` has just started on this thread, or 0. The
// recording must have RecordingOptions::tokens, and the caller must be a start callback that runs
// after the recording's own.
std::uint64_t LatestToken(std::size_t slot) noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_H_
