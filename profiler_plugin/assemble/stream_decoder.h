#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_STREAM_DECODER_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_STREAM_DECODER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "keyway/profiler_plugin/assemble/hand_overs.h"
#include "keyway/profiler_plugin/assemble/log_decoder.h"
#include "keyway/profiler_plugin/assemble/loss_warnings.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Turns a stream's records into Results, a batch at a time. Between batches it keeps only the
// events that are open. An open event appears in every batch until it ends, always with the same
// correlation id, and is marked unfinished in all but the last of them.
class StreamDecoder {
 public:
  // Fills `batch` from the recording's next Committed. `previous` is the batch before it.
  void Decode(Committed& committed, const ProfileData& previous, bool is_last, ProfileData& batch);

  // Call this after Decode has thrown, since the open events may then be half updated.
  void ForgetOpenEvents() noexcept;

  // The token prefixes of the logs that the latest batch has finished with. Their threads have
  // exited and none of their events is open, so they can be freed.
  const std::vector<std::uint64_t>& spent_logs() const { return spent_logs_; }

  // The correlation id of the next batch's first result. To go on with another process's file, set
  // it to that process's.
  std::uint64_t next_id() const { return next_id_; }
  void set_next_id(std::uint64_t id) { next_id_ = id; }

  // The totals for all batches so far.
  Oddities oddities() const { return oddities_; }

 private:
  support::HashMap<std::uint64_t, LogDecoder> logs_;  // By token prefix.
  HandOvers hand_overs_;
  std::optional<ClockSample> latest_sample_;
  std::uint64_t next_id_ = 1;
  std::vector<std::uint64_t> spent_logs_;
  Oddities oddities_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_STREAM_DECODER_H_
