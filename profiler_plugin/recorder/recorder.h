// The writing side of a recording: all that runs on the program's own threads.

#ifndef KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_H_
#define KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/recorder/recording.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {

// The callbacks that write to the recording in `slot`. They point at nothing that can be freed, and
// do nothing once the recording has stopped.
Callbacks RecorderCallbacks(std::size_t slot, const RecordingOptions& options);

// Writes a record that is not a start or an end to this thread's log in each of `slots`, which is a
// bit mask. The record holds `bytes` and then `text`. If its struct begins with a `ticks` field,
// that field is filled in here, since recordings may use different clocks. This runs none of the
// program's code, and waits for none of the program's locks.
void Append(unsigned slots, Tag tag, std::string_view bytes, std::string_view text = {}) noexcept;

// The token of the event that the recording in `slot` has just started on this thread, or 0. The
// recording must have RecordingOptions::tokens, and the caller must be a start callback that runs
// after the recording's own.
std::uint64_t LatestToken(std::size_t slot) noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_H_
