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
// events that are open. Such an event is in each batch, with one correlation id, and is unfinished
// in all but its last.
class StreamDecoder {
 public:
  // Fills `batch` from the recording's next Committed. `previous` is the batch before it.
  void Decode(Committed& committed, const ProfileData& previous, bool is_last, ProfileData& batch);

  // For after a Decode that has thrown.
  void ForgetOpenEvents() noexcept;

  // The tags of the logs that the last batch has finished with.
  const std::vector<std::uint64_t>& spent_logs() const { return spent_logs_; }

  // Of all batches so far.
  Oddities oddities() const { return oddities_; }

 private:
  support::HashMap<std::uint64_t, LogDecoder> logs_;  // By tag.
  HandOvers hand_overs_;
  std::optional<ClockSample> latest_sample_;
  std::uint64_t next_id_ = 1;
  std::vector<std::uint64_t> spent_logs_;
  Oddities oddities_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_STREAM_DECODER_H_
