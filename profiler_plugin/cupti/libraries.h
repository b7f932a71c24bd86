// Finds and loads the CUPTI library. It is loaded when first needed and never unloaded, since it
// keeps pointers to our functions.

#ifndef KEYWAY_PROFILER_PLUGIN_CUPTI_LIBRARIES_H_
#define KEYWAY_PROFILER_PLUGIN_CUPTI_LIBRARIES_H_

#include <cupti.h>

#include <cstdint>
#include <string>

namespace keyway::cupti {

// The functions of the loaded library.
struct Cupti {
  // Loads $KEYWAY_CUPTI_LIBRARY if that is set, and otherwise searches as docs/gpu.md describes.
  // Throws Error if no library can be loaded.
  static Cupti Load();

  // The result's name, and what a user can do about it if that is known.
  std::string Describe(CUptiResult result) const;

  // An API function's name as Kineto gives it, or "" if there is none with this id.
  std::string NameOf(bool is_driver, std::uint32_t id) const;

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

  // Each of these is null if the library lacks it. The first two came with CUDA 12.5.
  CUptiResult (*enable_runtime_call)(CUpti_CallbackId id, std::uint8_t is_on);
  CUptiResult (*enable_driver_call)(CUpti_CallbackId id, std::uint8_t is_on);
  decltype(&cuptiEnableCallback) enable_callback;
  decltype(&cuptiFinalize) finalize;

  bool needs_driver;  // Whether it is NVIDIA's own library.
};

}  // namespace keyway::cupti

#endif  // KEYWAY_PROFILER_PLUGIN_CUPTI_LIBRARIES_H_
