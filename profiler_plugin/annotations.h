// Functions through which a framework reports what the profiler cannot see for itself: memory,
// counters, links from forward to backward work, and FLOP formulas. All are safe on any thread. The
// Report and Mark functions cost a load or two while nothing wants their data.

#ifndef KEYWAY_PROFILER_PLUGIN_ANNOTATIONS_H_
#define KEYWAY_PROFILER_PLUGIN_ANNOTATIONS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "keyway/dispatcher/operator.h"
#include "keyway/profiler_plugin/input.h"

namespace keyway {
struct StackFrame;  // In dispatcher/callbacks.h.
}  // namespace keyway

namespace keyway::profiler {

inline constexpr int kHost = -1;

// What an allocator may know beyond the block itself.
struct AllocationDetails {
  // Its totals for the device after this call, or -1. From the first, a profile learns how much was
  // allocated before it began. The second has what the allocator holds back for later too.
  std::int64_t allocated_bytes = -1;
  std::int64_t reserved_bytes = -1;
  // The interpreter's stack, if there is one. Without it, the line is that of the open operator.
  const StackFrame* stack = nullptr;
};

// An allocator calls these functions to report memory. The bytes count towards the operator or
// scope that is open on this thread. `device` is a device's index, or kHost. Report a free before
// the block can be handed out again. Neither function allocates or waits for any of the program's
// locks, so both may be called inside malloc or operator new, under the allocator's own lock, and
// while a thread exits.
void ReportAllocation(const void* address, std::size_t bytes, int device = kHost,
                      const AllocationDetails& details = {}) noexcept;
void ReportFree(const void* address, std::size_t bytes, int device = kHost,
                const AllocationDetails& details = {}) noexcept;

// Says that an allocation has failed. If memory is being profiled, it prints to stderr what asked
// for the bytes and who holds the rest, unless that would repeat its last message. It does
// allocate, so call it outside any lock of malloc's. It takes as long as Explain does for what was
// recorded.
void ReportOutOfMemory(std::size_t bytes, int device = kHost,
                       const AllocationDetails& details = {}) noexcept;

// Records a new value for a counter, such as a queue's length. A trace shows each counter as a
// graph over time. The name is copied. A value that is not finite is left out, with a warning.
void ReportCounter(std::string_view name, double value) noexcept;

// These functions link backward work to forward work. An autograd kernel calls MarkForward, which
// gives the open operator a new sequence number, and stores the number with what it saves for the
// backward pass. The engine later passes the number to MarkBackward, inside the operator or scope
// that computes the gradient. While no session is recording, MarkForward returns kNoSequence, which
// MarkBackward ignores.
inline constexpr std::int64_t kNoSequence = -1;
std::int64_t MarkForward() noexcept;
void MarkBackward(std::int64_t sequence_number) noexcept;

// Like MarkForward, for a runtime that has sequence numbers of its own. The number must not be
// negative. A backward event is linked to the latest forward event with the same number, on any
// thread.
void MarkForwardAs(std::int64_t sequence_number) noexcept;

// Sets the formula that counts an operator's floating-point operations. A null formula removes the
// current one, which a plugin must do before it is unloaded. The formula runs when a profile is
// built, once for each distinct set of inputs, and never during a call. If the formula throws, the
// count is 0 and the profile gets a warning.
//
// A formula gives all of an operator's work, with that of the operators that it calls. Those then
// count nothing themselves. If their formulas add up to more, the outer operator gets that sum.
using FlopFormula = std::uint64_t (*)(const std::vector<Input>& inputs);
void SetFlopFormula(Operator op, FlopFormula formula);

// The formula for one of PyTorch's matrix products, convolutions or fused attentions, forward or
// backward, or null for any other operator. A multiply-add counts as two operations. A bias and a
// softmax are not counted, nor is what a causal mask lets a kernel skip. Operators such as
// aten::matmul and aten::linear need no formula, because they call operators that have one. Safe on
// any thread.
FlopFormula TorchFlopFormula(std::string_view name);

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_ANNOTATIONS_H_
