#include "keyway/dispatcher/library.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "keyway/tests/testing/fixtures.h"

namespace {

using keyway::KeySet;
using keyway::kOverride;
using keyway::Library;
using Unary = keyway::Op<int(const Tensor&)>;

template <int N>
int Return(const Tensor& /*tensor*/) noexcept {
  return N;
}

TEST(LibraryTest, KernelsMayBeAnyCallable) {
  static Unary op{"lib::callables"};
  const auto check = [](int expected, auto callable) {
    Library lib;
    lib.Kernel(op, kCpu, std::move(callable));
    EXPECT_EQ(op(Cpu(10)), expected);
    EXPECT_EQ(op.Redispatch({kCpu}, Cpu(10)), expected);
  };
  check(1, &Return<1>);
  check(10, [](const Tensor& t) { return t.value; });
  check(11, [](const auto& t) { return t.value + 1; });
  check(1, [](KeySet keys, const auto&) { return keys == KeySet{kCpu} ? 1 : 0; });
  check(13, [owned = std::make_unique<int>(3)](const Tensor& t) { return t.value + *owned; });

  Library lib;
  lib.Default(op, [calls = 0](const Tensor&) mutable { return ++calls; });
  op(Cpu());
  EXPECT_EQ(op({}), 2);
  EXPECT_THAT(ErrorOf([&] { lib.Kernel(op, kCpu, static_cast<int (*)(const Tensor&)>(nullptr)); }),
              Mentions("null function"));
}

TEST(LibraryTest, AKernelMayTakeAConstReferenceForAValue) {
  static keyway::Op<int(Tensor)> op{"lib::by_value"};
  Library lib;
  lib.Kernel<&Return<1>>(op, kCpu);
  lib.Kernel<&Return<2>>("lib::by_value", kGpu);
  EXPECT_EQ(op(Cpu()), 1);
  EXPECT_EQ(op(Tensor({kGpu})), 2);
}

TEST(LibraryTest, ASecondRegistrationIsRefusedWithBothLocations) {
  static Unary op{"lib::twice"};
  Library lib;
  const auto state = std::make_shared<int>(2);
  lib.Kernel<&Return<1>>(op, kCpu);
  std::string error = ErrorOf([&] { lib.Kernel(op, kCpu, [state](const Tensor&) { return 2; }); });
  EXPECT_THAT(error, Mentions("lib::twice", "key CPU", LINE(-2), LINE(-1), "kOverride"));
  EXPECT_EQ(state.use_count(), 1);
  EXPECT_THAT(ErrorOf([&] { lib.Fallthrough(op, kCpu); }), Mentions(LINE(-4), LINE(0)));
  lib.Default<&Return<3>>(op);
  EXPECT_THAT(ErrorOf([&] { lib.Default<&Return<4>>(op); }), Mentions("default", LINE(-1)));
  lib.Fallthrough(kLogging);
  error = ErrorOf([&] { lib.Fallback(kLogging, [](keyway::BoxedCall&) {}); });
  EXPECT_THAT(error, Mentions("all operators", LINE(-2), LINE(-1)));
  EXPECT_EQ(op(Cpu()), 1);
}

TEST(LibraryTest, OverridesStackAndAreUndoneInAnyOrder) {
  static Unary op{"lib::stack"};
  std::array<int, 3> order = {0, 1, 2};
  do {
    std::vector<Library> libs(3);
    for (int i = 0; i < 3; ++i) {
      const auto conflict = i == 0 ? keyway::Conflict::kRefuse : kOverride;
      libs[i].Kernel(op, kCpu, [i](const Tensor&) { return i; }, conflict);
      libs[i].Fallback(kGpu, [i](keyway::BoxedCall& call) { call.SetResult(i); }, conflict);
    }
    for (auto next = order.begin(); next != order.end(); ++next) {
      const int newest = *std::max_element(next, order.end());
      EXPECT_EQ(op(Cpu()), newest);
      EXPECT_EQ(op(Tensor({kGpu})), newest);
      libs[*next] = {};
    }
    EXPECT_THAT(ErrorOf([] { op(Cpu()); }), Mentions("no kernel"));
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST(LibraryTest, AnOverrideWinsEvenIfItCameFirst) {
  static Unary op{"lib::early"};
  Library base;
  {
    Library patch;
    patch.Kernel<&Return<2>>(op, kCpu, kOverride);
    base.Kernel<&Return<1>>(op, kCpu);
    EXPECT_EQ(op(Cpu()), 2);
  }
  EXPECT_EQ(op(Cpu()), 1);
}

TEST(LibraryTest, AKernelByNameIsCheckedWheneverTheOperatorIsDefined) {
  Library lib;
  lib.Kernel<&Return<1>>("lib::late", kCpu);
  EXPECT_THAT(ErrorOf([&] { lib.Def(keyway::Op<int(int)>{"lib::late"}); }),
              Mentions("int32_t(int32_t)", "int32_t(const Tensor&)", LINE(-2)));
  EXPECT_EQ(Unary{"lib::late"}(Cpu()), 1);
  // It would move from its caller's const tensor.
  EXPECT_THAT(ErrorOf([&] { lib.Kernel("lib::late", kGpu, [](Tensor t) { return ++t.value; }); }),
              Mentions("int32_t(Tensor)"));
}

TEST(LibraryTest, ValidationFindsMissingKernelsAndMisspeltNames) {
  Library lib;
  lib.Def(Unary{"valid::softmax"});
  lib.Kernel<&Return<1>>(Unary{"valid::relu"}, kCpu);
  lib.Kernel<&Return<1>>("valid::sofmax", kCpu);
  std::vector<std::string> problems;
  for (const std::string& problem : keyway::ValidateOperators()) {
    if (problem.rfind("valid::", 0) == 0) problems.push_back(problem);
  }
  EXPECT_THAT(problems, testing::ElementsAre(Mentions("valid::sofmax is not defined", LINE(-5),
                                                      "Did you mean valid::softmax?"),
                                             "valid::softmax has no kernel."));
}

TEST(LibraryTest, DumpsTheTableWithTheSourceOfEachEntry) {
  static Unary op{"lib::dump(Tensor x) -> int"};
  Library lib;
  lib.Keys({kGpu, kAutograd});
  lib.Kernel<&Return<1>>(op, kCpu, keyway::Conflict::kRefuse, {"a.cpp", 1});
  lib.Kernel<&Return<2>>(op, kCpu, kOverride, {"b.cpp", 2});
  lib.Default<&Return<3>>(op, kOverride, {"c.cpp", 3});
  lib.Fallthrough(kLogging, kOverride, {"d.cpp", 4});
  EXPECT_EQ(keyway::Operator(op).DumpTable(),
            "lib::dump(Tensor x) -> int\n"
            "  Logging: fallthrough registered at d.cpp:4\n"
            "  Autograd: missing\n"
            "  GPU: default kernel registered at c.cpp:3\n"
            "  CPU: kernel registered at b.cpp:2\n"
            "    overrides the kernel registered at a.cpp:1\n"
            "  (no key): default kernel registered at c.cpp:3\n");
}

TEST(LibraryTest, AKernelOutlivesItsRemovalWhileItRuns) {
  static Unary op{"lib::removes_itself"};
  Library lib;
  lib.Kernel(op, kCpu, [&lib, text = std::string(100, 'x')](const Tensor&) {
    lib = {};
    return static_cast<int>(std::count(text.begin(), text.end(), 'x'));
  });
  EXPECT_EQ(op(Cpu()), 100);
  EXPECT_THAT(ErrorOf([] { op(Cpu()); }), Mentions("no kernel"));
}

TEST(LibraryTest, ACallUnderWaySkipsALayerThatHasBeenSwitchedOff) {
  static Unary op{"lib::under_way"};
  Library plugin;
  plugin.Fallback(kAutograd, [](keyway::BoxedCall& call) { call.SetResult(0); });
  plugin.IncludeEverywhere(kAutograd);
  Library lib;
  lib.Kernel<&Return<1>>(op, kCpu);
  lib.Kernel(op, kLogging, [&plugin](KeySet keys, const Tensor& t) {
    plugin = {};
    return op.Redispatch(keys.Below(kLogging), t);
  });
  EXPECT_EQ(op(Tensor({kCpu, kLogging})), 1);
  EXPECT_THAT(ErrorOf([] { op(Tensor({kCpu, kAutograd, kLogging})); }), Mentions("key Autograd"));
}

TEST(LibraryTest, ARunTimeKeyIsNotGivenOutAgainWhileItHasKernels) {
  Library user;
  keyway::Key key;
  {
    Library maker;
    user.Fallthrough(key = maker.NewBackend("First"));
  }
  for (int i = 0; i < 8; ++i) EXPECT_NE(Library().NewBackend("Next"), key);
}

TEST(LibraryTest, CallsNeverFailWhileKernelsChange) {
  static Unary op{"lib::racing"};
  Library base;
  base.Kernel<&Return<1>>(op, kCpu);
  base.Fallthrough(kAutograd);
  std::atomic<bool> done{false};
  std::atomic<int> calls{0};
  std::vector<std::thread> callers(2);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      const Tensor tensor({kCpu, kAutograd});
      for (; !done; ++calls) ASSERT_THAT(op(tensor), testing::AnyOf(1, 2, 3));
    });
  }
  for (int i = 0; i < 1000 || calls < 1000; ++i) {
    Library lib;
    lib.Kernel<&Return<2>>(op, kAutograd);
    lib.Kernel(op, kCpu, [three = 3](const Tensor&) { return three; }, kOverride);
    lib.Fallthrough(op, kAutograd, kOverride);
    lib.Fallback(kLogging, [](keyway::BoxedCall& call) { call.Redispatch(); });
    lib.IncludeEverywhere(kLogging);
  }
  done = true;
  for (std::thread& caller : callers) caller.join();
}

}  // namespace
