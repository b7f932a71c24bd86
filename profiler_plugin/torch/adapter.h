// Reports PyTorch's RecordFunction events to keyway as external events. The adapter is built only
// for the Python package, against the headers of the exact PyTorch version that it runs with.

#ifndef KEYWAY_PROFILER_PLUGIN_TORCH_ADAPTER_H_
#define KEYWAY_PROFILER_PLUGIN_TORCH_ADAPTER_H_

#include <cstdint>

#include "keyway/dispatcher/callbacks.h"

namespace keyway::pytorch {

// A thread's interpreter stack at one moment.
struct HostStack {
  // The address of the interpreter's own frame object. It is compared, and never dereferenced.
  const void* innermost_frame = nullptr;
  const StackFrame* frames = nullptr;
  std::uint64_t generation = 0;  // For the source's own use.
};

struct StackSource {
  // Returns the calling thread's stack, whose `frames` is never null. `enclosing` is the stack of
  // an operator that is still running on this thread, or else empty. The source can return
  // `enclosing` instead of walking the same frames again.
  HostStack (*current)(HostStack enclosing);
  // Called when stacks are wanted again, after a time in which nobody wanted them.
  void (*restart)();
};

// Checks that PyTorch's RecordFunction behaves as the adapter was compiled to expect, and throws
// keyway::Error if it does not. From then on, the adapter's hook is installed in PyTorch only while
// some keyway callback wants events. Call it once.
void Attach(StackSource stack_source);

// Whether PyTorch has any RecordFunction callback, keyway's or another's.
bool IsHooked();

}  // namespace keyway::pytorch

#endif  // KEYWAY_PROFILER_PLUGIN_TORCH_ADAPTER_H_
