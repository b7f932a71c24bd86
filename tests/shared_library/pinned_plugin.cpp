#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/tests/shared_library/framework.h"

KEYWAY_LIBRARY(pinned, lib) {
  lib.Default(Twice{"pinned::op"}, [](const std::vector<Array>& all) { return all[0]; });
}
