#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/tests/docs/manual.inc"
#include "keyway/tests/testing/shell.h"

using testing::ElementsAre;
using testing::HasSubstr;

TEST(DocsTest, TheReadmesProgramPrintsATable) {
  EXPECT_THAT(Shell("tests/docs/readme_program").out, testing::ContainsRegex("nn::add +100.00%"));
}

TEST(DocsTest, TheManualsFrameworkWorks) {
  const Tensor a{{kCpu, kAutograd}, {2, 3}};
  EXPECT_THAT(Infer(a, a).sizes, ElementsAre(2, 3));
  EXPECT_THAT(AddByName(a, a).sizes, ElementsAre(2, 3));
  EXPECT_THAT(Reshape(Tensor{{kCpu}, {2, 3}}).sizes, ElementsAre(-1));
  EXPECT_THAT(twice(a).sizes, ElementsAre(2, 3));
  EXPECT_THAT(TraceAdd(a, a), HasSubstr("[redispatch] op=[nn::add], key=[CPU]"));
}
