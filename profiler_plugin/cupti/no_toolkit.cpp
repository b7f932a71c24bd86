// What @keyway//:cupti is on a machine without CUDA's headers: it builds, and says so when asked.

#include <cstdint>

#include "absl/base/no_destructor.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/device_tracer.h"

// NOLINTNEXTLINE
#pragma message \
    "keyway is being built without GPU support. Set CUDA_HOME to a folder with the headers of CUDA 12 or 13."

namespace keyway::cupti {
namespace {

class NoToolkit final : public profiler::DeviceTracer {
 public:
  void Start() override {
    throw Error("this program was built without CUDA's headers. Build it with CUDA_HOME set.");
  }
  profiler::DeviceTrace Stop() override { return {}; }
  bool PushExternalId(std::uint64_t /*id*/) noexcept override { return false; }
  void PopExternalId() noexcept override {}
};

}  // namespace

[[gnu::constructor(101)]] void RegisterTracer() {
  static absl::NoDestructor<NoToolkit> tracer;
  [[maybe_unused]] static const bool kOnce =
      (profiler::RegisterDeviceTracer("cuda", *tracer), true);
}

}  // namespace keyway::cupti
