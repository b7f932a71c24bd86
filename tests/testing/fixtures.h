// A tensor and some keys for tests.

#ifndef KEYWAY_TESTS_TESTING_FIXTURES_H_
#define KEYWAY_TESTS_TESTING_FIXTURES_H_

#include <cstdint>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/dispatcher/op.h"

inline constexpr auto kCpu = keyway::Key::Backend(0, "CPU");
inline constexpr auto kGpu = keyway::Key::Backend(1, "GPU");
inline constexpr auto kAutograd = keyway::Key::Layer(0, "Autograd");
inline constexpr auto kLogging = keyway::Key::Layer(1, "Logging");

// Counts its copies and its live objects, for each thread.
struct Tensor {
  struct Counter {
    Counter() { ++alive; }
    Counter(const Counter& /*other*/) : Counter() { ++copies; }
    Counter(Counter&& /*other*/) noexcept : Counter() {}
    Counter& operator=(const Counter&) = default;
    Counter& operator=(Counter&&) = default;
    ~Counter() { --alive; }
  };
  static inline thread_local int alive = 0;
  static inline thread_local int copies = 0;

  Tensor() = default;
  explicit Tensor(keyway::KeySet k, int v = 0, std::vector<std::int64_t> s = {})
      : keys(k), value(v), sizes(std::move(s)) {}

  keyway::KeySet keys;
  int value = 0;
  std::vector<std::int64_t> sizes;
  Counter counter;
};

template <>
struct keyway::ArgTraits<Tensor> {
  static constexpr const char* kName = "Tensor";
#ifdef TENSOR_IS_COPYABLE  // Most tests show that a tensor works without this consent.
  static constexpr bool kCopyable = true;
#endif
  static KeySet Keys(const Tensor& t) { return t.keys; }
  static void Describe(const Tensor& t, ArgWriter& out) { out.Tensor("float", t.sizes); }
};

inline Tensor Cpu(int value = 0, std::vector<std::int64_t> sizes = {}) {
  return Tensor({kCpu}, value, std::move(sizes));
}

// What `function` throws, or "no error".
template <class Function>
std::string ErrorOf(Function function) {
  try {
    static_cast<void>(function());
  } catch (const keyway::Error& error) {
    return error.what();
  }
  return "no error";
}

// Matches a string that holds all of these.
template <class... Parts>
auto Mentions(const Parts&... parts) {
  return testing::AllOf(testing::HasSubstr(parts)...);
}

// "fixtures.h:12", as it ends a source location.
#define LINE(offset) (std::string(__FILE_NAME__ ":") + std::to_string(__LINE__ + (offset)))

// Skips the test unless `condition` holds. Where KEYWAY_REQUIRE_TOOLS is set, as in CI,
// it fails instead.
#define REQUIRE(condition, reason)                                       \
  if (!(condition)) {                                                    \
    ASSERT_EQ(std::getenv("KEYWAY_REQUIRE_TOOLS"), nullptr) << (reason); \
    GTEST_SKIP() << (reason);                                            \
  }

#endif  // KEYWAY_TESTS_TESTING_FIXTURES_H_
