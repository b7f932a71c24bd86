#include "keyway/tests/profiler_plugin/cupti/fake_cupti.h"

#include <cupti.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "keyway/tests/profiler_plugin/cupti/fake_state.h"

namespace fake_cupti {
namespace {

const pid_t kFirstProcess = getpid();
std::atomic<int> pushed_ids{0};
std::atomic<bool> is_finalized{false};
thread_local std::vector<std::uint64_t> external_ids;
thread_local std::int64_t waited_ns = 0;

// Runs one API function, under the lock that CUPTI also holds while it calls back.
template <class Body>
CUptiResult Api(const char* name, Body body) {
  if (getpid() != kFirstProcess) std::abort();  // The real one may hang.
  const std::scoped_lock lock(mutex);
  const auto require = [name](bool holds, const char* rule) {
    if (!holds) state.violations.push_back(std::string(name) + " " + rule);
  };
  require(state.is_subscribed, "needs a subscription");
  body(require);
  return CUPTI_SUCCESS;
}

std::uint64_t Now() { return state.clock() + state.behaviour.clock_error_ns; }

bool IsOfDriver(Call call) { return call == Call::kDriverLaunch || call >= Call::kGetContext; }

CUptiResult SwitchRecords(bool is_driver, CUpti_CallbackId id, bool is_on) {
  if (!state.behaviour.can_filter_calls) return CUPTI_ERROR_NOT_SUPPORTED;
  return Api("A function's switch", [&](auto require) {
    require(IsOfDriver(static_cast<Call>(id)) == is_driver && !is_on, "is for another function");
    state.switched_off.insert(static_cast<Call>(id));
  });
}

template <class Record>
void Emit(std::vector<Bytes>& queue, CUpti_ActivityKind kind, Record record) {
  record.kind = kind;
  if (state.enabled.count(kind) == 0) return;
  std::memcpy(queue.emplace_back(sizeof(record)).data(), &record, sizeof(record));
}

template <class Record>
Record WorkRecord(const Work& work, std::uint64_t now, std::uint32_t correlation) {
  Record record{};
  record.start = work.has_times ? now : 0;
  record.end = work.has_times ? now + work.duration_ns : 0;
  record.deviceId = work.device;
  record.streamId = work.stream;
  record.correlationId = correlation;
  return record;
}

template <class Record>
Record CopyRecord(Record record, CUpti_ActivityMemcpyKind direction,
                  CUpti_ActivityMemoryKind from) {
  record.copyKind = static_cast<std::uint8_t>(direction);
  record.srcKind = static_cast<std::uint8_t>(from);
  record.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  record.bytes = 4096;
  return record;
}

void EmitWork(const Work& work, std::uint32_t correlation, bool in_graph) {
  std::vector<Bytes>& queue = state.running[work.device];
  const std::uint64_t now = Now();
  if (work.kind == Work::Kind::kKernel) {
    auto kernel = WorkRecord<CUpti_ActivityKernel9>(work, now, correlation);
    kernel.name = work.name.empty() ? nullptr : state.names.insert(work.name).first->c_str();
    kernel.gridX = work.grid, kernel.blockX = 128, kernel.registersPerThread = 32;
    kernel.gridY = kernel.gridZ = kernel.blockY = kernel.blockZ = 1;
    kernel.staticSharedMemory = 16, kernel.dynamicSharedMemory = work.shared_bytes - 16;
    kernel.graphId = in_graph ? 3 : 0;
    Emit(queue, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel);
  } else if (work.kind == Work::Kind::kCopy) {
    Emit(queue, CUPTI_ACTIVITY_KIND_MEMCPY,
         CopyRecord(WorkRecord<CUpti_ActivityMemcpy5>(work, now, correlation),
                    CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE));
  } else if (work.kind == Work::Kind::kPeerCopy) {
    Emit(queue, CUPTI_ACTIVITY_KIND_MEMCPY2,
         CopyRecord(WorkRecord<CUpti_ActivityMemcpyPtoP4>(work, now, correlation),
                    CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE));
  } else {
    auto set = WorkRecord<CUpti_ActivityMemset4>(work, now, correlation);
    set.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    Emit(queue, CUPTI_ACTIVITY_KIND_MEMSET, set);
  }
}

std::size_t SizeOf(CUpti_ActivityKind kind) {
  static const std::map<int, std::size_t> kSizes = {
      {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, sizeof(CUpti_ActivityKernel9)},
      {CUPTI_ACTIVITY_KIND_MEMCPY, sizeof(CUpti_ActivityMemcpy5)},
      {CUPTI_ACTIVITY_KIND_MEMCPY2, sizeof(CUpti_ActivityMemcpyPtoP4)},
      {CUPTI_ACTIVITY_KIND_MEMSET, sizeof(CUpti_ActivityMemset4)},
      {CUPTI_ACTIVITY_KIND_RUNTIME, sizeof(CUpti_ActivityAPI)},
      {CUPTI_ACTIVITY_KIND_DRIVER, sizeof(CUpti_ActivityAPI)},
      {CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION, sizeof(CUpti_ActivityExternalCorrelation)}};
  // As in a later version, each has grown.
  return kSizes.count(kind) != 0 ? kSizes.at(kind) + 16 : 0;
}

// Under the lock.
void FillBuffers() {
  const Behaviour& behaviour = state.behaviour;
  std::shuffle(state.ready.begin(), state.ready.end(), std::mt19937(7));
  const std::size_t per_buffer = behaviour.hoards_buffers ? 1 : 1 + (state.ready.size() / 40);
  std::vector<Buffer>& buffers = state.buffers;
  for (std::size_t i = 0; i < state.ready.size(); ++i) {
    if (i % per_buffer == 0 || buffers.back().used + 1024 > buffers.back().size) {
      std::size_t max_records = 1;
      Buffer& buffer = buffers.emplace_back();
      state.request(&buffer.data, &buffer.size, &max_records);
      if (buffer.data == nullptr && behaviour.version < 27) {
        state.violations.emplace_back("refused a buffer");
      }
      if (reinterpret_cast<std::uintptr_t>(buffer.data) % 8 != 0) {
        state.violations.emplace_back("misaligned");
      }
    }
    Buffer& buffer = buffers.back();
    if (buffer.data == nullptr) {
      ++state.dropped;
      continue;
    }
    std::memcpy(buffer.data + buffer.used, state.ready[i].data(), state.ready[i].size());
    buffer.used += SizeOf(reinterpret_cast<CUpti_Activity*>(buffer.data + buffer.used)->kind);
  }
  state.ready.clear();
}

// Under the lock. Only a forced flush returns a buffer whose work is still running.
void HoldBackRunningWork(bool is_forced) {
  Buffer& held = state.with_running_work;
  if (!is_forced && !state.running.empty() && ++state.polls % 3 == 0) {
    for (int device = 0; device < kDevices; ++device) FinishWork(device);
  }
  std::size_t max_records = 0;
  if (!is_forced && !state.running.empty()) {
    if (held.data == nullptr) state.request(&held.data, &held.size, &max_records);
  } else if (held.data != nullptr) {
    state.complete(nullptr, 0, std::exchange(held.data, nullptr), held.size, 0);
  }
}

void RequireNotFinalized() {
  if (!is_finalized) return;
  const std::scoped_lock lock(mutex);
  state.violations.emplace_back("called after cuptiFinalize");
}

// Under the lock.
void Deliver() {
  FillBuffers();
  const Behaviour& behaviour = state.behaviour;
  std::vector<Buffer> buffers = std::exchange(state.buffers, {});
  if (behaviour.ends_in_an_unfinished_record) {
    std::memset(buffers.back().data + std::exchange(buffers.back().used, buffers.back().used + 64),
                0, 64);
  }
  std::thread([&] {
    alignas(8) static std::uint8_t foreign[64];
    if (behaviour.delivers_a_foreign_buffer) state.complete(nullptr, 0, &foreign[0], 64, 64);
    for (const Buffer& buffer : buffers) {
      if (buffer.data != nullptr) state.complete(nullptr, 0, buffer.data, buffer.size, buffer.used);
    }
  }).join();
  if (state.running.empty()) state.names.clear();  // They must have been copied by now.
}

}  // namespace

void Launch(Call call, const std::vector<Work>& work) {
  const std::scoped_lock lock(mutex);
  state.is_driver_initialized = true;
  if (state.enabled.empty() || state.switched_off.count(call) != 0) return;
  CUpti_ActivityAPI api{};
  api.correlationId = ++state.correlation;
  api.cbid = static_cast<std::uint32_t>(call);
  api.threadId = static_cast<std::uint32_t>(syscall(SYS_gettid));
  api.start = Now() - waited_ns;
  for (const Work& each : work) EmitWork(each, api.correlationId, call == Call::kGraphLaunch);
  api.end = Now();
  if (call == Call::kNone) return;
  if (!external_ids.empty()) {
    CUpti_ActivityExternalCorrelation link{};
    link.externalKind = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0;
    link.externalId = external_ids.back();
    link.correlationId = api.correlationId;
    Emit(state.ready, CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION, link);
  }
  Emit(state.ready, IsOfDriver(call) ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME,
       api);
  ++state.counts.call_records;
  if (state.behaviour.hoards_buffers) FillBuffers();
}

void Wait(std::int64_t ns) {
  waited_ns = ns;
  std::this_thread::sleep_for(std::chrono::nanoseconds(ns));
  Launch(Call::kSynchronize, {});
  waited_ns = 0;
}

void Reset(const Behaviour& behaviour) {
  const std::scoped_lock lock(mutex);
  if (is_finalized.exchange(false)) {
    pushed_ids = 0;
    external_ids.clear();
  }
  state = {};
  state.behaviour = behaviour;
}

Counts CountsSoFar() {
  const std::scoped_lock lock(mutex);
  return state.counts;
}

std::vector<std::string> Violations() {
  const std::scoped_lock lock(mutex);
  std::vector<std::string> all = state.violations;
  if (state.is_subscribed || !state.enabled.empty()) all.emplace_back("still tracing");
  if (pushed_ids != 0 && !is_finalized) all.emplace_back("pushes and pops do not pair");
  if (state.retained_contexts != 0) all.emplace_back("a context was not released");
  return all;
}

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void*) {
  const std::scoped_lock lock(mutex);
  if (state.behaviour.subscribe_error != 0)
    return static_cast<CUptiResult>(state.behaviour.subscribe_error);
  if (std::exchange(state.is_subscribed, true))
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  state.callback = callback;
  is_finalized = false;
  ++state.counts.subscriptions;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(std::uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain,
                                CUpti_CallbackId id) {
  return Api(__func__, [&](auto) { state.with_callbacks.insert(static_cast<Call>(id)); });
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, std::uint8_t is_on) {
  return SwitchRecords(false, id, is_on != 0);
}
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, std::uint8_t is_on) {
  return SwitchRecords(true, id, is_on != 0);
}

CUptiResult cuptiFinalize() {
  const std::scoped_lock lock(mutex);
  if (!state.running.empty() || !state.ready.empty())
    state.violations.emplace_back("finalised too soon");
  ++state.counts.finalizations;
  is_finalized = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  return Api(__func__, [](auto require) {
    require(state.enabled.empty() && state.ready.empty(), "comes after disabling and flushing");
    state.with_callbacks.clear();
    state.is_subscribed = false;
    state.clock = nullptr;
  });
}

CUptiResult cuptiGetVersion(std::uint32_t* version) {
  const std::scoped_lock lock(mutex);
  return *version = state.behaviour.version, CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  return Api(__func__, [&](auto require) {
    require(state.enabled.empty(), "must not change while tracing");
    state.has_system_thread_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
  });
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  return Api(__func__, [&](auto require) {
    require(state.enabled.empty(), "comes before any kind is enabled");
    state.clock = clock;
  });
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  return Api(__func__, [&](auto) { state.request = request, state.complete = complete; });
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (kind == state.behaviour.failing_kind) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  return Api(__func__, [&](auto require) {
    require(state.has_system_thread_ids && state.clock && state.request, "comes after the set-up");
    require(kind != CUPTI_ACTIVITY_KIND_KERNEL, "would serialise kernels");
    state.enabled.insert(kind);
    state.switched_off.clear();
  });
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  return Api(__func__, [&](auto require) {
    require(state.enabled.erase(kind) == 1, "of a kind that is not enabled");
  });
}

CUptiResult cuptiActivityFlushAll(std::uint32_t flag) {
  if (flag == 0 && state.behaviour.goes_on_launching)
    Launch(Call::kLaunchKernel,
           {{"late", 1, Work::Kind::kKernel, 0, 7, /*has_times=*/false}, {"late"}});
  Api(__func__, [&](auto require) {
    require((flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) == state.enabled.empty(),
            "is forced at the end, and only then");
    if (!state.enabled.empty()) ++state.counts.flushes_while_tracing;
    if (state.behaviour.flush_error != 0) state.ready.clear();
    HoldBackRunningWork(flag != 0);
    Deliver();
  });
  return static_cast<CUptiResult>(state.behaviour.flush_error);
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, std::uint32_t, std::size_t* dropped) {
  return Api(__func__, [&](auto) { *dropped = std::exchange(state.dropped, 0); });
}

CUptiResult cuptiActivityGetNextRecord(std::uint8_t* buffer, std::size_t size,
                                       CUpti_Activity** record) {
  std::uint8_t* next = buffer;
  if (*record != nullptr) next = reinterpret_cast<std::uint8_t*>(*record) + SizeOf((*record)->kind);
  if (next >= buffer + size) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return SizeOf((*record)->kind) == 0 ? CUPTI_ERROR_INVALID_KIND : CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPushExternalCorrelationId(CUpti_ExternalCorrelationKind,
                                                   std::uint64_t id) {
  if (getpid() != kFirstProcess) std::abort();
  RequireNotFinalized();
  external_ids.push_back(id);
  ++pushed_ids;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityPopExternalCorrelationId(CUpti_ExternalCorrelationKind, std::uint64_t*) {
  RequireNotFinalized();
  --pushed_ids;
  if (external_ids.empty()) return CUPTI_ERROR_QUEUE_EMPTY;
  external_ids.pop_back();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult, const char**) {
  return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, std::uint32_t id, const char** name) {
  static constexpr const char* kNames[] = {"",
                                           "__cudaLaunchKernel_v13000",
                                           "cudaGraphLaunch_v10000",
                                           "cuLaunchKernel",
                                           "cudaGetDevice_v3020",
                                           "cudaStreamSynchronize_v3020",
                                           "cuCtxGetCurrent",
                                           "cuStreamBeginCapture_v2",
                                           "cuStreamBeginRecaptureToGraph",
                                           "cuStreamEndCapture",
                                           "cuGraphInstantiateWithFlags"};
  RequireNotFinalized();
  if (id >= std::size(kNames) ||
      IsOfDriver(static_cast<Call>(id)) != (domain == CUPTI_CB_DOMAIN_DRIVER_API))
    return CUPTI_ERROR_INVALID_PARAMETER;
  *name = kNames[id];
  return CUPTI_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// NOLINTEND(readability-identifier-naming, readability-named-parameter)

}  // namespace fake_cupti
