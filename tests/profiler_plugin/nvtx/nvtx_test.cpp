#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/tests/testing/shell.h"

namespace {

using testing::ElementsAre;
using testing::IsSupersetOf;

const std::string kTool =
    "NVTX_INJECTION64_PATH=$PWD/tests/profiler_plugin/nvtx/libprinting_tool.so ";

Outcome RunWith(const std::string& variables) {
  return Shell(variables + " tests/profiler_plugin/nvtx/annotated_program");
}

TEST(NvtxTest, WithoutAToolNoCallbackIsRegistered) {
  for (const std::string& variables :
       {std::string("KEYWAY_NVTX=shapes"), kTool + "KEYWAY_NVTX=off"})
    EXPECT_EQ(RunWith(variables).out, "nobody watches\n");
}

TEST(NvtxTest, AToolGetsEachRangeAndItsOwnEnd) {
  EXPECT_THAT(
      Lines(RunWith(kTool).out),
      ElementsAre("start 1 request", "start 2 graph_3_g", "push nn::sum", "push leaf", "pop", "pop",
                  "end 1", "push host::op", "pop", "start 3 host::op", "end 3", "end 2"));
}

TEST(NvtxTest, ShapesComeOnRequest) {
  EXPECT_THAT(Lines(RunWith(kTool + "KEYWAY_NVTX=Shapes").out),
              IsSupersetOf({"start 1 request(id=42, model=m)",
                            "push nn::sum(self=float[2, 3], dim=1)", "push leaf"}));
  EXPECT_THAT(RunWith(kTool + "KEYWAY_NVTX=shape").err, testing::HasSubstr("names, shapes or off"));
}

}  // namespace
