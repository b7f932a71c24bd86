#include "keyway/profiler_plugin/cupti/graph_captures.h"

#include <cupti.h>

#include <chrono>
#include <cstring>
#include <mutex>
#include <new>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"

namespace keyway::cupti {

bool GraphCaptures::Begins(std::string_view function) {
  return absl::StrContains(function, "StreamBeginCapture");
}
bool GraphCaptures::Ends(std::string_view function) {
  return absl::StrContains(function, "StreamEndCapture");
}

void GraphCaptures::OnCallback(CUpti_CallbackDomain domain,
                               const CUpti_CallbackData& call) noexcept {
  // The stream is the first parameter of each of these functions, and both APIs return 0 for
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
  changed_.notify_all();
}

bool GraphCaptures::RunBetweenCaptures(std::chrono::milliseconds patience,
                                       absl::FunctionRef<void()> work) {
  std::unique_lock lock(mutex_);
  if (is_unsure_ || !changed_.wait_for(lock, patience, [this] { return streams_.empty(); }))
    return false;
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

void GraphCaptures::Clear() {
  const std::scoped_lock lock(mutex_);
  streams_.clear();
  is_unsure_ = false;
}

}  // namespace keyway::cupti
