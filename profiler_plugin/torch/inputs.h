#ifndef KEYWAY_PROFILER_PLUGIN_TORCH_INPUTS_H_
#define KEYWAY_PROFILER_PLUGIN_TORCH_INPUTS_H_

#include <cstddef>
#include <cstdint>

#include "keyway/dispatcher/arg_traits.h"

namespace keyway::pytorch {

// Describes the c10::IValue at `address`, using the same type names as PyTorch's own traces. It
// never calls an operator or Python, even for a tensor subclass.
void DescribeInput(const void* address, ArgWriter& out);

// Writes the address of each of `count` IValues, from `first` on, and returns a digest of what
// DescribeInput would write of them. That is zero for a few unusual kinds of input.
std::uint64_t GatherInputs(const char* first, std::size_t count, const void** addresses);

}  // namespace keyway::pytorch

#endif  // KEYWAY_PROFILER_PLUGIN_TORCH_INPUTS_H_
