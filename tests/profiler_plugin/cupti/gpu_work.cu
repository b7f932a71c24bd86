#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <stdexcept>
#include <vector>

#include "keyway/tests/profiler_plugin/cupti/gpu_work.h"

extern "C" __global__ void Spin() {
  const long long start = clock64();
  while (clock64() - start < 10'000'000) {
  }
}

extern "C" __global__ void Nothing() {}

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

void StartKernels(int count) {
  for (int i = 0; i < count; ++i) Spin<<<1, 32, 0, Stream(0)>>>();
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

void RunNothing() {
  Nothing<<<1, 32, 0, cudaStreamPerThread>>>();
  Check(cudaStreamSynchronize(cudaStreamPerThread));
}

double LaunchCostUs() {
  constexpr int kLaunches = 100;
  std::vector<double> samples(101);
  for (double& us : samples) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kLaunches; ++i) Nothing<<<1, 32, 0, cudaStreamPerThread>>>();
    us =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    Check(cudaStreamSynchronize(cudaStreamPerThread));
  }
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2] / kLaunches;
}

void BeginCapture() {
  Check(cudaStreamBeginCapture(Stream(1), cudaStreamCaptureModeThreadLocal));
  Nothing<<<1, 32, 0, Stream(1)>>>();
}

bool EndCapture() {
  Nothing<<<1, 32, 0, Stream(1)>>>();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  return cudaStreamEndCapture(Stream(1), &graph) == cudaSuccess &&
         cudaGraphInstantiate(&executable, graph) == cudaSuccess &&
         cudaGraphLaunch(executable, Stream(1)) == cudaSuccess &&
         cudaStreamSynchronize(Stream(1)) == cudaSuccess;
}

}  // namespace gpu
