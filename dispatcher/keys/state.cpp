#include "keyway/dispatcher/keys/state.h"

#include <cstdint>

#include "keyway/support/static_tls.h"

namespace keyway::internal {

// All are constant-initialised, so they are valid before the runtime has started.
const std::uint64_t kGateDown = 0;
const std::uint64_t kGateUp = 1;
__thread ThreadContext thread_context;
inline namespace KEYWAY_INTERNAL_ABI_NAMESPACE {
ProcessContext process_context = {0, &kGateDown, &kGateDown, 0};
}  // namespace KEYWAY_INTERNAL_ABI_NAMESPACE

void FindThreadContextOffset() {
  // Every call reads this cache line, so it is not written again for each handle that is bound.
  if (__atomic_load_n(&process_context.thread_context_offset, __ATOMIC_RELAXED) != 0) return;
  __atomic_store_n(&process_context.thread_context_offset,
                   support::FindStaticTlsOffset(&thread_context), __ATOMIC_RELAXED);
}

}  // namespace keyway::internal
