// What a C++ framework does so that plugins can use its types through c_api.h.

#ifndef KEYWAY_DISPATCHER_C_HOST_H_
#define KEYWAY_DISPATCHER_C_HOST_H_

#include <functional>

#include "keyway/dispatcher/type_map.h"
#include "keyway/dispatcher/value.h"

struct DLManagedTensorVersioned;  // In dlpack.h.

namespace keyway {

// Both share the tensor's memory, may run on any thread, and throw to fail.
struct Dlpack {
  std::function<DLManagedTensorVersioned*(ValueView tensor)> to;
  std::function<OwnedValue(DLManagedTensorVersioned* tensor)> from;
};

// From now on, the C API defines operators and converts values by `types`. Until then it has only
// what a new TypeMap has. The classes need kCopyable in their ArgTraits. Safe on any thread. Both
// arguments are kept for ever.
void ExposeToC(TypeMap types, Dlpack dlpack = {});

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_C_HOST_H_
