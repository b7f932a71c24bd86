#include "keyway/dispatcher/library.h"
#include "keyway/tests/dispatcher/link_order/op.h"

KEYWAY_LIBRARY(base, lib) {
  lib.Kernel(who, kCpu, [] { return "base"; });
}
