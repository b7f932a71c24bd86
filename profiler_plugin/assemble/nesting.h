// Works out which of a thread's events nest, from its records, in time that is linear however they
// overlap.
//
// An event that does not nest is async: it stands outside the tree, and has no self time. A scope
// is async if it ends out of order or on another thread. Operators overlap when one yields to
// another fiber. Their times then cannot be told apart, so every operator that is open on the
// thread becomes async. Such operators are called interleaved here.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_NESTING_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_NESTING_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/open_events.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

class Nesting {
 public:
  // An event whose start has been read.
  struct Open {
    std::uint64_t number;
    // On a fiber, the stack pointer of this operator, or of the operator around this scope. Zero on
    // the thread's own stack.
    std::uintptr_t fiber_frame;
    Index index;  // For the caller's use.
    Word id;      // Its Subject::id.
    bool is_operator;
    bool is_async = false;  // This is final only once the event has ended.
    bool is_interleaved = false;
    bool has_ended = false;
  };

  // Sets the ends that were made on other threads, for the starts that follow.
  void ExpectEnds(absl::Span<const ForeignEnd> ends);
  // Ends each open event that has such an end, and calls `visit(event, ticks of its end)`.
  void EndMoved(absl::FunctionRef<void(const Open&, std::uint64_t)> visit);

  // If the event ends on another thread, returns the ticks of that end. It is then async, and is
  // never open.
  [[gnu::always_inline]] std::optional<std::uint64_t> Begin(const Start& start, Index index) {
    const Open open{start.number, 0, index, start.subject.id, start.subject.is_operator};
    const bool is_plain =
        start.details == start.end ||
        (start.end - start.details == 2 && Record(start.details).tag() == Tag::kSameInputs);
    if (!is_plain || !foreign_ends_.empty() || is_on_a_fiber()) return BeginAny(start, open);
    open_.Push(open);
    return std::nullopt;
  }

  // Returns the event that has ended, until the next call. Null if a ring has overwritten its
  // start.
  [[gnu::always_inline]] const Open* End(Word low_bits) {
    if (open_.empty() || (open_.innermost().number & kNumberMask) != low_bits)
      return EndOutOfOrder(low_bits);
    Open& ending = open_.innermost();
    open_.Remove(ending);
    suspended_ -= ending.is_interleaved ? 1 : 0;
    return &ending;
  }

  // Unless this is so, a leaf changes nothing here, and need not be begun or ended.
  bool is_on_a_fiber() const { return !open_.empty() && open_.innermost().fiber_frame != 0; }
  bool has_open_events() const { return !open_.empty() || !detached_.empty(); }
  std::uint64_t interleaved_count() const { return interleaved_count_; }

  // The innermost open event, or null. It may be async.
  const Open* innermost() const { return open_.empty() ? nullptr : &open_.innermost(); }
  const Open* InnermostThat(absl::FunctionRef<bool(const Open&)> holds) const;

  // Visits the open events. Those that are not async come outermost first.
  void ForEachOpen(absl::FunctionRef<void(Open&)> visit);

 private:
  std::optional<std::uint64_t> BeginAny(const Start& start, Open open);
  const Open* EndOutOfOrder(Word low_bits);
  std::optional<std::uint64_t> TryEndElsewhere(Open& open);
  void FollowFibers(const Start& start, Open& open);
  void Interleave(Open& open);
  void InterleaveAllOpen();

  OpenEvents<Open> open_;
  // Async events that have outlived an operator around them, by the low bits of their numbers.
  support::HashMap<Word, Open> detached_;
  support::HashMap<Word, std::uint64_t> foreign_ends_;  // Ticks, by the low bits of a number.
  Open ended_{};                                        // What EndOutOfOrder has returned.
  // InterleaveAllOpen has already visited the open events whose numbers are below this.
  std::uint64_t interleaved_below_ = 0;
  std::size_t suspended_ = 0;  // How many interleaved operators have not ended.
  std::uint64_t interleaved_count_ = 0;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_NESTING_H_
