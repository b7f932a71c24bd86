#ifndef KEYWAY_PROFILER_PLUGIN_CUPTI_GRAPH_CAPTURES_H_
#define KEYWAY_PROFILER_PLUGIN_CUPTI_GRAPH_CAPTURES_H_

#include <cupti.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"

namespace keyway::cupti {

// Knows which streams are being captured into CUDA graphs, from CUPTI's callbacks. To wait for a
// device breaks every capture on it, whichever thread is making that.
class GraphCaptures {
 public:
  // The API functions whose callbacks it needs.
  static bool Begins(std::string_view function);
  static bool Ends(std::string_view function);

  // For the entry and the exit of each. Safe on any thread.
  void OnCallback(CUpti_CallbackDomain domain, const CUpti_CallbackData& call) noexcept;

  // Calls `work` at a time when no capture is under way, and holds new ones back until it returns.
  // Returns false if no such time comes within `patience`.
  bool RunBetweenCaptures(std::chrono::milliseconds patience, absl::FunctionRef<void()> work);

  void Clear();

 private:
  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  // The runtime's call and the driver's inside it each have an entry.
  std::multiset<std::pair<CUpti_CallbackDomain, CUstream>> streams_;
  bool is_working_ = false;
  bool is_unsure_ = false;  // There was no memory to note a capture.
};

}  // namespace keyway::cupti

#endif  // KEYWAY_PROFILER_PLUGIN_CUPTI_GRAPH_CAPTURES_H_
