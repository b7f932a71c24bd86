#include "keyway/dispatcher/runtime/process_state.h"

#include <atomic>
#include <cstdint>

#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/runtime/observer.h"

namespace keyway::internal {

const std::uint64_t kGateDown = 0;
const std::uint64_t kGateUp = 1;

// There is no sole pair, so `others` is up and SolePair returns null.
constexpr CallbackList kNoCallbacks = {{{}, &kGateUp}, {{}, &kGateUp}, nullptr, 0};

ProcessContext process_context = {0, &kGateDown, &kGateDown, 0};
std::atomic<const CallbackList*> process_callbacks{&kNoCallbacks};
std::atomic<bool> tracing{false};

}  // namespace keyway::internal
