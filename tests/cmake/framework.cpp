#include "keyway/dispatcher/library.h"

keyway::Op<int(int)> twice{"nn::twice"};

KEYWAY_LIBRARY(nn, lib) {
  lib.Default(twice, [](int x) { return 2 * x; });
}

int Twice(int x) { return twice(x); }
