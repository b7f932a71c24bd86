// A minimal new backend. It can only allocate and copy, and one fallback runs every other operator
// on the CPU. The device is simulated: its memory is the host's. As it gains kernels,
// including the key kCheck compares each with the CPU's.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <string>

#include "keyway/dispatcher/bring_up.h"
#include "keyway/dispatcher/library.h"
#include "keyway/examples/tinynet/meta.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/tensor.h"

namespace tinynet {
namespace {

Tensor Empty(Device device, const Shape& sizes, DType dtype) {
  const auto count = static_cast<std::size_t>(Numel(sizes));
  return {device, sizes, dtype,
          std::shared_ptr<float>(new float[count](), std::default_delete<float[]>())};
}

// NPU outranks CPU, so this kernel handles copies both to and from the device.
Tensor& Copy(Tensor& self, const Tensor& source) {
  std::copy_n(source.data(), source.numel(), meta::Copy(self, source).data());
  return self;
}

const keyway::Transfers<Tensor> kTransfers = {
    [](const Tensor& tensor, keyway::Key backend) {
      Tensor moved = empty({backend}, tensor.sizes(), tensor.dtype());
      return Tensor(copy_(moved, tensor));
    },
    [](Tensor& to, const Tensor& from) { copy_(to, from); }, &Tensor::id};

std::string Difference(const Tensor& actual, const Tensor& expected) {
  if (actual.sizes() != expected.sizes()) return "the shapes";
  if (actual.dtype() != expected.dtype()) return "the dtypes";
  const auto is_close = [](float a, float b) {
    if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
    return std::abs(a - b) <= 1e-5F * (1 + std::abs(b));
  };
  const auto [a, b] =
      std::mismatch(actual.data(), actual.data() + actual.numel(), expected.data(), is_close);
  return a == actual.data() + actual.numel()
             ? ""
             : std::to_string(*a) + " against " + std::to_string(*b);
}

}  // namespace

KEYWAY_LIBRARY(tinynet_npu, lib) {
  lib.Kernel<&Empty>(empty, kNpu);
  lib.Kernel<&Copy>(copy_, kNpu);
  lib.Fallback(kNpu, keyway::FallBackTo(kCpu, kTransfers));
  lib.Fallback(kCheck, keyway::CompareWith<Tensor>(kCpu, kTransfers, &Difference));
}

}  // namespace tinynet
