#include "keyway/profiler_plugin/assemble/stream_decoder.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/assemble/log_decoder.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/recorded.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {
namespace {

// The time of a segment's first record that has one. Zero if it goes on from an earlier segment.
std::uint64_t FirstTicksOf(const Committed::Segment& segment) {
  struct {
    void OnStart(const Start& start) { first = start.ticks; }
    void OnEnd(Word /*number*/, std::uint64_t ticks) { first = ticks; }
    void OnOther(Record record) { first = IsTimed(record.tag()) ? record.As<std::uint64_t>() : 0; }

    std::uint64_t first = 0;
  } time;
  if (!segment.first) return 0;
  Position position = *segment.first;
  for (const Word* at = segment.words.begin(); time.first == 0 && at != segment.words.end();)
    at = ReadRecord(at, segment.words.end(), position, time);
  return time.first;
}

// The times in ticks at which pieces end. The segments that begin within one piece have about as
// many words as the largest chunk. Apart from those, it has the rest of one segment for each
// thread.
std::vector<std::uint64_t> EndsOfPieces(const Committed& committed) {
  std::vector<std::pair<std::uint64_t, std::size_t>> times_and_words;
  for (const Committed::Log& log : committed.logs) {
    for (const Committed::Segment& segment : log.segments)
      times_and_words.emplace_back(FirstTicksOf(segment), segment.words.size());
  }
  std::sort(times_and_words.begin(), times_and_words.end());
  std::vector<std::uint64_t> ends;
  std::size_t words_in_piece = 0;
  for (const auto& [ticks, words] : times_and_words) {
    if (words_in_piece >= kLargestChunkWords / 2 && ticks > committed.first.ticks) {
      ends.push_back(ticks - 1);
      words_in_piece = 0;
    }
    words_in_piece += words;
  }
  ends.push_back(LogDecoder::kToTheEnd);
  return ends;
}

}  // namespace

void StreamDecoder::ForgetOpenEvents() noexcept {
  logs_.clear();
  hand_overs_.ForgetChildren();
}

void StreamDecoder::Decode(const Committed& committed, const TickConverter& clock, bool is_last,
                           Recorded::OnPiece on_piece, absl::FunctionRef<bool()> ends_file) {
  for (const Committed::Log& log : committed.logs) {
    const std::int64_t first_ns =
        log.complete_since != 0 ? clock.TicksToUnixNs(log.complete_since) : 0;
    logs_.try_emplace(log.token_prefix, std::max(first_ns, first_ns_)).first->second.Feed(log);
  }
  for (const std::uint64_t until : EndsOfPieces(committed)) {
    const bool is_last_piece = is_last && until == LogDecoder::kToTheEnd;
    DecodePiece(committed, clock, until, is_last_piece, !is_last_piece && ends_file());
    on_piece(*piece_, is_last_piece);
  }
  spent_logs_.clear();
  for (const Committed::Log& log : committed.logs) {
    // An event that an exited thread left open may still end on another thread.
    if (log.has_thread || logs_.at(log.token_prefix).has_open_events()) continue;
    logs_.erase(log.token_prefix);
    spent_logs_.push_back(log.token_prefix);
  }
}

void StreamDecoder::DecodePiece(const Committed& committed, const TickConverter& clock,
                                std::uint64_t until, bool is_last, bool ends_file) {
  std::swap(piece_, previous_);
  ProfileData& piece = *piece_;
  piece.ClearEvents();
  piece.tracks.clear();
  piece.CopyHeader(ProfileData::Of({}));
  Decoding decoding(piece, clock, pid_);
  decoding.hand_overs = &hand_overs_;
  decoding.flops = flops_;
  decoding.names.kept_stacks = stacks_;
  decoding.is_stream = true;
  decoding.first_id = next_id_;
  const std::int64_t last_ns = clock.TicksToUnixNs(std::min(until, committed.last.ticks));
  for (const Committed::Log& log : committed.logs) {
    LogDecoder& decoder = logs_.at(log.token_prefix);
    // At its end, a log may have a last step to add.
    const bool is_ending = is_last || (!log.has_thread && until == LogDecoder::kToTheEnd);
    if (is_ending || !decoder.IsIdleUntil(until))
      decoder.Decode(until, last_ns, decoding, previous_.get(), is_last);
    if (ends_file && log.has_thread) decoder.AddRunningStep(last_ns, decoding);
  }

  hand_overs_.Adopt(piece, [&](std::int64_t thread_id) { return decoding.TrackOf(thread_id); });
  hand_overs_.ForgetOld();
  std::sort(piece.adoptions.begin(), piece.adoptions.end(),
            [](const Adoption& a, const Adoption& b) { return a.child < b.child; });
  LinkSequences(piece, 0);
  next_id_ += piece.results.size();
  oddities_.interleaved_operators += decoding.oddities.interleaved_operators;
  oddities_.unusable_counters += decoding.oddities.unusable_counters;
}

}  // namespace keyway::profiler::internal
