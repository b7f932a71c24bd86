// Included ahead of any C++17 syntax, so that the first error is the one that helps.

#ifndef KEYWAY_DISPATCHER_BASE_REQUIRE_CXX17_H_
#define KEYWAY_DISPATCHER_BASE_REQUIRE_CXX17_H_

#if __cplusplus < 201703L
#error "keyway needs C++17 or later: add `build --cxxopt=-std=c++17` to your .bazelrc"
#endif

#endif  // KEYWAY_DISPATCHER_BASE_REQUIRE_CXX17_H_
