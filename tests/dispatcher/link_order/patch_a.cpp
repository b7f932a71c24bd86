#include "keyway/dispatcher/library.h"
#include "keyway/tests/dispatcher/link_order/op.h"

KEYWAY_LIBRARY(patch_a, lib) {
  lib.Kernel(who, kCpu, [] { return "patch_a"; }, keyway::kOverride);
}
