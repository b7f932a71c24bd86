#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_TORCH_FLOPS_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_TORCH_FLOPS_H_

#include <string_view>

#include "keyway/profiler_plugin/annotations.h"

namespace keyway::profiler::internal {

// The formula for one of PyTorch's matrix products or convolutions, or null for any other operator.
// A multiplication and an addition count as two, and a bias as nothing. Operators such as
// aten::matmul and aten::linear have none, since they call these and would be counted twice.
FlopFormula TorchFlopFormula(std::string_view name);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_TORCH_FLOPS_H_
