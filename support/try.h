#ifndef KEYWAY_SUPPORT_TRY_H_
#define KEYWAY_SUPPORT_TRY_H_

#include <exception>
#include <new>
#include <string>

#include "keyway/support/interruptions.h"

namespace keyway::support {

// Calls `run`. If that throws, returns false and puts the message in `error`, unless that is null.
template <class Function>
bool Try(std::string* error, Function run) noexcept {
  const CancellationBlocked blocked;
  try {
    run();
    return true;
  } catch (const std::exception& failure) {
    if (error == nullptr) return false;
    try {
      *error = failure.what();
    } catch (const std::bad_alloc&) {
      *error = "out of memory";  // Fits in the string's inline buffer, so it cannot throw.
    }
    return false;
  }
}

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_TRY_H_
