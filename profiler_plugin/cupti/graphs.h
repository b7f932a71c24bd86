#ifndef KEYWAY_PROFILER_PLUGIN_CUPTI_GRAPHS_H_
#define KEYWAY_PROFILER_PLUGIN_CUPTI_GRAPHS_H_

#include <cupti.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"

namespace keyway::cupti {

// Tracks the program's CUDA graphs, from CUPTI's callbacks. Synchronising a device invalidates
// every graph capture on it, on any thread, so the tracer may do that only while there is none.
class Graphs {
 public:
  // Whether the API function with this name begins or ends a capture, or instantiates a graph.
  static bool Watches(std::string_view function);

  // Call this at the entry to each such function, and at its exit. Safe on any thread.
  void OnCallback(CUpti_CallbackDomain domain, const CUpti_CallbackData& call) noexcept;

  // Calls `work`, and holds new captures back until it returns. Returns false instead if a capture
  // is under way.
  bool RunUnlessCapturing(absl::FunctionRef<void()> work);

  // Whether a capture is under way that began while the callbacks were on.
  bool IsCapturing() {
    return !RunUnlessCapturing([] {});
  }

  // Whether a graph has been instantiated so that a device can launch it.
  bool is_any_for_devices() const { return is_any_for_devices_; }

  void Clear();

 private:
  std::atomic<bool> is_any_for_devices_{false};
  // Guards the rest. The condition variable needs a std::mutex, which clang cannot check, so the
  // fields have no annotations.
  std::mutex mutex_;
  std::condition_variable changed_;
  // The streams being captured. A runtime call and the driver call inside it each add an entry.
  std::multiset<std::pair<CUpti_CallbackDomain, CUstream>> streams_;
  bool is_working_ = false;  // RunUnlessCapturing is running its `work`.
  bool is_unsure_ = false;   // There was no memory to note a capture.
};

}  // namespace keyway::cupti

#endif  // KEYWAY_PROFILER_PLUGIN_CUPTI_GRAPHS_H_
