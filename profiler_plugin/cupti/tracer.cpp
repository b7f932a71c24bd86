// The DeviceTracer for "cuda". Linking this file registers it, and loads nothing.

#include <cupti.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/cupti/buffers.h"
#include "keyway/profiler_plugin/cupti/driver.h"
#include "keyway/profiler_plugin/cupti/graphs.h"
#include "keyway/profiler_plugin/cupti/libraries.h"
#include "keyway/profiler_plugin/cupti/records.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/support/fork_handlers.h"
#include "keyway/support/helper_thread.h"
#include "keyway/support/try.h"

namespace keyway::cupti {
namespace {

// The steady clock is CLOCK_MONOTONIC, in which a DeviceTracer reports.
std::int64_t MonotonicNs() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Before CUDA 12.9, CUPTI can crash if it is refused a buffer.
constexpr std::uint32_t kMinVersionAllowingNullBuffer = 27;
// Before CUDA 13.1 Update 1, CUPTI can link a graph's kernels to the wrong launch in any session
// but the process's first.
constexpr std::uint32_t kMinVersionLinkingGraphsAgain = 130101;
// Far above the ids of either API's functions, to which each release adds some.
constexpr std::uint32_t kFunctionIdLimit = 2048;

constexpr CUpti_ActivityKind kKinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                         CUPTI_ACTIVITY_KIND_MEMCPY,
                                         CUPTI_ACTIVITY_KIND_MEMCPY2,
                                         CUPTI_ACTIVITY_KIND_MEMSET,
                                         CUPTI_ACTIVITY_KIND_RUNTIME,
                                         CUPTI_ACTIVITY_KIND_DRIVER,
                                         CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION};

bool HasGraphWork(const ParsedBuffer& parsed) {
  return std::any_of(parsed.descriptions.begin(), parsed.descriptions.end(),
                     [](const auto& entry) { return entry.first.graph != 0; });
}

class Tracer final : public profiler::DeviceTracer {
 public:
  // Never destroyed: CUPTI may call back during exit.
  static Tracer& Get() {
    static absl::NoDestructor<Tracer> tracer;
    return *tracer;
  }

  void Configure(const profiler::DeviceOptions& options) override {
    options_ = options;
    if (options.tear_down) may_detach_ = true;
  }

  void Start() override {
    if (is_forked_) throw Error(kForkedText);
    if (!cupti_) {
      cupti_ = Cupti::Load();
      static constexpr support::ForkHandlers kHandlers = {
          nullptr, nullptr, [] { Get().is_forked_ = Get().session_count_ > 0; }};
      support::SetForkHandlers(support::ForkStage::kDevice, kHandlers);
    }
    is_detached_ = false;
    // Without a driver, CUPTI 13.2 overflows the stack in any call, even for its version.
    if (cupti_->needs_driver && !LoadDriver())
      throw Error(
          "there is no usable NVIDIA driver, since libcuda.so.1 cannot be loaded; check "
          "nvidia-smi.");
    cupti_->get_version(&version_);
    graphs_.Clear();
    warnings_.clear();
    Check("cuptiSubscribe", cupti_->subscribe(&subscriber_, &OnCall, nullptr));
    ++session_count_;
    absl::Cleanup undo = [this] { static_cast<void>(Finish()); };
    buffers_.StartCollecting(version_ >= kMinVersionAllowingNullBuffer);
    Warn("Calls outside every operator may be on the wrong thread: cuptiSetThreadIdType",
         cupti_->set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM));
    Check("cuptiActivityRegisterTimestampCallback", cupti_->register_timestamp_callback([] {
      return static_cast<std::uint64_t>(MonotonicNs());
    }));
    Check("cuptiActivityRegisterCallbacks", cupti_->register_callbacks(&OnRequest, &OnComplete));
    for (const CUpti_ActivityKind kind : kKinds) {
      Check("cuptiActivityEnable", cupti_->enable(kind));
      enabled_.push_back(kind);
    }
    ChooseFunctions(false, cupti_->enable_runtime_call);
    ChooseFunctions(true, cupti_->enable_driver_call);
    sees_all_graphs_ = cupti_->enable_callback != nullptr && !IsDriverInitialized();
    helper_.emplace("cupti", bell_, [this] { LookAfterSession(); });
    std::move(undo).Cancel();
  }

  profiler::DeviceTrace Stop() override {
    helper_.reset();
    if (is_forked_) throw Error(kForkedText);
    const std::int64_t stop_ns = MonotonicNs();
    absl::Cleanup undo = [this] { static_cast<void>(Finish()); };
    buffers_.MarkStop(stop_ns);
    const Wait wait = WaitForDevices(stop_ns);
    if (std::vector<DeviceInfo> devices = ListDevices(); !devices.empty())
      devices_ = std::move(devices);
    std::move(undo).Cancel();
    const Buffers::Collected collected = Finish();
    WarnOfGaps(collected, wait);
    profiler::DeviceTrace trace = Join(*cupti_, collected.buffers, devices_, stop_ns);
    if (options_.tear_down) TearDown(wait == Wait::kDone && !graphs_.IsCapturing());
    trace.dropped_records += collected.dropped;
    trace.warnings = std::move(warnings_);
    return trace;
  }

  bool PushExternalId(std::uint64_t id) noexcept override {
    return WhileAttached([&] { return cupti_->push_external_id(kExternalKind, id); });
  }
  void PopExternalId() noexcept override {
    std::uint64_t id = 0;
    WhileAttached([&] { return cupti_->pop_external_id(kExternalKind, &id); });
  }

 private:
  enum class Wait : unsigned char { kDone, kNotDone, kTimedOut };

  static constexpr const char* kStillRunning = "GPU work that was still running is missing: ";
  static constexpr const char* kForkedText =
      "CUPTI does not survive a fork. Fork before the first GPU session, or use exec.";

  void Check(std::string_view call, CUptiResult result) const {
    if (result != CUPTI_SUCCESS)
      throw Error(absl::StrCat(call, " gave ", cupti_->Describe(result), "."));
  }
  void Warn(std::string_view call, CUptiResult result) {
    if (result != CUPTI_SUCCESS)
      warnings_.push_back(absl::StrCat(call, " gave ", cupti_->Describe(result), "."));
  }

  // Any call after cuptiFinalize may start CUPTI up again, and events that were open at the stop
  // still end. A thread counts itself in and then tests the flag, and TearDown does the reverse.
  // All four accesses are sequentially consistent, so at least one of them sees the other.
  template <class Call>
  bool WhileAttached(Call call) noexcept {
    if (is_forked_) return false;
    const bool is_counted = may_detach_.load(std::memory_order_relaxed);
    if (is_counted) ++callers_;
    const bool has_succeeded = !is_detached_ && call() == CUPTI_SUCCESS;
    if (is_counted) --callers_;
    return has_succeeded;
  }

  void TearDown(bool is_idle) {
    if (!is_idle || cupti_->finalize == nullptr)
      return static_cast<void>(warnings_.emplace_back(
          "CUPTI was not torn down, which is safe only once the devices are idle."));
    is_detached_ = true;
    while (callers_ > 0) std::this_thread::yield();
    Warn("CUPTI was not torn down: cuptiFinalize", cupti_->finalize());
  }

  void WarnOfGaps(const Buffers::Collected& collected, Wait wait) {
    const auto warn = [this](bool applies, const auto&... words) {
      if (applies) warnings_.push_back(absl::StrCat(words...));
    };
    // A program that goes on launching may never be idle. If work of the session is unfinished all
    // the same, its records show that.
    warn(wait == Wait::kTimedOut && !collected.has_late_calls, kStillRunning,
         "it had not finished after ten seconds. Synchronise the devices before stopping.");
    const bool has_graphs =
        std::any_of(collected.buffers.begin(), collected.buffers.end(), &HasGraphWork);
    warn(has_graphs && session_count_ > 1 && version_ < kMinVersionLinkingGraphsAgain,
         "The kernels of CUDA graphs may be under the wrong operators: before CUDA 13.1 Update 1, "
         "CUPTI links them well only in a process's first GPU session. Use one session, or a "
         "newer libcupti.");
    // CUPTI has no record for the kernels of such a graph. Only a kernel that is itself in a graph
    // can launch one.
    warn(has_graphs && (!sees_all_graphs_ || graphs_.is_any_for_devices()),
         "If any CUDA graph was launched from the device, its work is missing.");
    warn(collected.unread_buffers > 0, "GPU activity is missing: memory ran out while reading ",
         collected.unread_buffers, " of CUPTI's buffers. Record fewer steps.");
    warn(
        collected.unread_bytes > 0, "GPU activity is missing: up to ", collected.unread_bytes,
        " bytes of CUPTI's records, of 40 to 250 bytes each, came after one that was not complete. "
        "Let the devices finish before stopping.");
  }

  // Switches off the records of one API's noisy functions, and enables callbacks for graphs. Call
  // it after enabling the activity kinds, since enabling a kind switches all its functions on.
  void ChooseFunctions(bool is_driver, decltype(Cupti::enable_driver_call) enable_records) const {
    if (enable_records == nullptr && cupti_->enable_callback == nullptr) return;
    for (std::uint32_t id = 1; id < kFunctionIdLimit; ++id) {
      const std::string name = cupti_->NameOf(is_driver, id);
      if (enable_records != nullptr && IsNoise(name, is_driver)) enable_records(id, 0);
      if (cupti_->enable_callback != nullptr && Graphs::Watches(name)) {
        cupti_->enable_callback(
            1, subscriber_, is_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API,
            id);
      }
    }
  }

  // Runs ten times a second on the helper thread.
  void LookAfterSession() noexcept {
    if (is_forked_) return;
    // CUPTI keeps a thread's buffer until it is full, even if the thread has exited. This flush
    // returns only buffers whose records are all complete, and waits for no device.
    if (buffers_.AreManyLent()) cupti_->flush_all(0);
    // List the devices early. If the session stops at exit, the driver may have shut down by then.
    if (devices_.empty()) support::Try(nullptr, [this] { devices_ = ListDevices(); });
  }

  // Synchronising the devices would break any graph capture, so it is done only if there is sure to
  // be none. CUDA has no way to ask for a capture that began before the session.
  Wait WaitForDevices(std::int64_t stop_ns) {
    if (!options_.wait_at_stop) return Wait::kNotDone;
    CUresult result = CUDA_SUCCESS;
    if (!sees_all_graphs_ ||
        !graphs_.RunUnlessCapturing([&result] { result = SynchronizeDevices(); }))
      return WaitForRecords(stop_ns);
    if (result == CUDA_SUCCESS) return Wait::kDone;
    warnings_.push_back(
        absl::StrCat(kStillRunning, "waiting for a device gave CUDA error ", result, "."));
    return Wait::kNotDone;
  }

  // Waits without a call to CUDA. A flush that is not forced returns a buffer only once all the
  // work in it has finished. Later buffers are not waited for, since other threads may go on
  // launching.
  Wait WaitForRecords(std::int64_t stop_ns) {
    // The last flush reports an error.
    if (cupti_->flush_all(0) != CUPTI_SUCCESS) return Wait::kNotDone;
    buffers_.MarkLastLoan();
    while (buffers_.IsAnyOfSessionLent()) {
      if (MonotonicNs() > stop_ns + 10'000'000'000) return Wait::kTimedOut;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      cupti_->flush_all(0);
    }
    return Wait::kDone;
  }

  // Disables tracing, flushes CUPTI's buffers, and returns all that was collected.
  Buffers::Collected Finish() {
    std::size_t dropped = 0;
    CUptiResult flushed = CUPTI_SUCCESS;
    for (const CUpti_ActivityKind kind : enabled_) cupti_->disable(kind);
    if (!std::exchange(enabled_, {}).empty()) {
      flushed = cupti_->flush_all(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
      cupti_->get_dropped_records(nullptr, 0, &dropped);
    }
    cupti_->unsubscribe(subscriber_);
    Buffers::Collected collected = buffers_.StopCollecting();
    collected.dropped += dropped;
    support::Try(nullptr, [&] { Warn("GPU activity is missing: cuptiActivityFlushAll", flushed); });
    return collected;
  }

  // CUPTI calls these three on any thread, and they must not throw.

  static void CUPTIAPI OnCall(void* /*context*/, CUpti_CallbackDomain domain,
                              CUpti_CallbackId /*id*/, const void* data) {
    const bool is_call =
        domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RUNTIME_API;
    if (is_call && !Get().is_forked_)
      Get().graphs_.OnCallback(domain, *static_cast<const CUpti_CallbackData*>(data));
  }

  static void CUPTIAPI OnRequest(std::uint8_t** buffer, std::size_t* size,
                                 std::size_t* max_records) {
    const absl::Span<std::uint8_t> lent = Get().buffers_.Lend();
    *buffer = lent.data();
    *size = lent.size();
    *max_records = 0;
  }

  static void CUPTIAPI OnComplete(CUcontext /*context*/, std::uint32_t /*stream*/,
                                  std::uint8_t* buffer, std::size_t /*size*/, std::size_t used) {
    Get().buffers_.TakeBack(*Get().cupti_, buffer, used);
  }

  std::optional<Cupti> cupti_;  // Set once, before any callback.
  std::atomic<int> session_count_{0};
  std::atomic<bool> is_forked_{false};
  // Callers need not be counted until a session asks for a teardown.
  std::atomic<bool> may_detach_{false};
  std::atomic<bool> is_detached_{false};
  std::atomic<int> callers_{0};
  Buffers buffers_;
  Graphs graphs_;

  // These need no lock, since only Configure, Start and Stop use them, and those never overlap. The
  // exception is `devices_`, which belongs to the helper thread while that runs.
  profiler::DeviceOptions options_;
  std::uint32_t version_ = 0;
  bool sees_all_graphs_ = false;  // Whether the session began before CUDA did.
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::vector<CUpti_ActivityKind> enabled_;
  std::vector<DeviceInfo> devices_;
  std::vector<std::string> warnings_;
  support::Bell bell_;
  std::optional<support::HelperThread> helper_;
};

}  // namespace

[[gnu::constructor(101)]] void RegisterTracer() {
  [[maybe_unused]] static const bool kOnce =
      (profiler::RegisterDeviceTracer("cuda", Tracer::Get()), true);
}

}  // namespace keyway::cupti
