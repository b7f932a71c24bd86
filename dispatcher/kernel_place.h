#ifndef KEYWAY_DISPATCHER_KERNEL_PLACE_H_
#define KEYWAY_DISPATCHER_KERNEL_PLACE_H_

#include <type_traits>

#include "keyway/dispatcher/key_set.h"

namespace keyway {

// Where a kernel, a fallback or a fallthrough goes: at a key, or at a layer for the calls whose
// highest backend is the one given. A small value.
//
//   lib.Kernel<&AddCpu>(add, kCpu);
//   lib.Kernel<&AddSparseCuda>(add, {kSparse, kCuda});
struct KernelPlace {
  template <class K, class = std::enable_if_t<std::is_convertible_v<const K&, Key>>>
  constexpr KernelPlace(const K& at) : key(at) {}  // NOLINT(google-explicit-constructor)
  constexpr KernelPlace(Key layer, Key on_backend) : key(layer), backend(on_backend) {}

  Key key;
  Key backend;  // Key() for every backend.
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_KERNEL_PLACE_H_
