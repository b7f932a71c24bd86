// Backends under layers, composites, kernels that decline, and how each is explained. The model
// test in tests/conformance covers the rules themselves.

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <vector>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/dispatch_trace.h"
#include "keyway/dispatcher/library.h"
#include "keyway/tests/testing/fixtures.h"

namespace {

using keyway::BoxedCall;
using keyway::KeySet;
using keyway::kOverride;
using keyway::Library;
using testing::ElementsAre;
using testing::Not;
using Unary = keyway::Op<int(const Tensor&)>;
using Hidden = keyway::HiddenKernel<int(const Tensor&)>;

template <int N>
int Return(const Tensor& /*tensor*/) {
  return N;
}

std::vector<std::string> ProblemsOf(keyway::Operator op) {
  std::vector<std::string> problems;
  for (const std::string& problem : keyway::ValidateOperators()) {
    if (problem.rfind(std::string(op.full_name()) + " ", 0) == 0) problems.push_back(problem);
  }
  return problems;
}

TEST(BackendUnderLayerTest, ALayoutWorksOnTheHighestBackendOfAnyArgument) {
  static constexpr auto kSparse = keyway::Key::Layer(5, "Sparse");
  static keyway::Op<int(const Tensor&, const Tensor&)> mm{"rules::mm"};
  Library lib;
  lib.Kernel(mm, {kSparse, kCpu}, [](const Tensor&, const Tensor&) { return 1; });
  lib.Kernel(mm, {kSparse, kGpu}, [](const Tensor&, const Tensor&) { return 2; });
  const Tensor sparse({kSparse, kCpu});
  EXPECT_EQ(mm(sparse, Cpu()), 1);
  EXPECT_EQ(mm(sparse, Tensor({kGpu})), 2);
  EXPECT_EQ(keyway::Operator(mm).CallBoxed({Tensor({kGpu}), sparse}).As<int>(), 2);

  const keyway::Key npu = lib.NewBackend("NPU");
  EXPECT_THAT(ErrorOf([&] { mm(sparse, Tensor({npu})); }),
              Mentions("no kernel at key Sparse on NPU", "{Sparse on GPU, Sparse on CPU}"));
  EXPECT_THAT(ErrorOf([&] { lib.Fallthrough(mm, {kSparse, kGpu}); }),
              Mentions("two registrations for key Sparse on GPU"));
  EXPECT_THAT(ErrorOf([&] { lib.Fallthrough(mm, {kGpu, kSparse}); }),
              Mentions("a layer and then a backend"));
}

TEST(BackendUnderLayerTest, ItIsOneEventAndWorksAtARunTimeLayer) {
  static Unary op{"rules::observed"};
  Library lib;
  const keyway::Key layer = lib.NewLayerBelow(kAutograd, "Late");
  lib.Kernel(op, {kAutograd, kCpu}, [](KeySet keys, const Tensor& t) {
    return 10 + op.Redispatch(keys.Below(kAutograd), t);
  });
  lib.Kernel<&Return<2>>(op, {layer, kCpu});
  lib.Fallthrough({kLogging, kCpu});
  static std::vector<KeySet> events;
  keyway::Callbacks pair;
  pair.end = [](const keyway::Event& event, void*, std::uint64_t) {
    events.push_back(event.keys());
  };
  const auto registration = keyway::AddCallbacks(pair);
  EXPECT_EQ(op(Tensor({kLogging, kAutograd, layer, kCpu})), 12);
  EXPECT_THAT(events, ElementsAre(KeySet{kAutograd, layer, kCpu}));
}

TEST(CompositeTest, AFusedKernelWithoutItsLayerIsAnErrorThatIsExplained) {
  static Unary op{"rules::linear"};
  Library lib;
  lib.Keys({kAutograd, kCpu, kGpu});
  lib.Composite<&Return<1>>(op, {kAutograd}, kOverride, {"a.cpp", 1});
  lib.Kernel<&Return<2>>(op, kGpu, kOverride, {"b.cpp", 2});
  EXPECT_EQ(op(Tensor({kAutograd, kCpu})), 1);
  const Tensor on_gpu({kAutograd, kGpu});
  EXPECT_THAT(ErrorOf([&] { op(on_gpu); }),
              Mentions("key Autograd on GPU", "gives way to the kernel registered at b.cpp:2"));

  lib.Kernel<&Return<3>>(op, {kAutograd, kGpu}, kOverride, {"c.cpp", 3});
  EXPECT_THAT(Explain(op, on_gpu),
              Mentions("composite: gives way to the kernel registered at b.cpp:2",
                       "runs: kernel registered at c.cpp:3 for GPU"));
  EXPECT_EQ(keyway::Operator(op).DumpTable(),
            "rules::linear\n"
            "  Autograd: composite registered at a.cpp:1\n"
            "  Autograd on GPU: kernel registered at c.cpp:3\n"
            "  GPU: kernel registered at b.cpp:2\n"
            "  CPU: composite registered at a.cpp:1\n"
            "  (no key): composite registered at a.cpp:1\n");
  EXPECT_TRUE(keyway::Operator(op).HasKernel(kGpu));
  EXPECT_TRUE(keyway::Operator(op).HasKernel({kAutograd, kGpu}));
  EXPECT_FALSE(keyway::Operator(op).HasKernel(kCpu));
  EXPECT_FALSE(keyway::Operator(op).HasKernel(kAutograd));
  EXPECT_THAT(ErrorOf([&] { lib.Composite<&Return<1>>(op, {kCpu}); }), Mentions("only layers"));
}

TEST(CompositeTest, ValidationFindsADefaultAndAFallthroughThatSkipABackendsKernel) {
  static Unary op{"rules::by_hand"};
  Library lib;
  lib.Default<&Return<1>>(op);
  lib.Fallthrough(op, kAutograd);
  EXPECT_THAT(ProblemsOf(op), ElementsAre());
  lib.Kernel<&Return<2>>(op, kGpu);
  EXPECT_THAT(ProblemsOf(op),
              ElementsAre(Mentions("Autograd never sees its GPU kernel", "Composite")));
  lib.Fallthrough(op, {kAutograd, kGpu});
  EXPECT_THAT(ProblemsOf(op), ElementsAre());
}

TEST(DeclineTest, GoesDownThroughAllThatIsHidden) {
  static Unary op{"rules::decline"};
  const auto only = [](int value) {
    return [value](Hidden hidden, const Tensor& t) { return t.value == value ? value : hidden(t); };
  };
  Library lib;
  lib.Kernel(op, kCpu, only(1), kOverride);
  lib.Kernel("rules::decline", kCpu, only(2));
  lib.Default(op, only(3));
  lib.Composite(op, {}, [](BoxedCall& call) {
    call.args()[0].As<Tensor>().value == 4 ? call.SetResult(4) : call.Decline();
  });
  for (const int value : {1, 2, 3, 4, 4}) EXPECT_EQ(op(Cpu(value)), value);
  EXPECT_THAT(ErrorOf([] { op(Cpu(5)); }), Mentions("the composite registered at",
                                                    "declined a call at key CPU", "hides nothing"));
  lib.Fallback(kCpu, [](BoxedCall& call) { call.SetResult(-1); });
  EXPECT_EQ(op(Cpu(5)), -1);

  std::string trace;
  const keyway::ScopedDispatchTrace tracing("2", [&](std::string_view text) { trace += text; });
  op(Cpu(2));
  EXPECT_THAT(trace, Mentions("[decline] op=[rules::decline], key=[CPU]", "declined by: kernel"));
}

TEST(DeclineTest, AHiddenFallthroughSkipsTheKeyAndATwinIsPassedOver) {
  static Unary op{"rules::decline_layer"};
  Library lib;
  lib.Kernel<&Return<1>>(op, kCpu);
  lib.Fallthrough(kAutograd);
  for (int twice = 0; twice < 2; ++twice) {
    lib.Kernel(
        op, kAutograd, [](Hidden hidden, const Tensor& t) { return 10 + hidden(t); }, kOverride);
  }
  EXPECT_EQ(op(Tensor({kAutograd, kCpu})), 11);
}

TEST(DeclineTest, NeedsTheOperatorsVerySignature) {
  static keyway::Op<int(Tensor)> op{"rules::decline_by_value"};
  Library lib;
  lib.Default(op, [](BoxedCall& call) { call.SetResult({}); });
  lib.Kernel("rules::decline_by_value", kCpu,
             [](Hidden hidden, const Tensor& t) { return hidden(t); });
  EXPECT_THAT(ErrorOf([] { op(Cpu()); }), Mentions("must take a HiddenKernel<int32_t(Tensor)>"));
}

TEST(BoxedKernelTest, RedispatchesToAnotherOperator) {
  static Unary from{"rules::from"};
  static Unary to{"rules::to"};
  Library lib;
  lib.Kernel<&Return<1>>(to, kAutograd);
  lib.Kernel<&Return<2>>(to, kCpu);
  lib.Kernel(from, kAutograd, [](BoxedCall& call) {
    call.SetResult(
        keyway::Operator(to).RedispatchBoxed(call.keys().Below(kAutograd), {call.args()[0]}));
  });
  EXPECT_EQ(from(Tensor({kAutograd, kCpu})), 2);
  lib.Default(keyway::Operator(from), [](BoxedCall& call) { call.Redispatch(); });
  EXPECT_THAT(ErrorOf([] { from(Cpu()); }), Mentions("nothing below"));
}

TEST(WithdrawnLayerTest, IsNotSkippedByARedispatchThatNoCallCanBeBehind) {
  static constexpr auto kTop = keyway::Key::Layer(31, "Top");
  static Unary op{"rules::withdrawn"};
  Library lib;
  lib.Kernel<&Return<1>>(op, kCpu);
  Library().IncludeEverywhere(keyway::Key::Layer(7, "Included"));
  EXPECT_THAT(ErrorOf([] { op.Redispatch({keyway::Key::Layer(7, ""), kCpu}, {}); }),
              Mentions("key Included"));
  {
    Library plugin;
    plugin.Fallback(kTop, [](BoxedCall& call) { call.Redispatch(); });
    plugin.IncludeEverywhere(kTop);
  }
  EXPECT_THAT(ErrorOf([] { op.Redispatch({kTop, kCpu}, {}); }), Mentions("key Top"));
}

TEST(AdviceTest, ACallWithNoKeyIsNotToldToIncludeOne) {
  static Unary op{"rules::no_key"};
  Library lib;
  lib.Kernel<&Return<1>>(op, kCpu);
  EXPECT_THAT(ErrorOf([] { op({}); }),
              AllOf(Mentions("such as a device"), Not(Mentions("IncludeKeys"))));
}

TEST(AdviceTest, AMissingKernelPointsToANearMiss) {
  static Unary op{"rules::softmax.dim"};
  Library lib;
  lib.Kernel<&Return<1>>("rules::unrelated", kCpu);
  EXPECT_THAT(ErrorOf([] { op(Cpu()); }), Not(Mentions("misspelling")));
  for (const char* name : {"rules::sofmax.dim", "rules::softmax", "softmax.dim"}) {
    Library slip;
    slip.Kernel<&Return<1>>(name, kCpu);
    EXPECT_THAT(ErrorOf([] { op(Cpu()); }),
                Mentions(std::string("Is ") + name + " a misspelling?", "rules_test.cpp:"));
  }
}

TEST(SchemaValidationTest, FindsEachKindOfContradiction) {
  Library lib;
  const auto problems = [&lib](const auto& op) {
    lib.Default(keyway::Operator(op), [](BoxedCall&) {});
    return ProblemsOf(op);
  };
  using keyway::Op;
  EXPECT_THAT(
      problems(
          Op<std::tuple<Tensor, Tensor&>(const std::optional<Tensor>&, const Tensor&,
                                         const std::vector<long>&, float, const char*, Tensor&)>{
              "s::good(Tensor? a, Tensor(b!) b, int[2] c, Scalar d, str? e, Tensor(a!) f) -> "
              "(Tensor, Tensor(a!))"}),
      ElementsAre());
  EXPECT_THAT(
      problems(Op<void(double, const Tensor&, Tensor&, int, const Tensor&, std::optional<int>)>{
          "s::bad(int a, Tensor[] b, Tensor c, int? d, int e, int f) -> Tensor"}),
      ElementsAre(Mentions("'a' is double, not int"),
                  Mentions("'b' is const Tensor&, not Tensor[]"), Mentions("'c'", "no write mark"),
                  Mentions("'d' is int32_t, not int?"), Mentions("'e'"), Mentions("'f'"),
                  Mentions("returns void, not Tensor")));
  EXPECT_THAT(problems(Op<Tensor()>{"s::two() -> (Tensor, Tensor)"}),
              ElementsAre(Mentions("returns Tensor, not (Tensor, Tensor)")));
}

}  // namespace
