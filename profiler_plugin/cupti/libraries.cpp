#include "keyway/profiler_plugin/cupti/libraries.h"

#include <cupti.h>
#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"

namespace keyway::cupti {
namespace {

template <class Function>
void Find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) throw Error(absl::StrCat(name, " is missing. Use CUDA 12 or later."));
}

void* OpenCupti() {
  // The records that we read are laid out alike in CUDA 12 and 13.
  const std::string ours = absl::StrCat("libcupti.so.", CUDA_VERSION / 1000);
  std::vector<std::string> names = {ours, absl::StrCat(KEYWAY_CUPTI_DIR "/", ours),
                                    "libcupti.so.13", "libcupti.so.12", "libcupti.so"};
  const char* const chosen = secure_getenv("KEYWAY_CUPTI_LIBRARY");
  if (chosen != nullptr && *chosen != '\0') names = {chosen};
  // One that the process already has comes first, since two would not know of each other.
  for (const int only_loaded : {RTLD_NOLOAD, 0}) {
    for (const std::string& name : names) {
      if (void* const library = dlopen(name.c_str(), RTLD_NOW | only_loaded)) return library;
    }
  }
  throw Error(absl::StrCat("cannot load ", names[0], ". Put its folder in LD_LIBRARY_PATH, or its ",
                           "path in KEYWAY_CUPTI_LIBRARY."));
}

// Calls a function of the driver, and returns whether it succeeded. The header turns some names
// into those of their versions, such as cuCtxPushCurrent_v2, so the name is expanded first.
#define KEYWAY_NAME_OF(function) #function
#define KEYWAY_DRIVER_CALL(driver, function, ...) \
  CallDriver<decltype(&(function))>(driver, KEYWAY_NAME_OF(function), ##__VA_ARGS__)

template <class Function, class... Args>
bool CallDriver(void* driver, const char* name, Args... args) {
  const auto function = reinterpret_cast<Function>(dlsym(driver, name));
  return function != nullptr && function(args...) == CUDA_SUCCESS;
}

void SynchronizePrimaryContext(void* driver, CUdevice device) {
  unsigned flags = 0;
  int is_active = 0;
  CUcontext context = nullptr;
  if (!KEYWAY_DRIVER_CALL(driver, cuDevicePrimaryCtxGetState, device, &flags, &is_active) ||
      is_active == 0 || !KEYWAY_DRIVER_CALL(driver, cuDevicePrimaryCtxRetain, &context, device)) {
    return;
  }
  if (KEYWAY_DRIVER_CALL(driver, cuCtxPushCurrent, context)) {
    KEYWAY_DRIVER_CALL(driver, cuCtxSynchronize);
    KEYWAY_DRIVER_CALL(driver, cuCtxPopCurrent, &context);
  }
  KEYWAY_DRIVER_CALL(driver, cuDevicePrimaryCtxRelease, device);
}

DeviceInfo Inspect(void* driver, CUdevice device) {
  DeviceInfo info;
  std::array<char, 256> name{};
  KEYWAY_DRIVER_CALL(driver, cuDeviceGetName, name.data(), static_cast<int>(name.size() - 1),
                     device);
  info.name = name.data();
  KEYWAY_DRIVER_CALL(driver, cuDeviceTotalMem, &info.memory_bytes, device);
  for (const auto& attribute : kDeviceAttributes) {
    int value = 0;
    KEYWAY_DRIVER_CALL(driver, cuDeviceGetAttribute, &value, attribute.first, device);
    info.attributes.emplace_back(attribute.first, value);
  }
  return info;
}

}  // namespace

Cupti Cupti::Load() {
  void* const library = OpenCupti();
  Cupti api{};
  Find(library, "cuptiGetVersion", api.get_version);
  Find(library, "cuptiGetResultString", api.get_result_string);
  Find(library, "cuptiGetCallbackName", api.get_callback_name);
  Find(library, "cuptiSubscribe", api.subscribe);
  Find(library, "cuptiUnsubscribe", api.unsubscribe);
  Find(library, "cuptiSetThreadIdType", api.set_thread_id_type);
  Find(library, "cuptiActivityRegisterTimestampCallback", api.register_timestamp_callback);
  Find(library, "cuptiActivityRegisterCallbacks", api.register_callbacks);
  Find(library, "cuptiActivityEnable", api.enable);
  Find(library, "cuptiActivityDisable", api.disable);
  Find(library, "cuptiActivityFlushAll", api.flush_all);
  Find(library, "cuptiActivityGetNextRecord", api.get_next_record);
  Find(library, "cuptiActivityGetNumDroppedRecords", api.get_dropped_records);
  Find(library, "cuptiActivityPushExternalCorrelationId", api.push_external_id);
  Find(library, "cuptiActivityPopExternalCorrelationId", api.pop_external_id);
  return api;
}

std::string Cupti::Describe(CUptiResult result) const {
  const char* text = nullptr;
  if (get_result_string(result, &text) == CUPTI_SUCCESS && text != nullptr) return text;
  return absl::StrCat("error ", result);
}

int DeviceInfo::Get(CUdevice_attribute attribute) const {
  for (const auto& [which, value] : attributes) {
    if (which == attribute) return value;
  }
  return 0;
}

std::vector<DeviceInfo> SynchronizeDevices() {
  std::vector<DeviceInfo> devices;
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  int count = 0;
  if (driver == nullptr || !KEYWAY_DRIVER_CALL(driver, cuDeviceGetCount, &count)) return devices;
  KEYWAY_DRIVER_CALL(driver, cuCtxSynchronize);  // Fails harmlessly if this thread has no context.
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    if (!KEYWAY_DRIVER_CALL(driver, cuDeviceGet, &device, ordinal)) break;
    SynchronizePrimaryContext(driver, device);
    devices.push_back(Inspect(driver, device));
  }
  return devices;
}

}  // namespace keyway::cupti
