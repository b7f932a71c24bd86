#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_STREAM_DECODER_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_STREAM_DECODER_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/assemble/flops.h"
#include "keyway/profiler_plugin/assemble/hand_overs.h"
#include "keyway/profiler_plugin/assemble/host_stacks.h"
#include "keyway/profiler_plugin/assemble/log_decoder.h"
#include "keyway/profiler_plugin/assemble/loss_warnings.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/recorded.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Turns records into Results a piece at a time, in memory that does not grow with their number. A
// piece is a stretch of time on all threads, with a few tens of thousands of events. An open event
// appears in every piece until it ends, always with the same correlation id, and is marked
// unfinished in all but the last of them.
class StreamDecoder {
 public:
  // No event is taken to begin before `first_ns`. `flops` and `stacks` may be null.
  StreamDecoder(std::int64_t first_ns, pid_t pid, FlopCounts* flops,
                const HostStacks* stacks = nullptr)
      : first_ns_(first_ns), pid_(pid), flops_(flops), stacks_(stacks) {}

  // Decodes the recording's next Committed, which makes at least one piece. `on_piece` must call
  // ProfileData::Derive if it needs that. `ends_file` is asked before each piece. If it returns
  // true, the piece also gets the steps that are still running, as unfinished ones.
  void Decode(
      const Committed& committed, const TickConverter& clock, bool is_last,
      Recorded::OnPiece on_piece, absl::FunctionRef<bool()> ends_file = [] { return false; });

  // Call this after Decode has thrown, since the open events may then be half updated.
  void ForgetOpenEvents() noexcept;

  // The token prefixes of the logs that the latest Decode has finished with. Their threads have
  // exited and none of their events is open, so they can be freed.
  const std::vector<std::uint64_t>& spent_logs() const { return spent_logs_; }

  // The correlation id of the next piece's first result.
  std::uint64_t next_id() const { return next_id_; }
  void set_next_id(std::uint64_t id) { next_id_ = id; }

  // The totals for all pieces so far.
  Oddities oddities() const { return oddities_; }

 private:
  void DecodePiece(const Committed& committed, const TickConverter& clock, std::uint64_t until,
                   bool is_last, bool ends_file);

  const std::int64_t first_ns_;
  const pid_t pid_;
  FlopCounts* const flops_;
  const HostStacks* const stacks_;
  support::HashMap<std::uint64_t, LogDecoder> logs_;  // By token prefix.
  HandOvers hand_overs_;
  // The two take turns, since faulting in fresh pages would cost as much as decoding does.
  std::unique_ptr<ProfileData> piece_ = std::make_unique<ProfileData>();
  std::unique_ptr<ProfileData> previous_ = std::make_unique<ProfileData>();
  std::uint64_t next_id_ = 1;
  std::vector<std::uint64_t> spent_logs_;
  Oddities oddities_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_STREAM_DECODER_H_
