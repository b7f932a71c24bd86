// Real work for gpu_test. RunKernel, RunCopy and RunGraph return the microseconds that CUDA's
// events measured.

#ifndef KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_GPU_WORK_H_
#define KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_GPU_WORK_H_

namespace gpu {

bool IsPresent();

// One kernel named Spin, of some milliseconds, on stream 0 or 1.
double RunKernel(int stream);

// Launches that kernel `count` times, and does not wait.
void StartKernels(int count);

// 64 MiB from pinned memory to the device.
double RunCopy();

// A graph of three such kernels, which is captured on the first call.
double RunGraph();

// One kernel named Nothing, on this thread's own stream, which it then waits for.
void RunNothing();

// The median microseconds that launching that kernel takes the calling thread.
double LaunchCostUs();

// A capture on this thread. Its end says whether it gave a graph that runs.
void BeginCapture();
bool EndCapture();

}  // namespace gpu

#endif  // KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_GPU_WORK_H_
