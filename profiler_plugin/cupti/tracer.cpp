// The DeviceTracer for "cuda". Linking this file registers it, and loads nothing.

#include <cupti.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/cupti/libraries.h"
#include "keyway/profiler_plugin/cupti/records.h"
#include "keyway/profiler_plugin/device_tracer.h"
#include "keyway/profiler_plugin/recorder/clock.h"
#include "keyway/support/fork_handlers.h"
#include "keyway/support/hash_map.h"

namespace keyway::cupti {
namespace {

using profiler::internal::MonotonicNs;

// CUPTI may hold a buffer for each thread, so they are small and many: 128 MiB in all.
constexpr std::size_t kBufferBytes = std::size_t{1} << 20;
constexpr std::size_t kMaxBuffers = 128;
// Of about 60 bytes each.
constexpr std::size_t kMaxEvents = std::size_t{8} << 20;
// Before CUDA 12.9, CUPTI can crash if it is refused a buffer.
constexpr std::uint32_t kFirstVersionThatTakesNo = 27;

constexpr CUpti_ActivityKind kKinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                         CUPTI_ACTIVITY_KIND_MEMCPY,
                                         CUPTI_ACTIVITY_KIND_MEMCPY2,
                                         CUPTI_ACTIVITY_KIND_MEMSET,
                                         CUPTI_ACTIVITY_KIND_RUNTIME,
                                         CUPTI_ACTIVITY_KIND_DRIVER,
                                         CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION};

class Tracer final : public profiler::DeviceTracer {
 public:
  // Never destroyed: CUPTI may call back during exit.
  static Tracer& Get() {
    static absl::NoDestructor<Tracer> tracer;
    return *tracer;
  }

  void Start() override {
    if (is_forked_) throw Error(kForkedText);
    if (!cupti_) {
      cupti_ = Cupti::Load();
      static constexpr support::ForkHandlers kHandlers = {
          nullptr, nullptr, [] { Get().is_forked_ = Get().has_traced_.load(); }};
      support::SetForkHandlers(support::ForkStage::kDevice, kHandlers);
    }
    Subscribe();
    has_traced_ = true;
    absl::Cleanup undo = [this] { static_cast<void>(Finish()); };
    std::uint32_t version = 0;
    cupti_->get_version(&version);
    {
      const std::scoped_lock lock(mutex_);
      may_refuse_ = version >= kFirstVersionThatTakesNo;
      is_collecting_ = true;
    }
    Check("cuptiSetThreadIdType", cupti_->set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM));
    Check("cuptiActivityRegisterTimestampCallback", cupti_->register_timestamp_callback([] {
      return static_cast<std::uint64_t>(MonotonicNs());
    }));
    Check("cuptiActivityRegisterCallbacks", cupti_->register_callbacks(&OnRequest, &OnComplete));
    for (const CUpti_ActivityKind kind : kKinds) {
      Check("cuptiActivityEnable", cupti_->enable(kind));
      enabled_.push_back(kind);
    }
    std::move(undo).Cancel();
  }

  profiler::DeviceTrace Stop() override {
    if (is_forked_) throw Error(kForkedText);
    const std::int64_t stop_ns = MonotonicNs();
    const std::vector<DeviceInfo> devices = SynchronizeDevices();
    const Collected collected = Finish();
    profiler::DeviceTrace trace = Join(*cupti_, collected.batches, devices, stop_ns);
    trace.dropped_records += collected.dropped;
    return trace;
  }

  bool PushExternalId(std::uint64_t id) noexcept override {
    return !is_forked_ && cupti_->push_external_id(kExternalKind, id) == CUPTI_SUCCESS;
  }
  void PopExternalId() noexcept override {
    std::uint64_t id = 0;
    if (!is_forked_) cupti_->pop_external_id(kExternalKind, &id);
  }

 private:
  static constexpr const char* kForkedText =
      "CUPTI does not survive a fork. Fork before the first GPU session, or use exec.";

  struct Collected {
    std::vector<Batch> batches;
    std::size_t events = 0;
    std::uint64_t dropped = 0;
  };
  struct Loan {
    std::unique_ptr<std::uint64_t[]> memory;  // Records are aligned to eight bytes.
    bool is_over_limit;
  };

  void Check(std::string_view call, CUptiResult result) const {
    if (result != CUPTI_SUCCESS) {
      throw Error(absl::StrCat(call, " gave ", cupti_->Describe(result), "."));
    }
  }

  void Subscribe() {
    const CUptiResult result = cupti_->subscribe(
        &subscriber_, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
    if (result == CUPTI_SUCCESS) return;
    const bool is_taken = result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED ||
                          result == CUPTI_ERROR_MAX_LIMIT_REACHED;
    throw Error(absl::StrCat(is_taken ? "another tool, such as Nsight or cuda-gdb, holds CUPTI"
                                      : "there is no usable NVIDIA driver or GPU; check nvidia-smi",
                             " (", cupti_->Describe(result), ")."));
  }

  // No lock is held across a call to CUPTI, whose callbacks take it.
  Collected Finish() {
    std::size_t dropped = 0;
    for (const CUpti_ActivityKind kind : enabled_) cupti_->disable(kind);
    if (!std::exchange(enabled_, {}).empty()) {
      cupti_->flush_all(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
      cupti_->get_dropped_records(nullptr, 0, &dropped);
    }
    cupti_->unsubscribe(subscriber_);
    const std::scoped_lock lock(mutex_);
    is_collecting_ = false;
    collected_.dropped += dropped;
    return std::exchange(collected_, {});
  }

  // CUPTI calls these two on any thread, and they must not throw.

  static void CUPTIAPI OnRequest(std::uint8_t** buffer, std::size_t* size,
                                 std::size_t* max_records) {
    *buffer = nullptr;
    *size = *max_records = 0;
    Tracer& self = Get();
    try {
      const std::scoped_lock lock(self.mutex_);
      const bool is_over_limit = self.loans_.size() >= kMaxBuffers;
      if (is_over_limit && self.may_refuse_) return;
      Loan loan{std::make_unique<std::uint64_t[]>(kBufferBytes / 8), is_over_limit};
      auto* const address = reinterpret_cast<std::uint8_t*>(loan.memory.get());
      self.loans_.emplace(address, std::move(loan));
      *buffer = address;
      *size = kBufferBytes;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): CUPTI counts what it drops.
    }
  }

  static void CUPTIAPI OnComplete(CUcontext /*context*/, std::uint32_t /*stream*/,
                                  std::uint8_t* buffer, std::size_t /*size*/, std::size_t used) {
    Tracer& self = Get();
    std::unique_lock lock(self.mutex_);
    const auto loan = self.loans_.extract(buffer);
    if (loan.empty()) return;  // Another tool's.
    try {
      lock.unlock();
      Batch batch = Batch::Parse(*self.cupti_, buffer, used);
      lock.lock();
      if (!self.is_collecting_) return;
      Collected& collected = self.collected_;
      if (loan.mapped().is_over_limit || collected.events >= kMaxEvents) {
        collected.dropped += batch.event_count();
      } else {
        collected.events += batch.event_count();
        collected.batches.push_back(std::move(batch));
      }
    } catch (const std::bad_alloc&) {
      if (!lock) lock.lock();
      ++self.collected_.dropped;
    }
  }

  std::optional<Cupti> cupti_;  // Set once, before any callback.
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::vector<CUpti_ActivityKind> enabled_;
  std::atomic<bool> has_traced_{false};
  std::atomic<bool> is_forked_{false};

  std::mutex mutex_;  // Guards the rest.
  bool may_refuse_ = false;
  bool is_collecting_ = false;
  support::HashMap<const std::uint8_t*, Loan> loans_;
  Collected collected_;
};

[[gnu::constructor(101)]] void Register() { profiler::RegisterDeviceTracer("cuda", Tracer::Get()); }

}  // namespace
}  // namespace keyway::cupti
