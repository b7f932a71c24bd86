// Holds the hot paths to the counts in docs/benchmarks.md. Callgrind counts exactly, so this is not
// a timed test.

#include <cmath>
#include <iostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/shell.h"

namespace {

// For one turn of the loop: the difference between two runs, which start and end alike.
int Instructions(const std::string& program, const std::string& which) {
  const auto total = [&](const char* count) {
    return std::stod(
        Shell(absl::StrCat("valgrind -q --tool=callgrind --callgrind-out-file=", TempPath("counts"),
                           " tests/fast_path/", program, " ", which, " ", count,
                           " && sed -n 's/^summary: //p' ", TempPath("counts")))
            .out);
  };
  return static_cast<int>(std::lround((total("300000") - total("100000")) / 200'000));
}

TEST(InstructionCountTest, OverAFunctionPointer) {
  REQUIRE(Succeeds("valgrind --version"), "This needs valgrind.");
  const int floor = Instructions("calls", "pointer");
  const int call = Instructions("calls", "call");
  const int layer = Instructions("calls", "layer");
  const int with_usdt = Instructions("calls_with_usdt", "call");
  const int per_backend = Instructions("calls", "per_backend");
  const int boxed = Instructions("calls", "boxed");
  std::cout << "pointer " << floor << ", call " << call << ", layer " << layer << ", per backend "
            << per_backend << ", boxed " << boxed << ", call with USDT " << with_usdt << "\n";
  EXPECT_GT(call, floor);
  EXPECT_EQ(with_usdt, call);
#if defined(__x86_64__) && !defined(__clang__)
  EXPECT_LE(call, 25);
  EXPECT_LE(layer, 44);
  EXPECT_LE(per_backend, 89);
  EXPECT_LE(boxed, 300);
#endif
}

// These are whole counts, with the call site's. The kernel is one instruction.
TEST(InstructionCountTest, UnderAProfiler) {
  REQUIRE(Succeeds("valgrind --version"), "This needs valgrind.");
  const int plain = Instructions("recorded", "plain");
  const int statistics = Instructions("recorded", "statistics");
  const int shapes = Instructions("recorded", "shapes");
  const int summary = Instructions("recorded", "summary") - plain;
  std::cout << "recorded " << plain << ", statistics " << statistics << ", shapes " << shapes
            << ", Stop() and summary " << summary << "\n";
  EXPECT_GT(shapes, plain);
#if defined(__x86_64__) && !defined(__clang__)
  // The system clock takes more instructions to read than the cycle counter.
  if (!Succeeds("grep -qx tsc /sys/devices/system/clocksource/clocksource0/current_clocksource"))
    GTEST_SKIP() << "The kernel does not trust the cycle counter here.";
  EXPECT_LE(plain, 125);
  EXPECT_LE(statistics, 140);
  EXPECT_LE(shapes, 335);
  EXPECT_LE(summary, 110);
#endif
}

}  // namespace
