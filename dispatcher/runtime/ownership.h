// Moving and copying boxed values.

#ifndef KEYWAY_DISPATCHER_RUNTIME_OWNERSHIP_H_
#define KEYWAY_DISPATCHER_RUNTIME_OWNERSHIP_H_

#include <cstddef>
#include <memory>
#include <new>

#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/internal/type_info.h"

namespace keyway::internal {

// Raw memory for a value, as an OwnedValue frees it.
struct FreeStorage {
  void operator()(void* address) const { ::operator delete(address, std::align_val_t{alignment}); }
  std::size_t alignment;
};
using Storage = std::unique_ptr<void, FreeStorage>;

inline Storage AllocateStorage(std::size_t size, std::size_t alignment) {
  return {::operator new(size, std::align_val_t{alignment}), FreeStorage{alignment}};
}

// Whether Transfer can work: an rvalue must be movable, and anything else copyable.
inline bool CanTransfer(const Box& from) {
  return from.ownership != nullptr &&
         (from.passing == Passing::kRvalueRef || from.ownership->copy != nullptr);
}

// Throws, with the cure, unless CanTransfer.
void CheckTransfer(const Box& from);

// Builds a value at `to` by moving from an rvalue, or copying from anything else.
inline void Transfer(void* to, const Box& from) {
  if (from.passing == Passing::kRvalueRef) return from.ownership->move(to, from.address);
  from.ownership->copy(to, from.address);
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_OWNERSHIP_H_
