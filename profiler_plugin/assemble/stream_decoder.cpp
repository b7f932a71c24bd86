#include "keyway/profiler_plugin/assemble/stream_decoder.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "keyway/profiler_plugin/assemble/log_decoder.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/committed.h"

namespace keyway::profiler::internal {

void StreamDecoder::ForgetOpenEvents() noexcept {
  logs_.clear();
  hand_overs_.ForgetChildren();
}

void StreamDecoder::Decode(Committed& committed, const ProfileData& previous, bool is_last,
                           ProfileData& batch) {
  // Times follow the monotonic clock from the stream's start, so that setting the date moves none.
  ClockSample now = committed.last;
  now.unix_ns = committed.first.unix_ns + (now.monotonic_ns - committed.first.monotonic_ns);
  Decoding decoding(batch, {latest_sample_.value_or(committed.first), now}, hand_overs_);
  decoding.is_stream = true;
  decoding.first_id = next_id_;
  latest_sample_ = now;

  std::size_t most_results = 0;
  for (const Committed::Log& log : committed.logs) most_results += log.most_events + 16;
  if (batch.results.capacity() < most_results) batch.results.reserve(2 * most_results);
  spent_logs_.clear();
  for (const Committed::Log& log : committed.logs) {
    LogDecoder& decoder =
        logs_.try_emplace(log.token_prefix, committed.first.unix_ns).first->second;
    const bool is_idle = log.has_thread && !decoder.has_open_events() &&
                         std::all_of(log.segments.begin(), log.segments.end(),
                                     [](const auto& segment) { return segment.words.empty(); });
    if (!is_idle || is_last) decoder.Decode(log, now.unix_ns, decoding, &previous, is_last);
    // An event that an exited thread left open may still end on another thread.
    if (log.has_thread || decoder.has_open_events()) continue;
    logs_.erase(log.token_prefix);
    spent_logs_.push_back(log.token_prefix);
  }

  hand_overs_.Adopt(batch, [&](std::int64_t thread_id) { return decoding.TrackOf(thread_id); });
  hand_overs_.ForgetOld();
  std::sort(batch.adoptions.begin(), batch.adoptions.end(),
            [](const Adoption& a, const Adoption& b) { return a.child < b.child; });
  LinkSequences(batch, 0);
  next_id_ += batch.results.size();
  oddities_.interleaved_operators += decoding.interleaved_count;
  oddities_.unusable_counters += decoding.unusable_counters;
}

}  // namespace keyway::profiler::internal
