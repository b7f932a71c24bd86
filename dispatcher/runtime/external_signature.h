// Type descriptors for the inputs of external operators, so that callbacks read those through the
// same ValueViews as the arguments of any other call.

#ifndef KEYWAY_DISPATCHER_RUNTIME_EXTERNAL_SIGNATURE_H_
#define KEYWAY_DISPATCHER_RUNTIME_EXTERNAL_SIGNATURE_H_

#include <cstddef>
#include <vector>

#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/internal/type_info.h"

namespace keyway::internal {

inline constexpr std::size_t kMaxExternalParameters = 255;

// Never freed. Equal types give equal addresses. The caller must hold RegistryMutex().
const Signature& ExternalSignature(const std::vector<ExternalParameter>& parameters);

// What callbacks see in place of inputs that the host did not give: as many Nones as any operator
// has parameters.
struct AbsentInputs {
  const void* addresses[kMaxExternalParameters];
  Parameter parameters[kMaxExternalParameters];
  Signature signature;
};
extern const AbsentInputs kAbsentInputs;

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_EXTERNAL_SIGNATURE_H_
