// Reports what PyTorch's allocators do. PyTorch has one place for a memory profiler, which sees
// only one thread and which torch.profiler needs. So this redirects four calls that its libraries
// make through their own tables of imported functions. python/keyway/_allocations.py proves that it
// works.

#ifndef KEYWAY_PROFILER_PLUGIN_TORCH_ALLOCATIONS_H_
#define KEYWAY_PROFILER_PLUGIN_TORCH_ALLOCATIONS_H_

#include <cstddef>
#include <cstdint>

#include "keyway/dispatcher/callbacks.h"

namespace keyway::pytorch {

// The functions here are for one thread at a time, while any others may allocate.

struct HookedAllocators {
  bool cpu = false;
  bool cuda = false;
};

// Puts the hooks in place, and says which allocators have them. `stack` gives the calling thread's
// frames, which must never be freed. Every failure has them, and with `always_with_stack` every
// allocation. Call UnhookAllocators before calling it again.
HookedAllocators HookAllocators(const StackFrame* (*stack)(), bool always_with_stack);
void UnhookAllocators();

// Counts a block of the CPU's that was allocated before the hooks, unless it is known. As in
// torch.profiler, its free is no event. It only lowers the total.
void AddEarlierBlock(std::uintptr_t address, std::size_t bytes);
// Makes every block that is now live on the CPU count as such a one.
void MakeAllBlocksEarlier();

// The size of the CPU's live block at this address, or zero.
std::size_t SizeOfBlock(std::uintptr_t address);

}  // namespace keyway::pytorch

#endif  // KEYWAY_PROFILER_PLUGIN_TORCH_ALLOCATIONS_H_
