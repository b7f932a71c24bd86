#ifndef KEYWAY_DISPATCHER_DEBUG_SCHEMA_CHECK_H_
#define KEYWAY_DISPATCHER_DEBUG_SCHEMA_CHECK_H_

#include <string>
#include <vector>

#include "keyway/dispatcher/core/entry.h"

namespace keyway::internal {

// Adds a line for each way in which a defined operator's schema contradicts its C++ signature. What
// a framework's own classes stand for is not known, so those are given the benefit of the doubt.
void CheckSchema(const Entry& entry, std::vector<std::string>& problems);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_DEBUG_SCHEMA_CHECK_H_
