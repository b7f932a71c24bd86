// What all the functions of the C API share: its errors and its handles.

#ifndef KEYWAY_DISPATCHER_C_API_BOUNDARY_H_
#define KEYWAY_DISPATCHER_C_API_BOUNDARY_H_

#include <exception>

#include "keyway/dispatcher/c_api.h"
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/types/boxing.h"

namespace keyway::internal {

// Makes the exception that is being handled this thread's latest failure, and returns its status.
keyway_status KeepFailure() noexcept;

// Throws this thread's latest failure, for a kernel of `op` that has returned an error.
[[noreturn]] void ThrowFailure(Operator op);

[[noreturn]] void FailNull(const char* name);

// Runs `work`, and turns what it throws into a status.
template <class Work>
keyway_status Guarded(Work work) {
  try {
    work();
    return KEYWAY_OK;
  } catch (...) {
    // The unwinding of a thread that is being cancelled is no C++ exception, and must go on.
    if (!std::current_exception()) throw;
    return KeepFailure();
  }
}

// Returns the pointer, or throws if it is null.
template <class T>
T* Given(T* pointer, const char* name) {
  if (pointer == nullptr) FailNull(name);
  return pointer;
}

inline Operator OperatorOf(const keyway_operator* op) {
  return Access::Make<Operator>(reinterpret_cast<const OperatorHead*>(Given(op, "op")));
}
inline const keyway_operator* HandleOf(Operator op) {
  return reinterpret_cast<const keyway_operator*>(Access::HeadOf(op));
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_C_API_BOUNDARY_H_
