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

// The callbacks that write to the recording in `slot`. They point at nothing that can go away, and
// do nothing once it has stopped.
Callbacks RecorderCallbacks(std::size_t slot, const RecordingOptions& options);

// Writes a record without an end to this thread's log in each of `slots`, which is a set of bits.
// The record holds `bytes` and then `text`. If its struct begins with
// `ticks`, those are filled in here, since each recording has a clock of its own choice. It calls
// nothing of the program's, and waits for no lock of the program's.
void Append(unsigned slots, Tag tag, std::string_view bytes, std::string_view text = {}) noexcept;

// For a callback that runs after those of a recording with RecordingOptions::tokens: the token of
// the event that they have just started, or 0.
std::uint64_t LatestToken(std::size_t slot) noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_RECORDER_RECORDER_H_
