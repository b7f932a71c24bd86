// Built once for each of several orders of its files.

#include <cstdlib>
#include <string_view>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/dispatcher/library.h"
#include "keyway/tests/dispatcher/link_order/op.h"

KEYWAY_LINK_LIBRARY(archived);

namespace {

// Made before every other static object, and so destroyed after them.
struct CallsAtExit {
  ~CallsAtExit() {
    if (std::string_view(who.Redispatch({kCpu})) != "patch_b") std::abort();
  }
};
[[gnu::init_priority(101)]] const CallsAtExit kCallsAtExit;

TEST(LinkOrderTest, TheTableIsTheSame) {
  EXPECT_STREQ(who.Redispatch({kCpu}), "patch_b");
  EXPECT_THAT(keyway::Operator(who).DumpTable(),
              testing::ContainsRegex("patch_b.cpp:5\n.*patch_a.cpp:5\n.*base.cpp:5\n"));
}

TEST(LinkOrderTest, ABlockIsForcedInFromAnArchive) { EXPECT_STREQ(who(), "archived"); }

}  // namespace
