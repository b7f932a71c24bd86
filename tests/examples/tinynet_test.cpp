#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/dispatcher/bring_up.h"
#include "keyway/dispatcher/dispatch_trace.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/examples/tinynet/autograd.h"
#include "keyway/examples/tinynet/graph.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/spirals.h"
#include "keyway/profiler_plugin/profiler.h"
#include "keyway/tests/testing/shell.h"

namespace tinynet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor Wavy(const Shape& sizes, float phase, keyway::Key backend = kCpu) {
  std::vector<float> values(Numel(sizes));
  for (float& value : values) value = std::sin(phase += 1.7F);
  return FromValues({backend}, sizes, values);
}

void ExpectFiniteDifferences(const std::function<Tensor()>& loss,
                             const std::vector<Tensor>& leaves) {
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
    ExpectFiniteDifferences(loss, leaves);
  }
}

TEST(TinynetTest, AFusedCompositeHasTheGradientsOfItsParts) {
  // The fused kernel takes a bias of one row, and declines the other. The NPU has no such kernel.
  for (const auto& [backend, bias, runs_parts] :
       {std::tuple(kCpu, Shape{3}, false), {kCpu, {4, 3}, true}, {kNpu, {3}, true}}) {
    const Tensor labels = FromValues({backend}, {4}, {0, 2, 1, 2});
    const std::vector<Tensor> leaves = {RequireGrad(Wavy({4, 5}, 0, backend)),
                                        RequireGrad(Wavy({5, 3}, 1, backend)),
                                        RequireGrad(Wavy(bias, 2, backend))};
    const auto fused = [&] { return linear_relu(leaves[0], leaves[1], leaves[2]); };
    ExpectFiniteDifferences([&] { return cross_entropy(fused(), labels); }, leaves);
    const std::vector<float> from_parts = ToValues(relu(linear(leaves[0], leaves[1], leaves[2])));

    std::string trace;
    const keyway::ScopedDispatchTrace tracing("op=tiny::relu",
                                              [&](std::string_view text) { trace += text; });
    EXPECT_THAT(ToValues(fused()), testing::Pointwise(testing::FloatNear(1e-5F), from_parts));
    EXPECT_EQ(!trace.empty(), runs_parts);
  }
}

TEST(TinynetTest, TheNewBackendRunsEverythingThroughItsFallback) {
  Tensor a = FromValues({kNpu}, {2}, {1, -2});
  const Tensor b = relu(a);
  EXPECT_EQ(b.device().backend, kNpu);
  EXPECT_EQ(&blend_(a, b, 1, 2), &a);
  scale_({a, b}, 10);
  EXPECT_THAT(ToValues(a), ElementsAre(30, -20));
  EXPECT_THAT(ToValues(b), ElementsAre(10, 0));

  SpiralModel on_cpu({kCpu});
  SpiralModel on_npu({kNpu});
  for (int step = 0; step < 3; ++step)
    EXPECT_EQ(ToValues(on_npu.TrainStep()), ToValues(on_cpu.TrainStep()));
}

TEST(TinynetTest, AGraphReplaysOnOtherInputsUnderItsId) {
  const Tensor weight = Wavy({2, 2}, 0);
  const auto model = [&](const Graph::Tensors& in) {
    Tensor hidden = linear(in[0], weight, FromValues({kCpu}, {2}, {1, 2}));
    const Tensor positive = relu(blend_(hidden, in[0], 2, -1));
    scale_({hidden, positive}, 3);
    Tensor sum = FromValues({kCpu}, {2}, {3, 4});
    return Graph::Tensors{positive, hidden, blend_(sum, sum_rows(hidden), 1, 1)};
  };
  const Graph graph(model, {Wavy({3, 2}, 1)});
  const Tensor other = Wavy({5, 2}, 2);
  keyway::profiler::Session session;
  const Graph::Tensors replayed = graph.Replay({other});
  const keyway::profiler::Profile profile = session.Stop();
  EXPECT_EQ(profile.events()[0].name(), "graph_" + std::to_string(graph.id()) + "_replay");
  for (const int i : {0, 1, 2}) EXPECT_EQ(ToValues(replayed.at(i)), ToValues(model({other})[i]));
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

TEST(TinynetTest, TheTraceSolvesThePuzzle) {
  const Outcome outcome =
      Shell("KEYWAY_SHOW_DISPATCH_TRACE=2,op=tiny::relu examples/tinynet/puzzle");
  EXPECT_THAT(outcome.err, HasSubstr("excluded: {Autograd at examples/tinynet/puzzle.cpp:"));
}

}  // namespace
// These come last, since they define operators that keep no kernel.

TEST(TinynetTest, AFallbackKeepsOneTensorOneAndRefusesAView) {
  static keyway::Op<Tensor(const Tensor&, const Tensor&)> same{
      "test::same(Tensor(a!) a, Tensor b) -> Tensor(a!)"};
  static keyway::Op<Tensor(const Tensor&)> view{"test::view(Tensor(a) self) -> Tensor(a)"};
  keyway::Library lib;
  lib.Kernel(same, kCpu, [](const Tensor& a, const Tensor& b) {
    return a.data()[0] = a.id() == b.id() ? 1 : 0, a;
  });
  lib.Kernel(view, kCpu, [](const Tensor& self) { return self; });
  const Tensor x = FromValues({kNpu}, {1}, {5});
  EXPECT_EQ(same(x, x).id(), x.id());
  EXPECT_THAT(ToValues(x), ElementsAre(1));
  EXPECT_THAT([&] { view(x); },
              testing::ThrowsMessage<keyway::Error>(HasSubstr("it returns a view")));
}

// It writes as it goes, so its answer depends on whether `other` is `self`.
Tensor& ShiftInto(Tensor& self, const Tensor& other) {
  for (std::int64_t i = 1; i < self.numel(); ++i) self.data()[i] = other.data()[i - 1];
  return self;
}

TEST(TinynetTest, TheCheckNamesTheFirstOperatorThatDiffers) {
  using testing::ThrowsMessage;
  static keyway::Op<Tensor&(Tensor&, const Tensor&)> shift_{
      "test::shift_(Tensor(a!) self, Tensor other) -> Tensor(a!)"};
  keyway::Library lib;
  for (const keyway::Key key : {kCpu, kNpu}) lib.Kernel<&ShiftInto>(shift_, key);
  lib.Kernel(relu, kNpu, [](const Tensor& self) {
    Tensor out = empty(self.device(), self.sizes(), self.dtype());
    std::transform(self.data(), self.data() + self.numel(), out.data(),
                   [](float x) { return std::clamp(x, 0.0F, 6.0F); });
    return out;
  });
  lib.Kernel(scale_, kNpu, [](const std::vector<Tensor>& /*tensors*/, float /*factor*/) {});

  const keyway::IncludeKeys checking(kCheck);
  Tensor x = FromValues({kNpu}, {1, 3}, {1, 2, 3});
  EXPECT_THAT(ToValues(shift_(x, x)), ElementsAre(1, 1, 1));
  const Tensor bias = FromValues({kNpu}, {1}, {0});
  EXPECT_THAT(ToValues(linear_relu(x, FromValues({kNpu}, {3, 1}, {1, 1, 1}), bias)),
              ElementsAre(3));
  EXPECT_THAT([&] { linear_relu(x, FromValues({kNpu}, {3, 1}, {3, 3, 3}), bias); },
              ThrowsMessage<keyway::Error>(
                  HasSubstr("tiny::relu: NPU differs from CPU in the result: 6.0")));
  EXPECT_THAT([&] { scale_({x}, 2); }, ThrowsMessage<keyway::Error>(testing::ContainsRegex(
                                           "scale_: NPU differs from CPU in .*tensors")));
}

TEST(TinynetTest, NoKindOfArgumentOrResultEscapesTheChecker) {
  const keyway::Op<std::complex<double>(const Tensor&)> first{"test::first"};
  const keyway::Op<Tensor&(Tensor&, const Tensor&, std::vector<Tensor>&)> fill_out{
      "test::fill_out"};
  const auto fill_with = [](float value) {
    return [value](Tensor& out, const Tensor& like, std::vector<Tensor>& more) -> Tensor& {
      if (like.data()[0] == 2) more.push_back(like);
      return out = FromValues(like.device(), {1}, {value});
    };
  };
  keyway::Library lib;
  lib.Kernel(first, kCpu, [](const Tensor& x) { return std::complex<double>(*x.data()); });
  lib.Kernel(first, kNpu, [](const Tensor& /*x*/) { return std::complex<double>(1.00001); });
  lib.Kernel(fill_out, kCpu, fill_with(INFINITY));
  const Tensor x = FromValues({kNpu}, {1}, {1});
  std::vector<Tensor> none;
  Tensor out;
  EXPECT_EQ(fill_out(out, x, none).keys(), x.keys()) << "The fallback must bring it back.";

  lib.Kernel(fill_out, kNpu, fill_with(1));
  const keyway::IncludeKeys checking(kCheck);
  EXPECT_NO_THROW(first(x));
  EXPECT_THAT([&] { first(FromValues({kNpu}, {1}, {2})); },
              testing::ThrowsMessage<keyway::Error>(HasSubstr("differs from CPU in the result")));
  EXPECT_THAT([&] { fill_out(out = Tensor(), x, none); },
              testing::ThrowsMessage<keyway::Error>(HasSubstr("against inf")));
  EXPECT_ANY_THROW(fill_out(out, FromValues({kNpu}, {1}, {2}), none));
  EXPECT_EQ(none.size(), 1U) << "The reference must write to a copy.";
}

TEST(TinynetTest, AWrittenNumberIsCheckedAndADeviceDoesNotFallBack) {
  const keyway::Op<void(const Tensor&, std::int64_t&)> count{"test::count"};
  const keyway::Op<Tensor(Device)> one{"test::one"};
  keyway::Library lib;
  lib.Kernel(count, kCpu, [](const Tensor& /*x*/, std::int64_t& n) { n += 1; });
  lib.Kernel(count, kNpu, [](const Tensor& /*x*/, std::int64_t& n) { n += 2; });
  lib.Kernel(one, kCpu, [](Device device) { return FromValues(device, {1}, {1}); });
  EXPECT_THAT([&] { one({kNpu}); },
              testing::ThrowsMessage<keyway::Error>(HasSubstr("Give NPU a kernel")));
  const Tensor x = FromValues({kNpu}, {1}, {1});
  const keyway::IncludeKeys checking(kCheck);
  std::int64_t n = 0;
  EXPECT_THAT([&] { count(x, n); },
              testing::ThrowsMessage<keyway::Error>(HasSubstr("2 against 1")));
}

TEST(TinynetTest, TheReportSaysWhatEachBackendLacks) {
  using keyway::Coverage;
  EXPECT_EQ(CoverageOf(copy_, kNpu), Coverage::kNative);
  EXPECT_EQ(CoverageOf(linear, kNpu), Coverage::kComposite);
  EXPECT_EQ(CoverageOf(relu, kNpu), Coverage::kFallback);
  EXPECT_EQ(CoverageOf(relu, kCuda), Coverage::kMissing);
  EXPECT_THAT(keyway::ReportCoverage(),
              HasSubstr("NPU\n  2 native: tiny::copy_ tiny::empty\n  3 composite: "));
}

}  // namespace tinynet
