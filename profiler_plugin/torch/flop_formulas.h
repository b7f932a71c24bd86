#ifndef KEYWAY_PROFILER_PLUGIN_TORCH_FLOP_FORMULAS_H_
#define KEYWAY_PROFILER_PLUGIN_TORCH_FLOP_FORMULAS_H_

#include <string_view>

#include "keyway/profiler_plugin/annotations.h"

namespace keyway::pytorch {

// The formula for one of PyTorch's matrix products or convolutions, or null for any other operator.
// A multiplication and an addition count as two, and a bias as nothing. Operators such as
// aten::matmul and aten::linear have none, since they call these and would be counted twice.
profiler::FlopFormula FlopFormulaOf(std::string_view name);

}  // namespace keyway::pytorch

#endif  // KEYWAY_PROFILER_PLUGIN_TORCH_FLOP_FORMULAS_H_
