// Raises PyTorch's RecordFunction events as keyway's. It is built only for the Python package,
// against the headers of the very PyTorch that it runs with, and uses only keyway's public headers.

#ifndef KEYWAY_PROFILER_PLUGIN_TORCH_ADAPTER_H_
#define KEYWAY_PROFILER_PLUGIN_TORCH_ADAPTER_H_

#include "keyway/dispatcher/callbacks.h"

namespace keyway::pytorch {

// A thread's interpreter stack at one moment.
struct HostStack {
  const void* innermost_frame = nullptr;  // The interpreter's own object, only to be compared.
  const StackFrame* frames = nullptr;
};

// Gives the calling thread's stack, whose `frames` is not null. `enclosing` is the stack of an
// operator that is still running on this thread, or else empty.
using StackSource = HostStack (*)(HostStack enclosing);

// Checks that PyTorch's hook works as this was compiled to expect, and throws keyway::Error if it
// does not. From then on PyTorch is hooked whenever somebody watches, and only then. Call it once.
void Attach(StackSource stack_source);

// Whether PyTorch has any RecordFunction callback, keyway's or another's.
bool IsHooked();

}  // namespace keyway::pytorch

#endif  // KEYWAY_PROFILER_PLUGIN_TORCH_ADAPTER_H_
