#include "keyway/dispatcher/library.h"
#include "keyway/tests/dispatcher/link_order/op.h"

KEYWAY_LIBRARY(archived, lib) {
  lib.Default(who, [] { return "archived"; });
}
