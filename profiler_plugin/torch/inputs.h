#ifndef KEYWAY_PROFILER_PLUGIN_TORCH_INPUTS_H_
#define KEYWAY_PROFILER_PLUGIN_TORCH_INPUTS_H_

#include "keyway/dispatcher/arg_traits.h"

namespace keyway::pytorch {

// Describes the c10::IValue at `address`, using the same type names as PyTorch's own traces. It
// never calls an operator or Python, even for a tensor subclass.
void DescribeInput(const void* address, ArgWriter& out);

}  // namespace keyway::pytorch

#endif  // KEYWAY_PROFILER_PLUGIN_TORCH_INPUTS_H_
