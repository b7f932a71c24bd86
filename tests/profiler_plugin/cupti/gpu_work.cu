#include <cuda_runtime.h>

#include <cstddef>
#include <stdexcept>

#include "keyway/tests/profiler_plugin/cupti/gpu_work.h"

extern "C" __global__ void Spin() {
  const long long start = clock64();
  while (clock64() - start < 10'000'000) {
  }
}

namespace gpu {
namespace {

constexpr std::size_t kCopyBytes = std::size_t{64} << 20;

void Check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

cudaStream_t Stream(int index) {
  static cudaStream_t streams[2];
  if (streams[index] == nullptr) {
    Check(cudaStreamCreateWithFlags(&streams[index], cudaStreamNonBlocking));
  }
  return streams[index];
}

template <class Work>
double Timed(cudaStream_t stream, Work work) {
  cudaEvent_t events[2];
  for (cudaEvent_t& event : events) Check(cudaEventCreate(&event));
  Check(cudaEventRecord(events[0], stream));
  work();
  Check(cudaEventRecord(events[1], stream));
  Check(cudaEventSynchronize(events[1]));
  float ms = 0;
  Check(cudaEventElapsedTime(&ms, events[0], events[1]));
  for (cudaEvent_t event : events) Check(cudaEventDestroy(event));
  return ms * 1000;
}

}  // namespace

bool IsPresent() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
}

double RunKernel(int index) {
  const cudaStream_t stream = Stream(index);
  return Timed(stream, [stream] { Spin<<<1, 32, 0, stream>>>(); });
}

double RunCopy() {
  static void* host = nullptr;
  static void* device = nullptr;
  if (host == nullptr) Check(cudaMallocHost(&host, kCopyBytes));
  if (device == nullptr) Check(cudaMalloc(&device, kCopyBytes));
  return Timed(Stream(0), [] {
    Check(cudaMemcpyAsync(device, host, kCopyBytes, cudaMemcpyHostToDevice, Stream(0)));
  });
}

double RunGraph() {
  static cudaGraphExec_t executable = nullptr;
  if (executable == nullptr) {
    cudaGraph_t graph = nullptr;
    Check(cudaStreamBeginCapture(Stream(0), cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 3; ++i) Spin<<<1, 32, 0, Stream(0)>>>();
    Check(cudaStreamEndCapture(Stream(0), &graph));
    Check(cudaGraphInstantiate(&executable, graph));
  }
  return Timed(Stream(0), [] { Check(cudaGraphLaunch(executable, Stream(0))); });
}

}  // namespace gpu
