#include "keyway/tests/testing/operators.h"

#include "keyway/dispatcher/library.h"

KEYWAY_LIBRARY(test_operators, lib) {
  lib.Default(leaf, [] {});
  lib.Default(run, [](const Body& body) { body(); });
}
