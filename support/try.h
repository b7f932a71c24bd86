#ifndef KEYWAY_SUPPORT_TRY_H_
#define KEYWAY_SUPPORT_TRY_H_

#include <exception>
#include <string>

namespace keyway::support {

// Calls `run`. If that throws, returns false and puts the message in `error`, unless that is null.
template <class Function>
bool Try(std::string* error, Function run) noexcept {
  try {
    run();
    return true;
  } catch (const std::exception& failure) {
    if (error != nullptr) *error = failure.what();
    return false;
  }
}

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_TRY_H_
