// The CPU backend: memory, copies and a loop.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/examples/tinynet/kernels.h"
#include "keyway/examples/tinynet/meta.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/tensor.h"
#include "keyway/profiler_plugin/annotations.h"

namespace tinynet {
namespace {

struct Cpu {
  static constexpr keyway::Key kKey = kCpu;

  template <class Function>
  static void ForEach(std::int64_t count, Function function) {
    for (std::int64_t i = 0; i < count; ++i) function(i);
  }
};

Tensor Empty(Device device, const Shape& sizes, DType dtype) {
  const auto count = static_cast<std::size_t>(Numel(sizes));
  const auto release = [count](const float* data) {
    keyway::profiler::ReportFree(data, count * sizeof(float));
    delete[] data;
  };
  const std::shared_ptr<float> data(new float[count](), release);
  keyway::profiler::ReportAllocation(data.get(), count * sizeof(float));
  return {device, sizes, dtype, data};
}

Tensor& Copy(Tensor& self, const Tensor& source) {
  std::copy_n(source.data(), source.numel(), meta::Copy(self, source).data());
  return self;
}

void Scale(const std::vector<Tensor>& tensors, float factor) {
  for (const Tensor& tensor : tensors) {
    std::for_each_n(tensor.data(), tensor.numel(), [factor](float& value) { value *= factor; });
  }
}

}  // namespace

KEYWAY_LIBRARY(tinynet_cpu, lib) {
  lib.Kernel<&Empty>(empty, kCpu);
  lib.Kernel<&Copy>(copy_, kCpu);
  lib.Kernel<&Scale>(scale_, kCpu);
  Kernels<Cpu>::Register(lib);
}

}  // namespace tinynet
