// C++ stacks: captured as addresses by Boost.Stacktrace, and named only when asked.

#ifndef KEYWAY_SUPPORT_STACK_TRACE_H_
#define KEYWAY_SUPPORT_STACK_TRACE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"

namespace keyway::support {

// Fills `frames` with this thread's return addresses, innermost first, and returns the part used.
// It allocates nothing, and takes about a tenth of a microsecond for each frame.
absl::Span<const void*> CaptureStack(absl::Span<const void*> frames);

// Whether there is a signal handler's frame on the stack between the caller and the frame that
// contains the address `frame`. It costs what CaptureStack does for those frames.
bool IsInSignalHandlerBelow(std::uintptr_t frame) noexcept;

// A line for each frame that is not keyway's own: "function at file:line" with debug information,
// "function" without, and an address in a stripped binary. `code_version` is what CodeVersion()
// gave when the frames were captured. Safe on any thread. The first call reads the program's
// symbols.
std::vector<std::string> Symbolize(absl::Span<const void* const> frames,
                                   std::uintptr_t code_version);

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_STACK_TRACE_H_
