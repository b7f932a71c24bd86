#include "keyway/profiler_plugin/cupti/graphs.h"

#include <cupti.h>

#include <cstdint>
#include <cstring>
#include <mutex>
#include <new>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"

namespace keyway::cupti {

namespace {

constexpr std::string_view kInstantiate = "cuGraphInstantiateWith";

bool Begins(std::string_view function) {
  return absl::StrContains(function, "StreamBeginCapture") ||
         absl::StrContains(function, "StreamBeginRecapture");
}

// The flags of cuGraphInstantiateWithFlags or cuGraphInstantiateWithParams, which the runtime calls
// too.
std::uint64_t FlagsOf(const CUpti_CallbackData& call) {
  if (absl::StrContains(call.functionName, "Flags"))
    return static_cast<const cuGraphInstantiateWithFlags_params*>(call.functionParams)->flags;
  const auto* const given =
      static_cast<const cuGraphInstantiateWithParams_params*>(call.functionParams)
          ->instantiateParams;
  return given != nullptr ? given->flags : 0;
}

}  // namespace

bool Graphs::Watches(std::string_view function) {
  return Begins(function) || absl::StrContains(function, "StreamEndCapture") ||
         absl::StartsWith(function, kInstantiate);
}

void Graphs::OnCallback(CUpti_CallbackDomain domain, const CUpti_CallbackData& call) noexcept {
  if (absl::StartsWith(call.functionName, kInstantiate)) {
    if ((FlagsOf(call) & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0)
      is_any_for_devices_ = true;
    return;
  }
  // The stream is the first parameter of each of the others, and both APIs return 0 for
  // success.
  CUstream stream = nullptr;
  std::memcpy(static_cast<void*>(&stream), call.functionParams, sizeof(CUstream));
  const bool begins = Begins(call.functionName);
  std::unique_lock lock(mutex_);
  if (call.callbackSite == CUPTI_API_ENTER) {
    if (!begins) return;
    changed_.wait(lock, [this] { return !is_working_; });
    try {
      streams_.emplace(domain, stream);
    } catch (const std::bad_alloc&) {
      is_unsure_ = true;
    }
    return;
  }
  int result = 0;
  std::memcpy(&result, call.functionReturnValue, sizeof(result));
  // The stream is still being captured if a begin succeeded, or if an end came from the wrong
  // thread.
  const bool goes_on = begins ? result == 0 : result == CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  if (const auto found = streams_.find({domain, stream}); !goes_on && found != streams_.end())
    streams_.erase(found);
}

bool Graphs::RunUnlessCapturing(absl::FunctionRef<void()> work) {
  std::unique_lock lock(mutex_);
  if (is_unsure_ || !streams_.empty()) return false;
  is_working_ = true;
  lock.unlock();
  const absl::Cleanup done = [&] {
    lock.lock();
    is_working_ = false;
    changed_.notify_all();
  };
  work();
  return true;
}

void Graphs::Clear() {
  const std::scoped_lock lock(mutex_);
  streams_.clear();
  is_unsure_ = false;
  is_any_for_devices_ = false;
}

}  // namespace keyway::cupti
