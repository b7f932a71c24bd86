// A program that only dispatches. Its size is held by size_test, and under CMake by tests/cmake.

#include "keyway/dispatcher/library.h"

keyway::Op<int(int)> twice{"demo::twice(int n) -> int"};

KEYWAY_LIBRARY(demo, lib) {
  lib.Default(twice, [](int n) { return 2 * n; });
}

int main(int argc, char** /*argv*/) { return twice(argc) == 2 ? 0 : 1; }
