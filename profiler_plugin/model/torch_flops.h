// FLOP formulas for PyTorch's operators.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_TORCH_FLOPS_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_TORCH_FLOPS_H_

#include <string_view>

#include "keyway/profiler_plugin/annotations.h"

namespace keyway::profiler::internal {

// The formula for one of PyTorch's matrix products or convolutions, or null for any other operator.
// A multiply-add counts as two operations, and adding a bias is not counted. Operators such as
// aten::matmul and aten::linear have no formula, because they call operators that do, and the work
// would be counted twice.
FlopFormula TorchFlopFormula(std::string_view name);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_TORCH_FLOPS_H_
