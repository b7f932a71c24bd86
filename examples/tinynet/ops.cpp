// What is the same on every backend: operators that are made of others, and the counting of FLOPs.

#include "keyway/examples/tinynet/ops.h"

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/examples/tinynet/tensor.h"
#include "keyway/profiler_plugin/annotations.h"

namespace tinynet {
namespace {

using Inputs = std::vector<keyway::profiler::Input>;

Tensor Linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return add(matmul(input, weight, false, false), bias);
}

Tensor& AddOut(const Tensor& self, const Tensor& other, Tensor& out) {
  return copy_(out, add(self, other));
}

std::uint64_t MatmulFlops(const Inputs& in) {
  const bool transpose_b = in[3].number != 0;
  return 2 * Numel(in[0].sizes) * in[1].sizes.at(transpose_b ? 0 : 1);
}

std::uint64_t OneForEachElement(const Inputs& in) { return Numel(in[0].sizes); }

}  // namespace

Tensor FromValues(Device device, const Shape& sizes, const std::vector<float>& values) {
  if (Numel(sizes) != static_cast<std::int64_t>(values.size())) {
    throw std::invalid_argument("tinynet: the number of values does not fit the shape");
  }
  Tensor host = empty({kCpu}, sizes, DType::kFloat);
  std::copy(values.begin(), values.end(), host.data());
  if (device.backend == kCpu) return host;
  Tensor result = empty(device, sizes, DType::kFloat);
  return copy_(result, host);
}

std::vector<float> ToValues(const Tensor& tensor) {
  if (tensor.device().backend == kMeta) throw std::invalid_argument("tinynet: Meta has no data");
  Tensor host = empty({kCpu}, tensor.sizes(), tensor.dtype());
  copy_(host, tensor.WithNode(nullptr));
  return {host.data(), host.data() + host.numel()};
}

KEYWAY_LIBRARY(tinynet_ops, lib) {
  lib.Keys({kCpu, kCuda, kMeta, kAutograd, kAutocast, kLogging});

  // The composite also runs at the Autograd key, so that Autograd sees the two operators inside it.
  lib.Composite<&Linear>(linear, {kAutograd});
  // A default kernel serves only the backends, so add.out is an error on a tensor that needs a
  // gradient.
  lib.Default<&AddOut>(add_out);

  keyway::profiler::SetFlopFormula(matmul, &MatmulFlops);
  keyway::profiler::SetFlopFormula(add, &OneForEachElement);
}

}  // namespace tinynet
