// C++ stacks, through Boost.Stacktrace: captured as addresses, and named only when asked.

#ifndef KEYWAY_SUPPORT_STACK_TRACE_H_
#define KEYWAY_SUPPORT_STACK_TRACE_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/types/span.h"

namespace keyway::support {

// Fills `frames` with this thread's return addresses, innermost first, and returns the part used.
// It allocates nothing, and takes about a tenth of a microsecond for each frame.
absl::Span<const void*> CaptureStack(absl::Span<const void*> frames);

// A line for each frame that is not keyway's own: "function at file:line" with debug information,
// "function" without, and an address in a stripped binary. Safe on any thread. The first call reads
// the program's symbols, and each address is looked up once.
std::vector<std::string> Symbolize(absl::Span<const void* const> frames);

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_STACK_TRACE_H_
