#include "keyway/dispatcher/runtime/dispatch.h"

#include <atomic>
#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>

#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/runtime/diagnosis.h"
#include "keyway/dispatcher/runtime/entry.h"
#include "keyway/dispatcher/runtime/key_registry.h"
#include "keyway/dispatcher/runtime/observer.h"
#include "keyway/dispatcher/runtime/registry.h"
#include "keyway/dispatcher/runtime/trace_hook.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/string_ref.h"

namespace keyway::internal {
namespace {

// Out of line, so that a Decision's half a kilobyte is off the stack while the kernel runs.
[[gnu::noinline]] std::pair<const Kernel*, KeySet> Decide(const Frame& frame, Entrance entrance,
                                                          KeySet wanted, bool traced) {
  const Decision decision(frame, entrance, wanted);
  if (traced) Trace(decision);
  if (decision.kernel == nullptr) FailNoKernel(decision);
  return {decision.kernel, decision.keys};
}

[[gnu::noinline]] void DispatchUnderLock(Frame& frame, Entrance entrance, KeySet wanted) {
  const bool traced = tracing.load(std::memory_order_relaxed);
  std::optional<NestingCheck> check;
  std::optional<TraceLevel> level;
  if (traced) {
    check.emplace(Handle{frame.table, nullptr}, entrance, wanted);
    level.emplace();
  }
  const auto [kernel, keys] = Decide(frame, entrance, wanted, traced);
  Run(*kernel, frame, entrance, keys);
}

}  // namespace

__thread ThreadContext thread_context;
std::atomic<bool> tracing{false};

const DispatchTable& Bind(const Handle& handle, const Signature& signature) {
  StartTraceFromEnvironment();  // No operator can be called before some handle is bound.
  const std::string_view text = StringRef(handle.schema).data();
  const Schema schema = Schema::Parse(text);
  const DispatchTable& table = Registry::Locked()->Define(schema, text, signature);
  __atomic_store_n(&handle.table, &table, __ATOMIC_RELEASE);
  return table;
}

// Beside the definition of thread_context, which it then reaches without a register.
[[gnu::aligned(64)]] void RunObserved(const KernelCode& kernel, Frame& frame, KeySet keys) {
  Observer::Run(kernel, frame, keys);
}

Decision::Decision(const Frame& call, Entrance how, KeySet given)
    : frame(call), entrance(how), wanted(given) {
  const bool is_call = entrance != Entrance::kRedispatch;
  const KeySet argument_keys = Access::Make<Arguments>(&frame).keys();
  {
    // Under the lock, a Library's included key is never seen without its fallback.
    const Registry::Locked registry;
    resolution = registry->Resolve(entry());
    if (is_call) wanted = WithAmbientKeys(argument_keys);
  }
  if (!is_call) {
    // A layer may have been switched off and removed while this call was in a kernel above it.
    for (const Key key : (wanted & WithdrawnKeys()) - WithAmbientKeys(argument_keys)) {
      if (resolution[key.index()] == nullptr && !key.is_backend()) wanted -= key;
    }
  }
  keys = wanted & MaskOf(resolution);
  kernel = resolution[keys.Highest().index()];
}

void DispatchRare(Frame& frame, const Handle* handle, KeySet wanted, Entrance entrance) {
  if (frame.table == &kUnboundTable) frame.table = &Bind(*handle, *frame.signature);
  const Entry& entry = Entry::Of(frame.table);
  const KeySet keys = entry.WithoutFallthroughs(wanted);
  const auto index = static_cast<std::size_t>(keys.Highest().index());
  const KernelCode* const kernel = index < entry.layer_kernels.size()
                                       ? entry.layer_kernels[index].load(std::memory_order_acquire)
                                       : entry.KernelFor(KeySet(keys.Highest()));
  if (kernel == nullptr) return DispatchUnderLock(frame, entrance, wanted);
  Run(*kernel, frame, entrance, keys);
}

}  // namespace keyway::internal
