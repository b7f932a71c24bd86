// What the fake CUPTI and the fake driver share.

#ifndef KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_FAKE_STATE_H_
#define KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_FAKE_STATE_H_

#include <cupti.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "keyway/tests/profiler_plugin/cupti/fake_cupti.h"

namespace fake_cupti {

using Bytes = std::vector<std::uint8_t>;
inline constexpr int kDevices = 2;

struct Buffer {
  std::uint8_t* data;
  std::size_t size;
  std::size_t used;
};

struct State {
  Behaviour behaviour;
  std::vector<std::string> violations;
  bool is_driver_initialized = false;
  bool is_subscribed = false;
  bool has_system_thread_ids = false;
  CUpti_TimestampCallbackFunc clock = nullptr;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::set<int> enabled;
  std::uint32_t correlation = 0;
  std::set<std::string> names;
  std::map<std::uint32_t, std::vector<Bytes>> running;  // By device.
  std::vector<Bytes> ready;
  std::size_t dropped = 0;
  int retained_contexts = 0;
  CUpti_CallbackFunc callback = nullptr;
  std::set<Call> with_callbacks;
  std::set<Call> switched_off;
  std::vector<Buffer> buffers;  // Those that it holds.
  Buffer with_running_work{};   // The one that a flush which is not forced holds back.
  int polls = 0;
  bool is_capturing = false;
  bool is_capture_broken = false;
  Counts counts;
};

inline std::mutex mutex;
inline State state;

// Under the lock.
inline void FinishWork(int device) {
  for (Bytes& record : state.running[device]) state.ready.push_back(std::move(record));
  state.running.erase(device);
}

}  // namespace fake_cupti

#endif  // KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_FAKE_STATE_H_
