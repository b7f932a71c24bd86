#include "keyway/dispatcher/boxed_call.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/value.h"
#include "keyway/tests/testing/fixtures.h"

struct Shared {
  std::vector<int> values;
};
struct Unique {
  std::vector<std::unique_ptr<int>> values;
};

template <>
struct keyway::ArgTraits<Shared> {
  static constexpr const char* kName = "Shared";
  static constexpr bool kCopyable = true;
};
template <>
struct keyway::ArgTraits<Unique> {
  static constexpr char kName[] = "Unique";
  static constexpr bool kCopyable = false;
};

namespace {

using keyway::BoxedCall;
using keyway::GetOperator;
using keyway::Op;
using keyway::OwnedValue;
using keyway::ValueView;
using testing::ElementsAre;

Op<Tensor(const Tensor&, std::int64_t)> scale{"box::scale(Tensor self, int by) -> Tensor"};
Op<Tensor&(Tensor&)> zero{"box::zero_(Tensor(a!) self) -> Tensor(a!)"};
Op<const Tensor&(const Tensor&)> same{"box::same"};
Op<Tensor(Tensor)> take{"box::take.owned(Tensor gift) -> Tensor"};

class BoxedTest : public testing::Test {
 protected:
  BoxedTest() {
    lib.Kernel(scale, kCpu, [](const Tensor& t, std::int64_t by) {
      return Cpu(t.value * static_cast<int>(by));
    });
    lib.Kernel(zero, kCpu, [](Tensor& t) -> Tensor& { return t.value = 0, t; });
    lib.Kernel(same, kCpu, [](const Tensor& t) -> const Tensor& { return t; });
    lib.Kernel(take, kCpu, [](Tensor t) { return t; });
    Tensor::copies = 0;
  }
  ~BoxedTest() override { EXPECT_EQ(Tensor::alive, 0); }

  template <class F>
  void Intercept(F fallback, keyway::Key key = kLogging) {
    lib.Fallback(key, fallback, keyway::kOverride);
    lib.IncludeEverywhere(key);
  }

  keyway::Library lib;
};

TEST_F(BoxedTest, AFallbackReadsArgumentsAndTheResult) {
  std::vector<std::string> seen;
  Intercept([&](BoxedCall& call) {
    EXPECT_EQ(call.key(), kLogging);
    EXPECT_EQ(call.keys(), (keyway::KeySet{kLogging, kCpu}));
    for (std::size_t i = 0; i < call.args().size(); ++i) {
      seen.push_back(std::string(call.args()[i].type_name()) + " " +
                     std::string(call.op().arg_name(i)) + "=" + call.args()[i].ToString());
    }
    EXPECT_FALSE(call.result().has_value());
    call.Redispatch();
    call.result().AsMutable<Tensor>().value += 1;
  });
  EXPECT_EQ(scale(Cpu(2, {4, 5}), 3).value, 7);
  EXPECT_THAT(seen, ElementsAre("Tensor self=float[4, 5]", "int64_t by=3"));
  EXPECT_EQ(Tensor::copies, 0);
}

TEST_F(BoxedTest, AReplacedArgumentIsSeenOnlyBelow) {
  Intercept(
      [](BoxedCall& call) {
        call.SetArg(0, Cpu(100));
        call.SetArg(1, std::int64_t{5});
        call.Redispatch();
      },
      kAutograd);
  Intercept([](BoxedCall& call) {
    call.Redispatch();
    EXPECT_EQ(call.args()[0].As<Tensor>().value, 2);
  });
  const Tensor original = Cpu(2);
  EXPECT_EQ(scale(original, 3).value, 500);
  EXPECT_EQ(original.value, 2);
}

TEST_F(BoxedTest, AFallbackCallsAnotherOperatorAndSuppliesTheResult) {
  Intercept([](BoxedCall& call) {
    const keyway::ExcludeKeys below{kLogging};
    call.Redispatch();
    call.SetResult(GetOperator("box::scale").CallBoxed({call.result(), std::int64_t{10}}));
    call.SetResult(call.result().As<Tensor>());  // From the old result itself.
  });
  EXPECT_EQ(scale(Cpu(2), 3).value, 60);
}

TEST_F(BoxedTest, AFallbackSuppliesAReference) {
  Intercept([](BoxedCall& call) { call.SetResult(call.args()[0]); });
  Tensor tensor = Cpu(9);
  EXPECT_EQ(&zero(tensor), &tensor);
  EXPECT_EQ(tensor.value, 9);
}

TEST_F(BoxedTest, AFallbackThatThrowsLeaksNothing) {
  Intercept([](BoxedCall& call) {
    call.SetArg(0, Cpu(1));
    call.Redispatch();
    throw keyway::Error("late");
  });
  EXPECT_EQ(ErrorOf([] { scale(Cpu(), 1); }), "late");
}

TEST_F(BoxedTest, AFallbacksMistakesAreErrors) {
  const auto error = [&](auto fallback, auto call) { return Intercept(fallback), ErrorOf(call); };
  const auto scale_it = [] { scale(Cpu(), 1); };
  Tensor t = Cpu();
  EXPECT_THAT(error([](BoxedCall&) {}, scale_it), Mentions("box::scale", "Logging", "no result"));
  EXPECT_THAT(error([](BoxedCall& c) { c.SetArg(1, 2.5); }, scale_it),
              Mentions("argument 1 'by' must be int64_t, but is double"));
  EXPECT_THAT(error([](BoxedCall& c) { c.SetArg(2, 1); }, scale_it), Mentions("no argument 2"));
  EXPECT_THAT(error([](BoxedCall& c) { c.SetResult(1); }, scale_it),
              Mentions("result must be Tensor, but is int32_t"));
  EXPECT_THAT(error([](BoxedCall& c) { c.args()[0].As<float>(); }, scale_it),
              Mentions("Tensor, not float"));
  EXPECT_THAT(error([](BoxedCall& c) { c.args()[0].AsMutable<Tensor>(); }, scale_it),
              Mentions("const", "SetArg"));
  EXPECT_THAT(error([](BoxedCall& c) { c.SetArg(0, Cpu()); }, [&] { zero(t); }),
              Mentions("mutable reference"));
  EXPECT_THAT(error([](BoxedCall& c) { c.SetResult(Cpu()); }, [&] { zero(t); }),
              Mentions("temporary"));
  EXPECT_THAT(error([](BoxedCall& c) { c.SetArg(0, Cpu()), c.Redispatch(); }, [&] { same(t); }),
              Mentions("refers to the replacement"));
  EXPECT_THAT(error([](BoxedCall& c) { c.Redispatch(), c.Redispatch(); }, [] { take(Cpu()); }),
              Mentions("consumed argument 0 'gift'"));
}

TEST_F(BoxedTest, AFallbackRedispatchesTwice) {
  Intercept([](BoxedCall& call) {
    call.Redispatch();
    call.SetArg(0, Cpu(call.result().As<Tensor>().value + 1));
    call.Redispatch({kCpu});
  });
  EXPECT_EQ(take(Cpu(1)).value, 2);
  EXPECT_EQ(scale(Cpu(1), 3).value, 12);
}

TEST_F(BoxedTest, OperatorsAreListedFoundAndCalledTyped) {
  std::vector<std::string_view> names;
  for (const keyway::Operator op : keyway::ListOperators()) names.push_back(op.full_name());
  EXPECT_THAT(names, ElementsAre("box::same", "box::scale", "box::take.owned", "box::zero_"));

  const keyway::Operator op = GetOperator("box::take.owned");
  EXPECT_EQ(std::make_pair(op.name(), op.overload()),
            (std::pair<std::string_view, std::string_view>("box::take", "owned")));
  EXPECT_EQ(keyway::FindOperatorById(op.id()), op);
  EXPECT_EQ(op.Typed<Tensor(Tensor)>()(Cpu(4)).value, 4);
  EXPECT_THAT(ErrorOf([&] { op.Typed<Tensor(int)>(); }),
              Mentions("argument 0 'gift' is Tensor, not int32_t"));
  EXPECT_THAT(ErrorOf([] { GetOperator("box::take"); }), Mentions("Did you mean box::take.owned?"));
}

TEST_F(BoxedTest, ABoxedCallTreatsItsArgumentsAsCppWould) {
  Tensor tensor = Cpu(3, {1});
  EXPECT_EQ(GetOperator("box::scale").CallBoxed({tensor, std::int64_t{2}}).As<Tensor>().value, 6);
  EXPECT_EQ(Tensor::copies, 0);

  OwnedValue result = keyway::Operator(take).CallBoxed({tensor});
  EXPECT_THAT(tensor.sizes, ElementsAre(1));
  EXPECT_THAT(ErrorOf([&] { keyway::Operator(take).CallBoxed({result}); }), Mentions("std::move"));
  result = keyway::Operator(take).CallBoxed({std::move(result)});
  EXPECT_THAT(result.As<Tensor>().sizes, ElementsAre(1));
  EXPECT_EQ(Tensor::copies, 1);

  EXPECT_EQ(&keyway::Operator(zero).CallBoxed({tensor}).As<Tensor>(), &tensor);
  EXPECT_EQ(tensor.value, 0);

  result = keyway::Operator(zero).CallBoxed({result});
  EXPECT_THAT(result.As<Tensor>().sizes, ElementsAre(1));
  EXPECT_THAT(ErrorOf([] { keyway::Operator(zero).CallBoxed({Cpu()}); }), Mentions("temporary"));
}

TEST_F(BoxedTest, ABoxedCallNamesTheArgumentAndBothTypes) {
  const Tensor tensor = Cpu();
  EXPECT_EQ(ErrorOf([&] { keyway::Operator(scale).CallBoxed({tensor, 2}); }),
            "keyway: box::scale: argument 1 'by' must be int64_t, but is int32_t.");
  EXPECT_THAT(ErrorOf([&] { keyway::Operator(scale).CallBoxed({tensor}); }),
              Mentions("takes 2", "given 1"));
  EXPECT_THAT(ErrorOf([&] { keyway::Operator(zero).CallBoxed({tensor}); }),
              Mentions("must be Tensor&, but is const Tensor"));
  EXPECT_THAT(ErrorOf([&] { keyway::Operator(zero).CallBoxed({ValueView()}); }), Mentions("void"));
}

TEST(ValueTest, FindsAndDescribesNestedValues) {
  const auto value = std::make_tuple(std::vector<std::optional<Tensor>>{Cpu(1, {2}), std::nullopt},
                                     Cpu(2), std::string("a\nb"), true, 0.1F, std::uint8_t{200});
  std::vector<int> found;
  ValueView(value).ForEach<Tensor>([&](const Tensor& t) { found.push_back(t.value); });
  EXPECT_THAT(found, ElementsAre(1, 2));
  EXPECT_EQ(ValueView(value).ToString(), R"([[float[2], None], float[], "a\nb", true, 0.1, 200])");
  EXPECT_LT(ValueView(std::vector<int>(1'000'000)).ToString().size(), 250U);
}

TEST(ValueTest, ArgTraitsSayWhatCanBeCopiedUnseen) {
  const Op<Shared(Shared, std::int64_t)> op{"value::shared"};
  keyway::Library lib;
  lib.Fallback(kLogging, [](BoxedCall& call) {
    EXPECT_EQ(OwnedValue(call.args()[1]).As<std::int64_t>(), 2);
    call.SetResult(call.args()[0]);
  });
  const keyway::IncludeKeys included{kLogging};
  const OwnedValue first = keyway::Operator(op).CallBoxed({Shared{{1}}, std::int64_t{2}});
  const OwnedValue second = keyway::Operator(op).CallBoxed({first, std::int64_t{2}});
  EXPECT_EQ(first.As<Shared>().values, second.As<Shared>().values);
  EXPECT_TRUE(OwnedValue(Unique()).Is<Unique>());
}

TEST(ValueTest, OwnsMoveOnlyValues) {
  std::vector<std::unique_ptr<int>> pointers(2);
  EXPECT_THAT(ErrorOf([&] { return OwnedValue(pointers); }), Mentions("cannot copy", "std::move"));
  EXPECT_EQ(OwnedValue(std::move(pointers)).As<std::vector<std::unique_ptr<int>>>().size(), 2U);
}

TEST(OperatorTest, KeepsItsNamesAndASchemaThatComesLate) {
  const keyway::Operator op = keyway::Op<void(int, int)>{"late::f.out"};
  EXPECT_EQ(op.schema().ToString(), "late::f.out");
  EXPECT_EQ(op.arg_name(1), "");
  {
    const std::string text = "late::f.out(int a,  *, int bc=1) -> ()";
    EXPECT_EQ(keyway::Operator(keyway::Op<void(int, int)>{text.c_str()}), op);
  }
  EXPECT_EQ(keyway::Operator(keyway::Op<void(int, int)>{"late::f.out(int a, *, int bc=1)->()"}),
            op);
  EXPECT_EQ(op.schema().ToString(), "late::f.out(int a, *, int bc=1) -> ()");
  EXPECT_STREQ(op.name().data(), "late::f");
  EXPECT_STREQ(op.overload().data(), "out");
  EXPECT_STREQ(op.arg_name(0).data(), "a");
  EXPECT_STREQ(op.arg_name(1).data(), "bc");
}

TEST(OperatorTest, ManyOperatorsEachKeepTheirOwnBoxedKernels) {
  keyway::Library lib;
  std::vector<keyway::Op<int(const Tensor&)>> ops;
  for (int i = 0; i < 1100; ++i) {
    const std::string name = "many::op" + std::to_string(i);
    lib.Kernel(ops.emplace_back(name.c_str()), kCpu, [i](const Tensor&) { return i; });
    lib.Default(ops.back(), [i](const Tensor&) { return -i; });
  }
  for (int i = 0; i < 1100; ++i) {
    ASSERT_EQ(ops[i](Cpu()), i);
    ASSERT_EQ(ops[i](Tensor({kGpu})), -i);
    ASSERT_EQ(ops[i](Tensor()), -i);
  }
}

}  // namespace
