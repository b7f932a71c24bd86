// What a framework tells the profiler, beyond the calls that it sees for itself. All of it is safe
// on any thread, and the reports cost one load while no session wants them.

#ifndef KEYWAY_PROFILER_PLUGIN_ANNOTATIONS_H_
#define KEYWAY_PROFILER_PLUGIN_ANNOTATIONS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "keyway/dispatcher/operator.h"
#include "keyway/profiler_plugin/input.h"

namespace keyway::profiler {

// For an allocator to call. The bytes count towards the operator or scope that is open on this
// thread. `device` is a device's index, or kHost. They never allocate, and wait for none of the
// program's locks, so they may be called inside malloc or operator new, under the allocator's own
// lock, and while a thread exits.
inline constexpr int kHost = -1;
void ReportAllocation(const void* address, std::size_t bytes, int device = kHost) noexcept;
void ReportFree(const void* address, std::size_t bytes, int device = kHost) noexcept;

// Records the value that a counter, such as a queue's length, has from now on. A trace shows each
// name as a graph over time. The name is copied. A value that is not finite is left out, with a
// warning.
void ReportCounter(std::string_view name, double value) noexcept;

// Links backward work to forward work. An autograd kernel calls MarkForward, which gives the open
// operator a new sequence number, and keeps that with what it saves. The engine passes it to
// MarkBackward inside the operator or scope that differentiates it. While no session records, the
// number is kNoSequence, which marks nothing.
inline constexpr std::int64_t kNoSequence = -1;
std::int64_t MarkForward() noexcept;
void MarkBackward(std::int64_t sequence_number) noexcept;

// MarkForward for a runtime that has sequence numbers of its own. They must not be negative. A
// backward event is linked to the latest forward one with its number, on any thread.
void MarkForwardAs(std::int64_t sequence_number) noexcept;

// Sets how to count an operator's floating-point operations; null unsets it, as a plugin must
// before it is unloaded. The formula runs when a profile is built, once for each distinct set of
// inputs, and never during a call. If it throws, the count is 0 and the profile has a warning.
using FlopFormula = std::uint64_t (*)(const std::vector<Input>& inputs);
void SetFlopFormula(Operator op, FlopFormula formula);

}  // namespace keyway::profiler

#endif  // KEYWAY_PROFILER_PLUGIN_ANNOTATIONS_H_
