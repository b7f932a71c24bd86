// Turns one thread's records into Results. Both sessions and streams decode with it.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOG_DECODER_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOG_DECODER_H_

#include <sys/types.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/base/casts.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/assemble/flops.h"
#include "keyway/profiler_plugin/assemble/hand_overs.h"
#include "keyway/profiler_plugin/assemble/loss_warnings.h"
#include "keyway/profiler_plugin/assemble/names.h"
#include "keyway/profiler_plugin/assemble/nesting.h"
#include "keyway/profiler_plugin/assemble/steps.h"
#include "keyway/profiler_plugin/model/memory_counters.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// Maps events' tokens to the indices of their Results. The caller inserts the tokens that it wants,
// each with kNone, and the decoders fill in those that they find.
using TokenIndices = support::HashMap<std::uint64_t, Index>;

// What the readers of all logs share while they fill one ProfileData: a session's profile, or one
// piece of a stream.
struct Decoding {
  // `process` is the id of the process that recorded.
  Decoding(ProfileData& profile, TickConverter converter, pid_t process);

  // A thread's track, which is made on first use.
  Index TrackOf(std::int64_t thread_id);

  ProfileData& data;
  const TickConverter clock;
  const pid_t pid;
  Names names{data};
  HandOvers* hand_overs = nullptr;  // A LogDecoder needs these.
  FlopCounts* flops = nullptr;      // Null if they are not counted.
  TokenIndices* wanted = nullptr;   // Null if no token is asked for.
  bool is_stream = false;
  std::uint64_t first_id = 1;  // The correlation id of the first result.
  Oddities oddities;
  support::HashMap<std::int64_t, Index> tracks;  // By thread id.
};

// Whether a profile can keep this kCounter record.
inline bool IsUsableCounter(Record record) {
  return std::isfinite(absl::bit_cast<double>(record.As<CounterRecord>().value_bits));
}

// Makes a Result of each of one thread's events, all at once or a piece at a time.
class LogDecoder {
 public:
  // The `until` of a piece that takes all the records.
  static constexpr std::uint64_t kToTheEnd = UINT64_MAX;

  // No event is taken to begin before `first_ns`.
  explicit LogDecoder(std::int64_t first_ns) : now_ns_(first_ns), step_start_ns_(first_ns) {}

  // Gives the records to decode next. `log` must live until they have been decoded.
  void Feed(const Committed::Log& log);

  // Adds the events that begin by the time `until`, in ticks. Events that are then still open are
  // marked unfinished, and end at `last_ns`.
  //
  // `previous` is the piece before. The events that were unfinished there are added again.
  // `is_last` says that no call will follow.
  void Decode(std::uint64_t until, std::int64_t last_ns, Decoding& decoding,
              const ProfileData* previous = nullptr, bool is_last = true);

  // Adds the step that is running at the end of a stream's piece, as an unfinished one.
  void AddRunningStep(std::int64_t last_ns, Decoding& decoding) const;

  bool has_open_events() const { return nesting_.has_open_events(); }
  // Whether a piece up to that time would be sure to have nothing of this thread.
  bool IsIdleUntil(std::uint64_t until) const {
    return !has_open_events() && (segments_.empty() || next_ticks_ > until);
  }

  // The visitor interface of ReadRecord.
  void OnStart(const Start& start);
  void OnEnd(Word number, std::uint64_t ticks);
  void OnOther(Record record);

 private:
  // An event that is running, though it may be known to end on another thread.
  struct Running {
    std::uint64_t number;
    Index index;
  };
  // A ScopedThreadState that the thread is inside.
  struct TakeOver {
    std::uint64_t hand_over;
    std::uint64_t first_start;  // Events with this number or a higher one began inside it.
  };

  static Index IndexOf(const Nesting::Open* open) { return open != nullptr ? open->index : kNone; }
  Result& At(Index index) const { return decoding_->data.results[index]; }

  void Advance(std::uint64_t ticks);
  bool TryAdvance(std::uint64_t ticks);
  Result& Add();
  void EndElsewhere(Running event, std::uint64_t ticks);
  void LiftChildrenOfAsyncEvents(Index first);

  Result& AddStreamedStep(std::int64_t number, std::int64_t end_ns, Index parent,
                          Decoding& decoding) const;
  void OnStep(std::int64_t finished_step, Index innermost);
  Running InnermostRunning();
  void OnReroute(RerouteRecord record);
  void OnHandOver(HandOverRecord record);
  void Reopen(const ProfileData& previous);
  const Word* AddLeaves(const Word* at, const Word* end, Position& position);
  void ReadSegments();

  // These are set afresh by each call of Decode.
  Decoding* decoding_ = nullptr;
  std::uint64_t until_ = 0;
  Index track_ = 0;
  // The events that end on another thread. They are never open, but can be the origin of a
  // hand-over.
  std::vector<Running> moved_;
  std::vector<StepMark> marks_;
  bool any_async_ = false;

  // The rest lasts from one piece to the next.
  const Committed::Log* log_ = nullptr;
  absl::Span<const Committed::Segment> segments_;  // Those that have not been read to their ends.
  std::size_t words_read_ = 0;                     // Of the first of them.
  std::uint64_t next_ticks_ = 0;  // The time of the next record, if that was too late for a piece.
  std::optional<Position> position_;
  std::int64_t now_ns_;
  std::uint64_t next_start_ = 0;  // One more than the number of the latest start.
  Nesting nesting_;
  std::vector<TakeOver> take_overs_;
  MemoryCounters memory_counters_;

  // A stream cannot wait for AddSteps, so it makes each step as the step ends, by the same rules. A
  // step begins when the previous step ends. If events that were open at that moment end during the
  // step, it begins when the last of them ends.
  std::int64_t step_start_ns_;
  std::uint64_t first_start_of_step_ = 0;  // The value of `next_start_` when the last step ended.
  std::int64_t next_step_ = -1;            // Negative until a step has ended on this thread.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOG_DECODER_H_
