#include "keyway/dispatcher/library.h"
#include "keyway/tests/dispatcher/link_order/op.h"

KEYWAY_LIBRARY(patch_b, lib) {
  lib.Kernel(who, kCpu, [] { return "patch_b"; }, keyway::kOverride);
}
