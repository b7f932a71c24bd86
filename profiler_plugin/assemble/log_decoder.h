// Turns one thread's records into Results. Both sessions and streams decode with it.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOG_DECODER_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOG_DECODER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "keyway/profiler_plugin/assemble/decoder.h"
#include "keyway/profiler_plugin/assemble/hand_overs.h"
#include "keyway/profiler_plugin/assemble/names.h"
#include "keyway/profiler_plugin/assemble/steps.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/profiler_plugin/recorder/committed.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// What the decoders of all logs share while they fill one ProfileData: a session's profile, or one
// batch of a stream.
struct Decoding {
  Decoding(ProfileData& profile, TickConverter converter, HandOvers& known)
      : data(profile), clock(converter), hand_overs(known) {}

  // A thread's track, which is made on first use.
  Index TrackOf(std::int64_t thread_id);

  ProfileData& data;
  const TickConverter clock;
  HandOvers& hand_overs;
  Names names{data};
  TokenIndices* wanted = nullptr;  // Null if no token is asked for.
  bool is_stream = false;
  std::uint64_t first_id = 1;  // The correlation id of the first result.
  std::uint64_t interleaved_count = 0;
  std::uint64_t unusable_counters = 0;
  support::HashMap<std::int64_t, Index> tracks;  // By thread id.
};

// Replays one thread's records against a stack of its open events, in time that is linear however
// the events overlap.
//
// An event that does not nest is async: it stands outside the tree, and has no self time. A scope
// is async if it ends out of order or on another thread. Operators overlap when one yields to
// another fiber. Their times then cannot be told apart, so every operator that is open on the
// thread becomes async. Such operators are called interleaved here.
class LogDecoder {
 public:
  // No event is taken to begin before `first_ns`.
  explicit LogDecoder(std::int64_t first_ns) : now_ns_(first_ns), step_start_ns_(first_ns) {}

  // Adds the log's events, and releases its chunks. Events that are still open are marked
  // unfinished, and end at `last_ns`.
  //
  // A stream calls Decode once for each batch, and passes the batch before as `previous`. The
  // events that were unfinished there are added again. `is_last` says that no call will follow.
  void Decode(const Committed::Log& log, std::int64_t last_ns, Decoding& decoding,
              const ProfileData* previous = nullptr, bool is_last = true);

  bool has_open_events() const { return !open_.empty() || !detached_.empty(); }

  // The visitor interface of ReadRecord.
  void OnStart(const Start& start);
  void OnEnd(Word number, std::uint64_t ticks);
  void OnOther(Record record);

 private:
  // An event whose start has been read.
  struct Open {
    std::uint64_t number;
    // On a fiber, the stack pointer of this operator, or of the operator around this scope. Zero on
    // the thread's own stack.
    std::uintptr_t fiber_frame;
    // The event's Result, or kNone if it has ended but is not yet at the top of the stack.
    Index index;
    bool is_operator = false;
    // True for a dispatched operator. An external one may end in any order.
    bool must_nest = false;
    bool is_interleaved = false;
  };

  // An event that ends on another thread. Its end is known as soon as its start is read, so it
  // never goes on `open_`. It is remembered because it can still be the origin of a hand-over.
  struct Moved {
    std::uint64_t number;
    Index index;
  };
  // A ScopedThreadState that the thread is inside.
  struct TakeOver {
    std::uint64_t hand_over;
    std::uint64_t first_start;  // Events with this number or a higher one began inside it.
  };

  static bool HasEnded(const Open& open) { return open.index == kNone; }
  Result& At(Index index) const { return decoding_->data.results[index]; }
  Index Innermost() const { return open_.empty() ? kNone : open_.back().index; }

  void Advance(std::uint64_t ticks);
  Result& Add(std::uint64_t ticks);
  void End(Open& open);
  void Forget(Open& open);
  void PopEnded();

  void MakeAsync(Index index);
  void Interleave(Open& open);
  void InterleaveAllOpen();
  void FollowFibers(const Start& start, Open& open);
  void EndOutOfOrder(Word number);
  void EndElsewhere(Open& open, std::uint64_t ticks);
  void LiftChildrenOfAsyncEvents(Index first);

  void OnStep(std::int64_t finished_step);
  Moved InnermostRunning();
  void OnReroute(RerouteRecord record);
  void OnHandOver(HandOverRecord record);
  void Reopen(const ProfileData& previous);

  // These are set afresh by each call of Decode.
  Decoding* decoding_ = nullptr;
  const Committed::Log* log_ = nullptr;
  Index track_ = 0;
  support::HashMap<Word, std::uint64_t> foreign_ends_;  // Ticks, by the low bits of a number.
  std::vector<Moved> moved_;
  std::vector<StepMark> marks_;
  bool any_async_ = false;

  // The rest lasts from one batch of a stream to the next.
  std::optional<Position> position_;
  std::int64_t now_ns_;
  std::uint64_t next_start_ = 0;  // One more than the number of the latest start.
  std::vector<Open> open_;
  // Async events that have outlived an operator around them, by the low bits of their numbers.
  support::HashMap<Word, Open> detached_;
  // InterleaveAllOpen has already visited this many events at the bottom of `open_`.
  std::size_t already_interleaved_ = 0;
  std::size_t suspended_ = 0;  // How many interleaved operators have not ended.
  std::vector<TakeOver> take_overs_;

  // A stream cannot wait for AddSteps, so it makes each step as the step ends, by the same rules. A
  // step begins when the previous step ends. If events that were open at that moment end during the
  // step, it begins when the last of them ends.
  std::int64_t step_start_ns_;
  std::uint64_t first_start_of_step_ = 0;  // The value of `next_start_` when the last step ended.
  std::int64_t next_step_ = -1;            // Negative until a step has ended on this thread.
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_LOG_DECODER_H_
