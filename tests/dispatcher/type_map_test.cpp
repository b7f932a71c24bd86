#define TENSOR_IS_COPYABLE

#include "keyway/dispatcher/type_map.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "keyway/dispatcher/library.h"
#include "keyway/tests/testing/fixtures.h"

namespace {

using keyway::BoxedCall;
using keyway::LooseValue;
using keyway::Op;
using keyway::Operator;
using keyway::ValueView;
using testing::ElementsAre;

enum class Mode : std::uint8_t { kSum, kMean };

class TypeMapTest : public testing::Test {
 protected:
  TypeMapTest() {
    types.Add<Tensor>("Tensor");
    types.Add<absl::Span<const std::int64_t>>("int[]");
    types.Add<Mode>("Mode", [](const LooseValue& name) {
      return name.text == "mean" ? std::optional(Mode::kMean) : std::nullopt;
    });
  }

  // The completed arguments, as text.
  std::vector<std::string> Complete(Operator op, const std::vector<LooseValue>& positional,
                                    const std::vector<keyway::TypeMap::Keyword>& keywords = {}) {
    std::vector<std::string> texts;
    for (const ValueView argument : types.Complete(op, positional, keywords))
      texts.push_back(argument.ToString());
    return texts;
  }

  keyway::TypeMap types;
  keyway::Library lib;
};

TEST_F(TypeMapTest, ATypedHandleBindsToAnOperatorDefinedFromItsSchema) {
  const Operator op =
      types.Define("map::add_(Tensor(a!) self, Tensor? other, int alpha=2) -> Tensor(a!)");
  lib.Kernel(op, kCpu, [&](BoxedCall& call) {
    call.args()[0].AsMutable<Tensor>().value += static_cast<int>(call.args()[2].As<std::int64_t>());
    types.SetResult(call, {});
  });
  Tensor tensor = Cpu(1);
  std::vector<keyway::OwnedValue> args = types.Complete(op, {tensor, LooseValue()});
  EXPECT_EQ(&op.CallBoxed(args).As<Tensor>(), &tensor);
  const Op<Tensor&(Tensor&, const std::optional<Tensor>&, std::int64_t)> typed{"map::add_"};
  EXPECT_EQ(typed(tensor, std::nullopt, 10).value, 13);
  EXPECT_EQ(op.result_type(), "Tensor");
  EXPECT_TRUE(op.writes_arg(0));
  EXPECT_FALSE(op.writes_arg(1));
  EXPECT_THAT(ErrorOf([] { Op<void(int)>{"map::add_"}(1); }), Mentions("declared again"));
  EXPECT_THAT(ErrorOf([&] { types.Define("map::f(Layout a) -> ()"); }),
              Mentions("'Layout'", "TypeMap::Add"));
  EXPECT_THAT(ErrorOf([&] { types.Define("map::f"); }), Mentions("List all"));
}

TEST_F(TypeMapTest, SeveralResultsAreBuiltFromLooseValues) {
  types.Add<std::tuple<Tensor, std::vector<double>>>("(Tensor, float[])");
  const Operator op = types.Define("map::two() -> (Tensor a, float[] b)");
  lib.Default(op, [&](BoxedCall& call) {
    types.SetResult(call, LooseValue::List({Cpu(1, {3}), LooseValue::List({1, 2.5})}));
  });
  EXPECT_EQ(ValueView(op.CallBoxed({})).ToString(), "[float[3], [1, 2.5]]");
}

TEST_F(TypeMapTest, SeveralOutArgumentsAreReturnedThemselves) {
  const Operator op =
      types.Define("map::sort(Tensor(a!) values, Tensor(b!) order) -> (Tensor(b!), Tensor(a!))");
  lib.Kernel(op, kCpu, [&](BoxedCall& call) { types.SetResult(call, {}); });
  Tensor values = Cpu(1);
  Tensor order = Cpu(2);
  const auto [first, second] =
      Op<std::tuple<Tensor&, Tensor&>(Tensor&, Tensor&)>{"map::sort"}(values, order);
  EXPECT_EQ(&first, &order);
  EXPECT_EQ(&second, &values);
}

TEST_F(TypeMapTest, ACallIsCompletedFromKeywordsAndDefaults) {
  using Sizes = absl::Span<const std::int64_t>;
  const Op<void(const Tensor&, Sizes, Sizes, float, std::string_view, Mode, std::optional<bool>,
                const std::optional<Tensor>&)>
      op{R"(map::conv(Tensor self, int[2] stride=1, int[] dims=[-2, -1], *, float eps=1e-1, str pad="a,\"", Mode mode=mean, bool? flag=None, Tensor? bias=None) -> ())"};
  const Tensor tensor = Cpu(0, {2});
  EXPECT_THAT(Complete(op, {tensor}), ElementsAre("float[2]", "[1, 1]", "[-2, -1]", "0.1",
                                                  R"("a,"")", "1", "None", "None"));
  EXPECT_THAT(Complete(op, {Cpu(), std::vector<int>{3}},
                       {{"bias", tensor}, {"eps", 2}, {"flag", true}, {"mode", Mode::kSum}}),
              ElementsAre("float[]", "[3]", "[-2, -1]", "2", testing::_, "0", "true", "float[2]"));

  EXPECT_THAT(ErrorOf([&] { Complete(op, {}); }), Mentions("argument 0 'self' is missing"));
  EXPECT_THAT(ErrorOf([&] { Complete(op, {tensor, 1, 2, 3}); }), Mentions("at most 3", "given 4"));
  EXPECT_THAT(ErrorOf([&] { Complete(op, {tensor}, {{"self", tensor}}); }),
              Mentions("'self' was given twice"));
  EXPECT_THAT(ErrorOf([&] { Complete(op, {tensor}, {{"esp", 1}}); }),
              Mentions("no argument 'esp'", "float eps"));
  EXPECT_THAT(ErrorOf([&] { Complete(op, {tensor}, {{"mode", "max"}}); }),
              Mentions("'mode' must be Mode, but is a string"));
  EXPECT_THAT(ErrorOf([&] { Complete(op, {tensor}, {{"dims", LooseValue::List({1.5})}}); }),
              Mentions("'dims'", "a list"));
}

TEST_F(TypeMapTest, NothingIsCutToFit) {
  using Number = std::variant<double, std::uint8_t>;
  const Op<void(int, Number, std::array<int, 2>)> op{"map::narrow"};
  const LooseValue two = LooseValue::List({1, 2});
  EXPECT_THAT(ErrorOf([&] { Complete(op, {1, 1, two}); }), Mentions("argument 1", "add that type"));
  types.Add<Number>("Scalar");
  types.Add<std::array<int, 2>>("Pair");
  EXPECT_EQ(types.Complete(op, {1, 255, two})[1].As<Number>().index(), 1U);
  EXPECT_EQ(types.Complete(op, {1, -1, two})[1].As<Number>(), Number(-1.0));
  EXPECT_THAT(ErrorOf([&] { Complete(op, {std::int64_t{1} << 31, 1, two}); }),
              Mentions("must be int32_t, but is 2147483648"));
  EXPECT_THAT(ErrorOf([&] { Complete(op, {true, 1, two}); }), Mentions("a bool"));
  EXPECT_THAT(ErrorOf([&] { Complete(op, {1, 1, LooseValue::List({1})}); }),
              Mentions("cannot have 1 element"));
}

TEST_F(TypeMapTest, OverloadsAndMarksComeFromSchemas) {
  const Operator plain = types.Define("map::view(Tensor(a -> *) self) -> Tensor(a)[]");
  const Operator out = types.Define("map::view.out(Tensor(b!)[] out) -> ()");
  EXPECT_THAT(keyway::FindOverloads("map::view"), ElementsAre(plain, out));
  EXPECT_EQ(&plain.schema(), &plain.schema());
  const auto marks = [](const keyway::Schema::Argument& a) {
    return std::make_tuple(a.PlainType(), a.Alias(), a.IsWritten());
  };
  using testing::FieldsAre;
  EXPECT_THAT(marks(plain.schema().arguments[0]), FieldsAre("Tensor", "a", false));
  EXPECT_THAT(marks(out.schema().arguments[0]), FieldsAre("Tensor[]", "b", true));
  EXPECT_THAT(marks({"Dict(str,Tensor(a))(b!)", "", "", false}),
              FieldsAre("Dict(str, Tensor)", "a", true));
  EXPECT_THAT(marks({"(int, int[2])[]?", "", "", false}), FieldsAre("(int, int[])[]?", "", false));
}

}  // namespace
