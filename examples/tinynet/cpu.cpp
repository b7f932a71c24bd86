// The CPU backend: memory, copies and a loop.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <new>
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

std::atomic<std::int64_t> allocated_bytes{0};

// With the total, a profile that begins late can tell how much was allocated before it.
Tensor Empty(Device device, const Shape& sizes, DType dtype) {
  namespace kp = keyway::profiler;
  const std::int64_t bytes = Numel(sizes) * std::int64_t{sizeof(float)};
  const auto release = [bytes](const float* data) {
    kp::ReportFree(data, bytes, kp::kHost, {allocated_bytes -= bytes});
    delete[] data;
  };
  auto* const memory = new (std::nothrow) float[Numel(sizes)]();
  if (memory == nullptr) {
    kp::ReportOutOfMemory(bytes);
    throw std::bad_alloc();
  }
  kp::ReportAllocation(memory, bytes, kp::kHost, {allocated_bytes += bytes});
  return {device, sizes, dtype, std::shared_ptr<float>(memory, release)};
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
