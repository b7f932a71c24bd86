// Two operators, registered for good, for the profiler's tests to record.

#ifndef KEYWAY_TESTS_TESTING_OPERATORS_H_
#define KEYWAY_TESTS_TESTING_OPERATORS_H_

#include <functional>

#include "keyway/dispatcher/op.h"

using Body = std::function<void()>;

template <>
struct keyway::ArgTraits<Body> {
  static constexpr const char* kName = "Body";
};

// One does nothing, and the other runs its argument.
inline keyway::Op<void()> leaf{"leaf"};
inline keyway::Op<void(const Body&)> run{"run"};

#endif  // KEYWAY_TESTS_TESTING_OPERATORS_H_
