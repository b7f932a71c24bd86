#include "keyway/dispatcher/version.h"

namespace keyway::internal {

const char KEYWAY_INTERNAL_ABI_SYMBOL = KEYWAY_ABI_VERSION;

}  // namespace keyway::internal
