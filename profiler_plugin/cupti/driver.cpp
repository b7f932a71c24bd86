#include "keyway/profiler_plugin/cupti/driver.h"

#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <vector>

namespace keyway::cupti {
namespace {

// Calls a function of the driver, if the process has already loaded the driver. cuda.h defines some
// names as macros for a versioned symbol, such as cuCtxPushCurrent_v2, so the name is expanded
// before it is made a string.
#define KEYWAY_NAME_OF(function) #function
#define KEYWAY_DRIVER_CALL(function, ...) \
  CallDriver<decltype(&(function))>(KEYWAY_NAME_OF(function), ##__VA_ARGS__)

template <class Function, class... Args>
CUresult CallDriver(const char* name, Args... args) {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (driver == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
  const auto function = reinterpret_cast<Function>(dlsym(driver, name));
  return function != nullptr ? function(args...) : CUDA_ERROR_NOT_FOUND;
}

std::vector<CUdevice> Devices() {
  int count = 0;
  if (KEYWAY_DRIVER_CALL(cuDeviceGetCount, &count) != CUDA_SUCCESS) return {};
  std::vector<CUdevice> devices(count);
  for (int ordinal = 0; ordinal < count; ++ordinal)
    KEYWAY_DRIVER_CALL(cuDeviceGet, &devices[ordinal], ordinal);
  return devices;
}

CUresult SynchronizePrimaryContext(CUdevice device) {
  unsigned flags = 0;
  int is_active = 0;
  CUresult result = KEYWAY_DRIVER_CALL(cuDevicePrimaryCtxGetState, device, &flags, &is_active);
  if (result != CUDA_SUCCESS || is_active == 0) return result;
  CUcontext context = nullptr;
  result = KEYWAY_DRIVER_CALL(cuDevicePrimaryCtxRetain, &context, device);
  if (result != CUDA_SUCCESS) return result;
  result = KEYWAY_DRIVER_CALL(cuCtxPushCurrent, context);
  if (result == CUDA_SUCCESS) {
    result = KEYWAY_DRIVER_CALL(cuCtxSynchronize);
    KEYWAY_DRIVER_CALL(cuCtxPopCurrent, &context);
  }
  KEYWAY_DRIVER_CALL(cuDevicePrimaryCtxRelease, device);
  return result;
}

DeviceInfo Inspect(CUdevice device) {
  DeviceInfo info;
  std::array<char, 256> name{};
  KEYWAY_DRIVER_CALL(cuDeviceGetName, name.data(), static_cast<int>(name.size() - 1), device);
  info.name = name.data();
  KEYWAY_DRIVER_CALL(cuDeviceTotalMem, &info.memory_bytes, device);
  for (const auto& attribute : kDeviceAttributes) {
    int value = 0;
    KEYWAY_DRIVER_CALL(cuDeviceGetAttribute, &value, attribute.first, device);
    info.attributes.emplace_back(attribute.first, value);
  }
  return info;
}

}  // namespace

int DeviceInfo::Get(CUdevice_attribute attribute) const {
  for (const auto& [which, value] : attributes) {
    if (which == attribute) return value;
  }
  return 0;
}

bool LoadDriver() { return dlopen("libcuda.so.1", RTLD_NOW) != nullptr; }
bool IsDriverInitialized() { return !Devices().empty(); }

std::vector<DeviceInfo> ListDevices() {
  std::vector<DeviceInfo> infos;
  for (const CUdevice device : Devices()) infos.push_back(Inspect(device));
  return infos;
}

CUresult SynchronizeDevices() {
  const std::vector<CUdevice> devices = Devices();
  if (devices.empty()) return CUDA_SUCCESS;
  CUresult first_error = KEYWAY_DRIVER_CALL(cuCtxSynchronize);
  // It is not an error for this thread to have no context.
  if (first_error == CUDA_ERROR_INVALID_CONTEXT) first_error = CUDA_SUCCESS;
  for (const CUdevice device : devices) {
    const CUresult result = SynchronizePrimaryContext(device);
    if (first_error == CUDA_SUCCESS) first_error = result;
  }
  return first_error;
}

}  // namespace keyway::cupti
