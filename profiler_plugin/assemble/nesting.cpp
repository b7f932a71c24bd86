#include "keyway/profiler_plugin/assemble/nesting.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/profiler_plugin/recorder/chunk.h"
#include "keyway/profiler_plugin/recorder/records.h"

namespace keyway::profiler::internal {
namespace {

// On a fiber, an operator is taken to be inside another only if its stack pointer is less than this
// far below the other's. The stacks of two fibers are assumed to be at least this far apart.
constexpr std::uintptr_t kLargestFrameGap = std::uintptr_t{16} << 10;

// A dispatched operator must nest. An external one may end in any order.
bool MustNest(const Nesting::Open& open) {
  const std::optional<Operator> op = open.is_operator ? FindOperatorById(open.id) : std::nullopt;
  return op && !op->is_external();
}

Word LowBitsOf(const Nesting::Open& open) { return open.number & kNumberMask; }

}  // namespace

void Nesting::ExpectEnds(absl::Span<const ForeignEnd> ends) {
  foreign_ends_.clear();
  for (const ForeignEnd& end : ends) foreign_ends_[end.number] = end.ticks;
}

void Nesting::EndMoved(absl::FunctionRef<void(const Open&, std::uint64_t)> visit) {
  if (foreign_ends_.empty()) return;
  std::vector<Word> ended;
  ForEachOpen([&](Open& open) {
    const std::optional<std::uint64_t> ticks = TryEndElsewhere(open);
    if (!ticks) return;
    visit(open, *ticks);
    // It stays on the stack for a moment, but must no longer be interleaved with others.
    open.is_operator = false;
    ended.push_back(LowBitsOf(open));
  });
  for (const Word low_bits : ended) {
    if (detached_.erase(low_bits) == 0) open_.Remove(*open_.Find(low_bits));
  }
}

std::optional<std::uint64_t> Nesting::TryEndElsewhere(Open& open) {
  const auto found =
      foreign_ends_.empty() ? foreign_ends_.end() : foreign_ends_.find(LowBitsOf(open));
  if (found == foreign_ends_.end()) return std::nullopt;
  const std::uint64_t ticks = found->second;
  foreign_ends_.erase(found);
  if (MustNest(open)) {
    InterleaveAllOpen();
    Interleave(open);
  }
  open.is_async = true;
  suspended_ -= open.is_interleaved ? 1 : 0;
  return ticks;
}

std::optional<std::uint64_t> Nesting::BeginAny(const Start& start, Open open) {
  FollowFibers(start, open);
  const std::optional<std::uint64_t> ticks = TryEndElsewhere(open);
  if (!ticks) open_.Push(open);
  return ticks;
}

const Nesting::Open* Nesting::EndOutOfOrder(Word low_bits) {
  if (auto detached = detached_.extract(low_bits)) {
    ended_ = detached.mapped();
  } else if (Open* const ending = open_.Find(low_bits); ending == nullptr) {
    return nullptr;
  } else {
    ending->is_async |= !ending->is_operator;
    // Events that are still open when the operator around them ends become async. The operator
    // itself keeps its place in the tree, unless one of those events is another operator, whose
    // time it would then be charged with.
    const auto is_operator = [](const Open& inner) {
      return inner.is_operator && !inner.has_ended;
    };
    if (ending->is_operator && std::any_of(ending + 1, open_.end(), is_operator))
      InterleaveAllOpen();
    for (; ending->is_operator && &open_.innermost() != ending; open_.Remove(open_.innermost())) {
      open_.innermost().is_async = true;
      detached_.emplace(LowBitsOf(open_.innermost()), open_.innermost());
    }
    ended_ = *ending;
    open_.Remove(*ending);
  }
  suspended_ -= ended_.is_interleaved ? 1 : 0;
  return &ended_;
}

// Detects a switch between fibers. Two fibers' operators can end in an order that looks like
// nesting, so their stack pointers are compared too. An interleaved operator that has not ended may
// resume unseen, so any operator that starts on a fiber meanwhile is interleaved as well.
void Nesting::FollowFibers(const Start& start, Open& open) {
  const std::uintptr_t outer = open_.empty() ? 0 : open_.innermost().fiber_frame;
  if (!open.is_operator) return static_cast<void>(open.fiber_frame = outer);
  if (const std::string_view frame = start.Detail(Tag::kFiber); !frame.empty())
    std::memcpy(&open.fiber_frame, frame.data(), frame.size());
  // An external operator may start higher on the stack than the operator around it, since that one
  // may have begun in a function that has since returned.
  const bool is_inside = outer == 0 || outer - open.fiber_frame < kLargestFrameGap ||
                         (open.fiber_frame - outer < kLargestFrameGap && !MustNest(open));
  if (!is_inside) InterleaveAllOpen();
  if (open.fiber_frame != 0 && suspended_ > 0) Interleave(open);
}

void Nesting::Interleave(Open& open) {
  if (!open.is_operator || open.is_interleaved || open.has_ended) return;
  open.is_interleaved = open.is_async = true;
  ++suspended_;
  ++interleaved_count_;
}

void Nesting::InterleaveAllOpen() {
  if (open_.empty()) return;
  for (Open* open = open_.end(); open != open_.begin() && open[-1].number >= interleaved_below_;)
    Interleave(*--open);
  interleaved_below_ = std::max(interleaved_below_, open_.innermost().number + 1);
}

const Nesting::Open* Nesting::InnermostThat(absl::FunctionRef<bool(const Open&)> holds) const {
  for (const Open* open = open_.end(); open != open_.begin();) {
    --open;
    if (!open->has_ended && holds(*open)) return open;
  }
  return nullptr;
}

void Nesting::ForEachOpen(absl::FunctionRef<void(Open&)> visit) {
  for (Open& open : open_) {
    if (!open.has_ended) visit(open);
  }
  for (auto& [low_bits, open] : detached_) visit(open);
}

}  // namespace keyway::profiler::internal
