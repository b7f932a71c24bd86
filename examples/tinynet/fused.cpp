// linear_relu is a composite, so it works on every backend without a kernel of its own. The CPU
// overrides it with one fused loop. Autograd then no longer sees the operators inside, so on the
// CPU linear_relu also needs its own derivative.

#include <algorithm>
#include <cstdint>

#include "keyway/dispatcher/library.h"
#include "keyway/examples/tinynet/autograd.h"
#include "keyway/examples/tinynet/meta.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/tensor.h"

namespace tinynet {
namespace {

Tensor FromParts(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return relu(linear(input, weight, bias));
}

// The fused loop handles only a bias that is one row. Other calls go to `hidden`, the composite
// that this kernel overrides.
Tensor Fused(keyway::HiddenKernel<Tensor(const Tensor&, const Tensor&, const Tensor&)> hidden,
             const Tensor& input, const Tensor& weight, const Tensor& bias) {
  if (weight.sizes().size() != 2 || bias.sizes() != Shape{weight.size(1)})
    return hidden(input, weight, bias);
  Tensor out = meta::Matmul(input, weight, false, false);
  const std::int64_t inner = weight.size(0);
  const std::int64_t columns = weight.size(1);
  for (std::int64_t i = 0; i < out.numel(); ++i) {
    float sum = bias.data()[i % columns];
    for (std::int64_t k = 0; k < inner; ++k) {
      sum += input.data()[(i / columns * inner) + k] * weight.data()[(k * columns) + (i % columns)];
    }
    out.data()[i] = std::max(sum, 0.0F);
  }
  return out;
}

Tensor FusedAutograd(keyway::KeySet keys, const Tensor& input, const Tensor& weight,
                     const Tensor& bias) {
  const Tensor out = linear_relu.Redispatch(keys.Below(kAutograd), input, weight, bias);
  const auto inner = [out](const Tensor& grad) { return relu_backward(grad, out); };
  const bool broadcast = bias.sizes() != out.sizes();
  return Record(
      "LinearReluBackward", out,
      {{input, [=](const Tensor& g) { return matmul(inner(g), weight, false, true); }},
       {weight, [=](const Tensor& g) { return matmul(input, inner(g), true, false); }},
       {bias, [=](const Tensor& g) { return broadcast ? sum_rows(inner(g)) : inner(g); }}});
}

}  // namespace

KEYWAY_LIBRARY(tinynet_fused, lib) {
  lib.Composite<&FromParts>(linear_relu, {kAutograd});
  lib.Kernel<&Fused>(linear_relu, kCpu);
  lib.Kernel<&FusedAutograd>(linear_relu, {kAutograd, kCpu});
}

}  // namespace tinynet
