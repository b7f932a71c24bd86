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

// Tracks which streams are being captured into CUDA graphs, from CUPTI's callbacks. Synchronising a
// device invalidates every graph capture on it, on any thread, so the tracer must wait for a time
// when there is none.
class GraphCaptures {
 public:
  // Whether the API function with this name begins or ends a graph capture.
  static bool Begins(std::string_view function);
  static bool Ends(std::string_view function);

  // Call this at the entry to each such function, and at its exit. Safe on any thread.
  void OnCallback(CUpti_CallbackDomain domain, const CUpti_CallbackData& call) noexcept;

  // Calls `work` at a time when no capture is under way, and holds new ones back until it returns.
  // Returns false if no such time comes within `patience`.
  bool RunBetweenCaptures(std::chrono::milliseconds patience, absl::FunctionRef<void()> work);

  void Clear();

 private:
  // Guards the rest. The condition variable needs a std::mutex, which clang cannot check, so the
  // fields have no annotations.
  std::mutex mutex_;
  std::condition_variable changed_;
  // The streams being captured. A runtime call and the driver call inside it each add an entry.
  std::multiset<std::pair<CUpti_CallbackDomain, CUstream>> streams_;
  bool is_working_ = false;  // RunBetweenCaptures is running its `work`.
  bool is_unsure_ = false;   // There was no memory to note a capture.
};

}  // namespace keyway::cupti

#endif  // KEYWAY_PROFILER_PLUGIN_CUPTI_GRAPH_CAPTURES_H_
