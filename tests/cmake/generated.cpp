// Uses what keyway_ops makes, and the targets that are no part of the core.

#include <cstdint>

#include "keyway/dispatcher/bring_up.h"
#include "keyway/dispatcher/library.h"
#include "keyway/profiler_plugin/c_api.h"
#include "ops.h"

int main() {
  keyway::Library lib;
  lib.Default(nn::ops::scale, [](std::int64_t x, unsigned by) { return x * by; });
  keyway_session* session = nullptr;
  // Nothing here refers to the shard that has this operator.
  const keyway::Operator name = keyway::GetOperator("nn::name");
  const bool works = keyway_session_start(0, &session) == KEYWAY_OK && nn::scale(6) == 42 &&
                     CoverageOf(name, lib.NewBackend("NPU")) == keyway::Coverage::kMissing;
  keyway_session_free(session);
  return works ? 0 : 1;
}
