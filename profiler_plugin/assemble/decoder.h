// Turns what was recorded into Results.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_DECODER_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_DECODER_H_

#include <cstdint>

#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Maps events' tokens to the indices of their Results. The caller inserts the tokens that it wants,
// each with kNone, and Decode fills in those that it finds.
using TokenIndices = support::HashMap<std::uint64_t, Index>;

// Adds to `data` a track for each thread of `committed`, the threads' events with their parents,
// and a warning for each kind of loss. Each chunk is released as soon as it has been read.
void Decode(Committed& committed, ProfileData& data, TokenIndices& wanted);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_DECODER_H_
