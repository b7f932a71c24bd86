// Turns what was recorded into Results.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_DECODER_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_DECODER_H_

#include <cstdint>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Asks for the results of some events: the caller puts in their tokens, each with kNone.
using TokenIndices = support::HashMap<std::uint64_t, Index>;

// Adds a track for each thread of `committed`, its events with their recorded parents, and a
// warning for each kind of loss. The records are let go of as they are read.
void Decode(Committed& committed, ProfileData& data, TokenIndices& wanted);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_DECODER_H_
