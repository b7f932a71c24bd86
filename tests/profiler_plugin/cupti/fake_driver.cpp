// The fake's CUDA driver, whose devices have an H100's limits. A context is its device's number,
// plus one.

#include <cupti.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "keyway/tests/profiler_plugin/cupti/fake_cupti.h"
#include "keyway/tests/profiler_plugin/cupti/fake_state.h"

namespace fake_cupti {
namespace {

thread_local int current_device = -1;

// Runs `body` between the subscriber's callbacks for an API function, if it has asked for them.
template <class Body>
void WithCallbacks(Call call, const char* name, Body body, std::uint64_t flags = 0) {
  std::unique_lock lock(mutex);
  const CUpti_CallbackFunc callback =
      state.with_callbacks.count(call) != 0 ? state.callback : nullptr;
  cuGraphInstantiateWithFlags_params parameters{nullptr, nullptr, flags};  // A stream is null too.
  CUresult result = CUDA_SUCCESS;
  for (const CUpti_ApiCallbackSite site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    if (site == CUPTI_API_EXIT) body();
    CUpti_CallbackData data{};
    data.callbackSite = site;
    data.functionName = name;
    data.functionParams = &parameters;
    data.functionReturnValue = &result;
    lock.unlock();
    if (callback != nullptr)
      callback(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, static_cast<CUpti_CallbackId>(call), &data);
    lock.lock();
  }
}

}  // namespace

void BeginCapture(bool is_recapture) {
  WithCallbacks(is_recapture ? Call::kBeginRecapture : Call::kBeginCapture,
                is_recapture ? "cuStreamBeginRecaptureToGraph" : "cuStreamBeginCapture_v2",
                [] { state.is_capturing = state.is_driver_initialized = true; });
}

bool EndCapture() {
  bool is_broken = false;
  WithCallbacks(Call::kEndCapture, "cuStreamEndCapture", [&is_broken] {
    state.is_capturing = false;
    is_broken = std::exchange(state.is_capture_broken, false);
  });
  return !is_broken;
}

void Instantiate(bool for_device_launch) {
  WithCallbacks(
      Call::kInstantiate, "cuGraphInstantiateWithFlags", [] { state.is_driver_initialized = true; },
      for_device_launch ? CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH : 0);
}

void Synchronize() {
  const std::scoped_lock lock(mutex);
  for (int device = 0; device < kDevices; ++device) FinishWork(device);
}

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

CUresult cuDeviceGetCount(int* count) {
  const std::scoped_lock lock(mutex);
  *count = kDevices;
  return state.is_driver_initialized ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  return std::strncpy(name, "Fake", size), CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice) { return *bytes = 1 << 30, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int* active) {
  return *active = 1, CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return --state.retained_contexts, CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return current_device = -1, CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ++state.retained_contexts;
  *context =
      reinterpret_cast<CUcontext>(std::intptr_t{device} + 1);  // NOLINT(performance-no-int-to-ptr)
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  current_device = static_cast<int>(reinterpret_cast<std::intptr_t>(context) - 1);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  if (current_device < 0) return CUDA_ERROR_INVALID_CONTEXT;
  const std::scoped_lock lock(mutex);
  state.is_capture_broken |= state.is_capturing;
  ++state.counts.synchronizations;
  if (state.behaviour.wait_error == 0) FinishWork(current_device);
  return static_cast<CUresult>(state.behaviour.wait_error);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  static const std::map<int, int> kValues = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 49152},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 232448},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 233472},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 100}};
  *value = kValues.count(attribute) != 0 ? kValues.at(attribute) : 65536;
  return CUDA_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// NOLINTEND(readability-identifier-naming, readability-named-parameter)

}  // namespace fake_cupti
