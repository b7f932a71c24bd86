#include "keyway/dispatcher/library.h"
#include "ops.h"

KEYWAY_LIBRARY(nn, lib) {
  lib.Kernel(add, kCpu,
             [](const Tensor& a, const Tensor& b) { return Tensor{a.keys, a.value + b.value}; });
}
