// Runs the two checkers on PyTorch's own results, and shows that they can fail.

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/shell.h"

namespace {

using testing::EndsWith;

TEST(ReferenceTest, AgreesWithPyTorch) {
  REQUIRE(!ReferencePath("").empty(), "KEYWAY_REFERENCE_DIR is not set.");
  for (const std::string& command : {"dispatch_cases " + ReferencePath("dispatch_cases.jsonl"),
                                     "dispatch_cases " + ReferencePath("composite_cases.jsonl"),
                                     "schemas " + ReferencePath("schemas.tsv")}) {
    const Outcome outcome = Shell("tests/conformance/" + command);
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    EXPECT_THAT(outcome.out, EndsWith(" passed, 0 failed\n"));
  }
}

TEST(CheckerTest, CountsWrongAndMalformedDispatchCases) {
  const std::string start = R"({"steps":"kernel:B0","args":"B0","include":"-","exclude":"-",)";
  const std::string path = WriteTempFile("cases", start +
                                                      R"("ran": "0@B0", "outcome": "ok"})"
                                                      "\r\n\n" +
                                                      start +
                                                      R"("ran":"","outcome":"ok"})"
                                                      "\n{}\n");
  const Outcome outcome = Shell("tests/conformance/dispatch_cases " + path);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, EndsWith("\n1 passed, 2 failed\n"));
}

TEST(CheckerTest, CountsWrongAndMalformedSchemas) {
  const std::string path = WriteTempFile("schemas",
                                         "schema\tname\n"
                                         "n::f.o(int a, *, int b) -> int\tn::f\to\t2\t1\t1\n"
                                         "n::f(int a) -> int\tn::f\t\t2\t0\t1\n"
                                         "n::f(int\tn::f\t\t1\t0\t1\n");
  const Outcome outcome = Shell("tests/conformance/schemas " + path);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, EndsWith("\n1 passed, 2 failed\n"));
  EXPECT_NE(Shell("tests/conformance/schemas /dev/null").status, 0);
}

}  // namespace
