#include "keyway/dispatcher/c_api/boundary.h"

#include <cstdint>
#include <exception>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/c_api.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/type_check.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/operator.h"

namespace keyway::internal {
namespace {

thread_local std::exception_ptr latest_failure;
thread_local const char* latest_message = "";  // It belongs to that exception.

}  // namespace

keyway_status KeepFailure() noexcept {
  latest_failure = std::current_exception();
  try {
    throw;
  } catch (const std::bad_alloc&) {
    latest_message = "keyway: out of memory.";
    return KEYWAY_OUT_OF_MEMORY;
  } catch (const std::exception& failure) {
    latest_message = failure.what();
  } catch (...) {
    latest_message = "keyway: a kernel threw something that is no std::exception.";
  }
  return KEYWAY_ERROR;
}

void ThrowFailure(Operator op) {
  latest_message = "";
  if (latest_failure) std::rethrow_exception(std::exchange(latest_failure, nullptr));
  FailCall(Entry::Of(op), "its kernel failed with no message. Have it return keyway_fail(...).");
}

void FailNull(const char* name) {
  throw Error(absl::StrCat("keyway: '", name, "' must not be null."));
}

}  // namespace keyway::internal

std::int32_t keyway_c_version() { return KEYWAY_C_VERSION; }

const char* keyway_last_error() { return keyway::internal::latest_message; }

keyway_status keyway_fail(keyway_status status, const char* message) {
  keyway::internal::Guarded([message] { throw keyway::Error(message != nullptr ? message : ""); });
  return status;
}
