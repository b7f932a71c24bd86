// Reports PyTorch's RecordFunction events to keyway as external events. The adapter is built only
// for the Python package, and needs neither PyTorch's headers nor its libraries.

#ifndef KEYWAY_PROFILER_PLUGIN_TORCH_ADAPTER_H_
#define KEYWAY_PROFILER_PLUGIN_TORCH_ADAPTER_H_

#include <cstdint>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/torch/layout.h"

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
  // Called on each thread at its first event.
  void (*note_thread)();
};

// From now on, the adapter's hook is installed in PyTorch whenever some keyway callback wants
// events. `proved` must describe the PyTorch that is loaded. Call it once.
void Attach(const Layout& proved, StackSource stack_source);

}  // namespace keyway::pytorch

#endif  // KEYWAY_PROFILER_PLUGIN_TORCH_ADAPTER_H_
