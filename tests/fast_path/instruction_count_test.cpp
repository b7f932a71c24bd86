// Holds the fast path to its length. Callgrind counts exactly, so this is not a timed test.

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
  std::cout << "pointer " << floor << ", call " << call << ", layer " << layer
            << ", call with USDT " << with_usdt << "\n";
  EXPECT_GT(call, floor);
  EXPECT_EQ(with_usdt, call);
#if defined(__x86_64__)
  EXPECT_LE(call - floor, 19);
  EXPECT_LE(layer - call, 20);
#endif
}

}  // namespace
