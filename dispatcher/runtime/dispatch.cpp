#include "keyway/dispatcher/runtime/dispatch.h"

#include <atomic>
#include <optional>
#include <utility>

#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/runtime/diagnosis.h"
#include "keyway/dispatcher/runtime/entry.h"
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

template <Entrance kEntrance>
[[gnu::noinline]] void BindAndDispatch(const Handle& handle, const Signature& signature,
                                       Frame& frame, KeySet keys) {
  frame.table = &Bind(handle, signature);
  Dispatch(frame, kEntrance, keys);
}

template <Entrance kEntrance>
void Enter(const Handle& handle, const Signature& signature, Frame& frame, KeySet keys) {
  frame.table = handle.Table();
  if (frame.table == &kUnboundTable) {
    return BindAndDispatch<kEntrance>(handle, signature, frame, keys);
  }
  Dispatch(frame, kEntrance, keys);
}

}  // namespace

__thread ThreadContext thread_context;
std::atomic<bool> tracing{false};

const DispatchTable& Bind(const Handle& handle, const Signature& signature) {
  StartTraceFromEnvironment();  // No operator can be called before some handle is bound.
  Schema schema = Schema::Parse(StringRef(handle.schema).data());
  const DispatchTable& table = Registry::Locked()->Define(std::move(schema), signature);
  __atomic_store_n(&handle.table, &table, __ATOMIC_RELEASE);
  return table;
}

void CallOutOfLine(const Handle& handle, const Signature& signature, Frame& frame, KeySet keys) {
  Enter<Entrance::kCall>(handle, signature, frame, keys);
}

void RedispatchOutOfLine(const Handle& handle, const Signature& signature, Frame& frame,
                         KeySet keys) {
  Enter<Entrance::kRedispatch>(handle, signature, frame, keys);
}

Decision::Decision(const Frame& call, Entrance how, KeySet given)
    : frame(call), entrance(how), wanted(given) {
  const bool is_call = entrance != Entrance::kRedispatch;
  const KeySet argument_keys = is_call ? Access::Make<Arguments>(&frame).keys() : KeySet();
  {
    // Under the lock, a Library's included key is never seen without its fallback.
    const Registry::Locked registry;
    resolution = registry->Resolve(entry());
    if (is_call) wanted = WithAmbientKeys(argument_keys);
  }
  keys = wanted & MaskOf(resolution);
  kernel = resolution[keys.Highest().index()];
}

void DispatchWithCare(Frame& frame, Entrance entrance, KeySet wanted) {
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

}  // namespace keyway::internal
