// The CUDA backend: memory, copies and a launch. Everything runs on device 0's default stream.

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

#include "keyway/dispatcher/library.h"
#include "keyway/examples/tinynet/kernels.h"
#include "keyway/examples/tinynet/meta.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/tensor.h"
#include "keyway/profiler_plugin/annotations.h"

namespace tinynet {

void CheckCuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("tinynet: CUDA: ") + cudaGetErrorString(status));
}

template <class Function>
__global__ void ForEachElement(std::int64_t count, Function function) {
  const std::int64_t i = (std::int64_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (i < count) function(i);
}

struct Cuda {
  static constexpr keyway::Key kKey = kCuda;

  template <class Function>
  static void ForEach(std::int64_t count, Function function) {
    constexpr int kThreads = 128;
    if (count == 0) return;
    ForEachElement<<<static_cast<unsigned>((count + kThreads - 1) / kThreads), kThreads>>>(
        count, function);
    CheckCuda(cudaGetLastError());
  }

  static Tensor Empty(Device device, const Shape& sizes, DType dtype) {
    const std::size_t bytes = Numel(sizes) * sizeof(float);
    float* memory = nullptr;
    CheckCuda(cudaMallocAsync(&memory, bytes, nullptr));
    keyway::profiler::ReportAllocation(memory, bytes, 0);
    const std::shared_ptr<float> data(memory, [bytes](float* freed) {
      keyway::profiler::ReportFree(freed, bytes, 0);
      cudaFreeAsync(freed, nullptr);
    });
    CheckCuda(cudaMemsetAsync(memory, 0, bytes));
    return {device, sizes, dtype, data};
  }

  // CUDA outranks CPU, so this kernel handles copies both to and from the device.
  static Tensor& Copy(Tensor& self, const Tensor& source) {
    CheckCuda(cudaMemcpy(meta::Copy(self, source).data(), source.data(),
                         source.numel() * sizeof(float), cudaMemcpyDefault));
    return self;
  }
};

KEYWAY_LIBRARY(tinynet_cuda, lib) {
  lib.Kernel<&Cuda::Empty>(empty, kCuda);
  lib.Kernel<&Cuda::Copy>(copy_, kCuda);
  Kernels<Cuda>::Register(lib);
}

}  // namespace tinynet
