#include <cmath>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/examples/tinynet/autograd.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/tests/testing/shell.h"

namespace tinynet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor Wavy(const Shape& sizes, float phase) {
  std::vector<float> values(Numel(sizes));
  for (float& value : values) value = std::sin(phase += 1.7F);
  return FromValues({kCpu}, sizes, values);
}

TEST(TinynetTest, GradientsMatchFiniteDifferences) {
  const Tensor labels = FromValues({kCpu}, {4}, {0, 2, 1, 2});
  for (int transposes = 0; transposes < 4; ++transposes) {
    const bool ta = (transposes & 1) != 0;
    const bool tb = (transposes & 2) != 0;
    const std::vector<Tensor> leaves = {RequireGrad(Wavy(ta ? Shape{2, 4} : Shape{4, 2}, 0)),
                                        RequireGrad(Wavy(tb ? Shape{5, 2} : Shape{2, 5}, 1)),
                                        RequireGrad(Wavy({5, 3}, 2)), RequireGrad(Wavy({3}, 3))};
    const auto loss = [&] {
      const Tensor hidden = cast(matmul(leaves[0], leaves[1], ta, tb), DType::kFloat);
      return cross_entropy(linear(add(relu(hidden), hidden), leaves[2], leaves[3]), labels);
    };
    const std::vector<Tensor> gradients = Gradients(loss(), leaves);
    for (std::size_t leaf = 0; leaf < leaves.size(); ++leaf) {
      for (int i = 0; i < leaves[leaf].numel(); ++i) {
        constexpr float kStep = 0x1p-10F;
        float& value = leaves[leaf].data()[i];
        value += kStep;
        const float above = ToValues(loss())[0];
        value -= 2 * kStep;
        const float below = ToValues(loss())[0];
        value += kStep;
        EXPECT_NEAR(gradients[leaf].data()[i], (above - below) / (2 * kStep), 2e-3)
            << leaf << " " << i;
      }
    }
  }
}

TEST(TinynetTest, MetaGivesShapesWithoutData) {
  const auto meta = [](const Shape& sizes) { return empty({kMeta}, sizes, DType::kFloat); };
  const Tensor weight = RequireGrad(meta({1'000'000, 500'000}));
  const Tensor out = relu(linear(meta({8, 1'000'000}), weight, meta({500'000})));
  EXPECT_THAT(out.sizes(), ElementsAre(8, 500'000));
  EXPECT_EQ(out.data(), nullptr);
  EXPECT_EQ(Gradients(cross_entropy(out, meta({8})), {weight})[0].sizes(), weight.sizes());
  EXPECT_THROW(matmul(weight, weight, false, false), std::invalid_argument);
  EXPECT_THAT(keyway::ValidateOperators(), testing::IsEmpty());
}

TEST(TinynetTest, AutocastRoundsAndLoggingPrints) {
  const Tensor x = RequireGrad(FromValues({kCpu}, {1, 1}, {1.001F}));
  const keyway::IncludeKeys modes{kAutocast, kLogging};
  testing::internal::CaptureStderr();
  const Tensor y = matmul(x, x, false, true);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "tiny::matmul(a=float[1, 1], b=float[1, 1], transpose_a=false, transpose_b=true) -> "
            "float[1, 1]\n");
  const keyway::ExcludeKeys quiet{kLogging};
  EXPECT_EQ(y.data()[0], 1);
  EXPECT_EQ(Gradients(y, {x})[0].data()[0], 2);
}

TEST(TinynetTest, TrainLearnsAndPrintsItsProfile) {
  const Outcome outcome =
      Shell("examples/tinynet/train --steps=100 --stacks --trace=" + TempPath("t.json"));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out,
              testing::ContainsRegex("step  100  loss 0.0[0-9]+  accuracy (9[6-9]|100)"));
  for (const char* part :
       {"Self CPU %", "graph_0_forward", "graph_1_backward", "Self CPU Mem", "FLOPs"}) {
    EXPECT_THAT(outcome.out, HasSubstr(part));
  }
  for (const char* part :
       {"ProfilerStep#99", "fwdbwd", "Input Strides", "SpiralModel::TrainStep"}) {
    EXPECT_NE(ReadFile(TempPath("t.json")).find(part), std::string::npos) << part;
  }
}

TEST(TinynetTest, TheManualQuotesThePuzzlesRealTrace) {
  const Outcome outcome =
      Shell("KEYWAY_SHOW_DISPATCH_TRACE=2,op=tiny::relu examples/tinynet/puzzle");
  EXPECT_THAT(outcome.err, HasSubstr("excluded: {Autograd at examples/tinynet/puzzle.cpp:"));
  EXPECT_THAT(ReadFile("docs/debugging.md"), HasSubstr(outcome.err));
}

}  // namespace
}  // namespace tinynet
