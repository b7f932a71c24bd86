#include "keyway/profiler_plugin/assemble/decoder.h"

#include <algorithm>
#include <cstdint>

#include "keyway/profiler_plugin/assemble/hand_overs.h"
#include "keyway/profiler_plugin/assemble/log_decoder.h"
#include "keyway/profiler_plugin/assemble/loss_warnings.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/committed.h"

namespace keyway::profiler::internal {

void Decode(Committed& committed, ProfileData& data, TokenIndices& wanted) {
  HandOvers hand_overs;
  Decoding decoding(data, {committed.first, committed.last}, hand_overs);
  if (!wanted.empty()) decoding.wanted = &wanted;
  for (const Committed::Log& log : committed.logs) {
    // Skip only a log with no records. One with no events may still have a hand-over.
    if (log.segments.empty()) continue;
    // An event that began before the log's oldest record is clipped to start there. Otherwise the
    // time of its overwritten children would count as its self time.
    const std::uint64_t first_ticks = std::max(committed.first.ticks, log.complete_since);
    LogDecoder(decoding.clock.TicksToUnixNs(first_ticks))
        .Decode(log, committed.last.unix_ns, decoding);
  }
  hand_overs.Adopt(data, [&](std::int64_t thread_id) { return decoding.TrackOf(thread_id); });
  LinkSequences(data, 0);
  data.dropped_events += committed.losses.total() + decoding.unusable_counters;
  ExplainRecording(committed, {decoding.interleaved_count, decoding.unusable_counters},
                   data.warnings);
}

}  // namespace keyway::profiler::internal
