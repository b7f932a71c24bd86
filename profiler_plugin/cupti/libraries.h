// CUPTI and the CUDA driver, loaded when first needed and never unloaded: CUPTI keeps pointers to
// our functions.

#ifndef KEYWAY_PROFILER_PLUGIN_CUPTI_LIBRARIES_H_
#define KEYWAY_PROFILER_PLUGIN_CUPTI_LIBRARIES_H_

#include <cupti.h>

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace keyway::cupti {

struct Cupti {
  // From $KEYWAY_CUPTI_LIBRARY if that is set, and otherwise from the loader's path or the toolkit
  // that this was built with. Throws if there is none.
  static Cupti Load();

  std::string Describe(CUptiResult result) const;

  decltype(&cuptiGetVersion) get_version;
  decltype(&cuptiGetResultString) get_result_string;
  decltype(&cuptiGetCallbackName) get_callback_name;
  decltype(&cuptiSubscribe) subscribe;
  decltype(&cuptiUnsubscribe) unsubscribe;
  decltype(&cuptiSetThreadIdType) set_thread_id_type;
  decltype(&cuptiActivityRegisterTimestampCallback) register_timestamp_callback;
  decltype(&cuptiActivityRegisterCallbacks) register_callbacks;
  decltype(&cuptiActivityEnable) enable;
  decltype(&cuptiActivityDisable) disable;
  decltype(&cuptiActivityFlushAll) flush_all;
  decltype(&cuptiActivityGetNextRecord) get_next_record;
  decltype(&cuptiActivityGetNumDroppedRecords) get_dropped_records;
  decltype(&cuptiActivityPushExternalCorrelationId) push_external_id;
  decltype(&cuptiActivityPopExternalCorrelationId) pop_external_id;
};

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
};

// Waits for this thread's context and for each device's primary one, if it is in use, and returns
// the devices. It starts nothing: in a process that has not initialised CUDA, there are none.
std::vector<DeviceInfo> SynchronizeDevices();

}  // namespace keyway::cupti

#endif  // KEYWAY_PROFILER_PLUGIN_CUPTI_LIBRARIES_H_
