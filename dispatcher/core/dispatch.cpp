#include "keyway/dispatcher/core/dispatch.h"

#include <atomic>
#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/diagnosis.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/registry.h"
#include "keyway/dispatcher/core/rules.h"
#include "keyway/dispatcher/core/table_writer.h"
#include "keyway/dispatcher/core/trace_hook.h"
#include "keyway/dispatcher/core/type_check.h"
#include "keyway/dispatcher/core/wrappers.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/version.h"
#include "keyway/support/concat.h"

namespace keyway::internal {
namespace {

// Out of line, so that a Decision's half a kilobyte is off the stack while the kernel runs.
[[gnu::noinline]] std::pair<const Kernel*, KeySet> Decide(const Frame& frame, Entrance entrance,
                                                          KeySet wanted,
                                                          const KernelCode* declining,
                                                          bool traced) {
  const Decision decision(frame, entrance, wanted, declining);
  if (traced) Trace(decision);
  if (decision.kernel == nullptr) FailNoKernel(decision);
  return {decision.kernel, decision.keys};
}

// Runs the kernel that `declining` hides or, if that is a fallthrough, moves on to the next key.
void RunDeclined(const Kernel& hidden, const KernelCode& declining, Frame& frame, KeySet keys) {
  if (IsFallthrough(&hidden))
    return Dispatch(frame, nullptr, keys.Below(keys.Highest()), Entrance::kRedispatch);
  // An ordinary retry would run the declining kernel a second time.
  if (!RunUnlessRemoved(hidden, frame, keys))
    DispatchUnderLock(frame, Entrance::kDecline, keys, &declining);
}

Place HighestPlace(KeySet keys) {
  return PlaceOf({keys.Highest(), (keys & KeySet::Backends()).Highest()});
}

}  // namespace

std::atomic<bool> tracing{false};

inline namespace KEYWAY_INTERNAL_ABI_NAMESPACE {
CallRunner call_runner = [](const KernelCode& kernel, Frame& frame, KeySet keys) {
  kernel.boxed(kernel, frame, keys);
};
}  // namespace KEYWAY_INTERNAL_ABI_NAMESPACE

const DispatchTable& Bind(const Handle& handle, const Signature& signature) {
  StartTraceFromEnvironment();  // No operator can be called before some handle is bound.
  FindThreadContextOffset();
  const std::string_view text = StringRef(handle.schema).data();
  const Schema schema = Schema::Parse(text);
  const DispatchTable& table = Registry::Locked()->Define(schema, text, signature);
  __atomic_store_n(&handle.table, &table, __ATOMIC_RELEASE);
  return table;
}

Decision::Decision(const Frame& call, Entrance how, KeySet given, const KernelCode* declined_by)
    : frame(call),
      entrance(how),
      declining(static_cast<const Kernel*>(declined_by)),
      wanted(given) {
  const KeySet argument_keys = Access::Make<Arguments>(&frame).keys();
  // A call's keys are gathered again under the lock. A Library that is being destroyed stops
  // including its key before it removes its fallback, so here the key is never seen without the
  // fallback.
  const Registry::Locked registry;
  const Rules rules = registry->RulesFor(entry());
  if (IsCall(entrance)) wanted = WithAmbientKeys(argument_keys);
  backend = rules.HighestBackend(wanted);
  resolution = rules.Resolve(backend);
  if (declining != nullptr) {
    // A kernel that was registered by name may take a `const T&` where the operator takes a T. Its
    // HiddenKernel must still have the operator's exact signature, since the hidden kernel may move
    // from the argument.
    if (declining->signature != nullptr && declining->signature->text != entry().signature->text) {
      FailCall(entry(), support::Concat("the ", Show(*declining), " must take a HiddenKernel<",
                                        entry().signature->text, ">."));
    }
    keys = wanted;
    kernel = rules.HiddenBy(*declining, keys.Highest(), backend);
    if (kernel != nullptr)
      registry->RememberDecline(entry(), *declining, HighestPlace(keys), *kernel);
  } else {
    // Skip any layer that the call picked up from a Library which has been destroyed since.
    const KeySet withdrawn = registry->WithdrawnLayers(entrance == Entrance::kRetry);
    for (const Key key : (wanted & withdrawn) - WithAmbientKeys(argument_keys)) {
      if (resolution[key.index()] == nullptr) wanted -= key;
    }
    keys = wanted & MaskOf(resolution);
    kernel = resolution[keys.Highest().index()];
  }

  const Key key = keys.Highest();
  const Place place = PlaceOf({key, backend});
  is_for_backend =
      kernel != nullptr && backend != Key() &&
      (kernel == Newest(entry().registrations, place) ||
       (key != Key() && kernel == Newest(registry->fallbacks().by_key[key.index()], place)));
  const Kernel* const composite = Newest(entry().registrations, kCompositePlace);
  if (composite != nullptr && composite->layers.Has(key)) fused = rules.FusedKernel(backend);
}

void DispatchUnderLock(Frame& frame, Entrance entrance, KeySet wanted,
                       const KernelCode* declining) {
  const bool traced = tracing.load(std::memory_order_relaxed);
  std::optional<NestingCheck> check;
  std::optional<TraceLevel> level;
  if (traced) {
    check.emplace(Handle{&frame.table(), nullptr}, entrance, wanted);
    level.emplace();
  }
  const auto [kernel, keys] = Decide(frame, entrance, wanted, declining, traced);
  if (declining != nullptr) return RunDeclined(*kernel, *declining, frame, keys);
  Run(*kernel, frame, entrance, keys);
}

const KernelCode* FindWithoutLock(const Entry& entry, KeySet& keys) {
  keys = entry.WithoutFallthroughs(keys);
  const Key backend = (keys & KeySet::Backends()).Highest();
  const auto* const own = static_cast<const BackendTable*>(entry.ForBackendOf(KeySet(backend)));
  if (own != nullptr) keys = own->WithoutFallthroughs(keys);
  const Key key = keys.Highest();
  if (own != nullptr) return own->kernels[key.index()].load(std::memory_order_acquire);
  if (KeySet::FromBits(kRunTimeBits).Has(key))
    return entry.RunTimeKernel(key.index()).load(std::memory_order_acquire);
  return entry.KernelFor(KeySet(key));
}

void DispatchRare(Frame& frame, const Handle* handle, KeySet wanted, Entrance entrance) {
  if (frame.op == &kUnboundTable) frame.op = &Bind(*handle, *frame.signature);
  KeySet keys = wanted;
  const KernelCode* const kernel = FindWithoutLock(Entry::Of(frame.op), keys);
  if (kernel == nullptr) return DispatchUnderLock(frame, entrance, wanted);
  Run(*kernel, frame, entrance, keys);
}

void RunHidden(const KernelCode& declining, Frame& frame, KeySet keys) {
  const Place place = HighestPlace(keys);
  for (const KnownDecline* known = Entry::Of(frame.op).declines.load(std::memory_order_acquire);
       known != nullptr; known = known->next) {
    if (known->declining == &declining && known->place == place) {
      return RunDeclined(*known->hidden, declining, frame, keys);
    }
  }
  DispatchUnderLock(frame, Entrance::kDecline, keys, &declining);
}

}  // namespace keyway::internal
