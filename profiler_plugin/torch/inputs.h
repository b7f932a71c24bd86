#ifndef KEYWAY_PROFILER_PLUGIN_TORCH_INPUTS_H_
#define KEYWAY_PROFILER_PLUGIN_TORCH_INPUTS_H_

#include "keyway/dispatcher/arg_traits.h"

namespace keyway::pytorch {

// Describes the c10::IValue at `address`, in the words of PyTorch's own traces. It calls neither an
// operator nor Python, whatever subclass a tensor is of.
void DescribeInput(const void* address, ArgWriter& out);

}  // namespace keyway::pytorch

#endif  // KEYWAY_PROFILER_PLUGIN_TORCH_INPUTS_H_
