// The tracer's calls to the CUDA driver. They never initialise the driver, so a process that has
// not initialised CUDA appears to have no devices.

#ifndef KEYWAY_PROFILER_PLUGIN_CUPTI_DRIVER_H_
#define KEYWAY_PROFILER_PLUGIN_CUPTI_DRIVER_H_

#include <cuda.h>

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace keyway::cupti {

struct DeviceInfo {
  int Get(CUdevice_attribute attribute) const;

  std::string name;
  std::size_t memory_bytes = 0;
  std::vector<std::pair<CUdevice_attribute, int>> attributes;
};

// The attributes that a DeviceInfo has, under Kineto's names for them.
inline constexpr std::pair<CUdevice_attribute, const char*> kDeviceAttributes[] = {
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, "computeMajor"},
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, "computeMinor"},
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, "maxThreadsPerBlock"},
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, "maxThreadsPerMultiprocessor"},
    {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, "regsPerBlock"},
    {CU_DEVICE_ATTRIBUTE_WARP_SIZE, "warpSize"},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, "sharedMemPerBlock"},
    {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, "numSms"},
    {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, "regsPerMultiprocessor"},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, "sharedMemPerBlockOptin"},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, "sharedMemPerMultiprocessor"},
    {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, "reservedSharedMemPerBlock"},
};

// Loads the driver's library, and returns false if the machine has none.
bool LoadDriver();
bool IsDriverInitialized();

std::vector<DeviceInfo> ListDevices();

// Waits for this thread's context and for each device's primary one, if that is in use. Returns the
// first error, or CUDA_SUCCESS.
CUresult SynchronizeDevices();

}  // namespace keyway::cupti

#endif  // KEYWAY_PROFILER_PLUGIN_CUPTI_DRIVER_H_
