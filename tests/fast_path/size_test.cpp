#include <filesystem>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/tests/testing/shell.h"

namespace {

TEST(SizeTest, AProgramThatOnlyDispatchesIsUnder200KilobytesAndStillHasTheTrace) {
  EXPECT_LT(std::filesystem::file_size("tests/fast_path/smallest"), 200'000U);
  const Outcome outcome = Shell("KEYWAY_SHOW_DISPATCH_TRACE=stack tests/fast_path/smallest");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, testing::ContainsRegex("op=.demo::twice.*#0 "));
}

}  // namespace
