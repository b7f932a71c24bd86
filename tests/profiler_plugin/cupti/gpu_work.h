// Real work for gpu_test. Each function returns the microseconds that CUDA's events measured.

#ifndef KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_GPU_WORK_H_
#define KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_GPU_WORK_H_

namespace gpu {

bool IsPresent();

// One kernel named Spin, of some milliseconds, on stream 0 or 1.
double RunKernel(int stream);

// 64 MiB from pinned memory to the device.
double RunCopy();

// A graph of three such kernels, which is captured on the first call.
double RunGraph();

}  // namespace gpu

#endif  // KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_GPU_WORK_H_
