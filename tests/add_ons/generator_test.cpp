// What keyway-gen writes, and what it says of bad input. run.sh tries all of PyTorch's schemas.

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/type_map.h"
#include "keyway/tests/add_ons/tensor.h"
#include "keyway/tests/testing/shell.h"
#include "tests/add_ons/ops.h"

namespace {

using my::Tensor;
using testing::HasSubstr;

static_assert(std::is_same_v<decltype(nn::ops::cat),
                             keyway::Op<std::vector<Tensor>(
                                 absl::Span<const Tensor>, absl::Span<const std::optional<Tensor>>,
                                 const std::optional<absl::Span<const std::int64_t>>&)>>);

// The operator that `function` calls, and the arguments that it gets.
template <class Function>
std::string CallOf(Function function) {
  keyway::Library lib;
  lib.IncludeEverywhere(my::kCpu);
  lib.Fallback(my::kCpu, [](keyway::BoxedCall& call) {
    std::string text(call.op().full_name());
    for (const keyway::ValueView each : call.args()) text += " " + each.ToString();
    throw keyway::Error(text);
  });
  try {
    function();
  } catch (const keyway::Error& error) {
    return error.what();
  }
  return "no call";
}

TEST(GeneratorTest, FunctionsHaveTheDefaultsAndTheOverloads) {
  Tensor x = my::Of({1});
  EXPECT_EQ(CallOf([&] { nn::sum(x); }), "nn::sum Tensor");
  EXPECT_EQ(CallOf([&] { nn::sum(x, {1, 2}); }), "nn::sum.dims Tensor [1, 2] false");
  EXPECT_EQ(CallOf([&] { nn::sum_symbolic(x, {1}, true); }), "nn::sum.symbolic Tensor [1] true");
  EXPECT_EQ(CallOf([&] { nn::add(x, x); }), "nn::add Tensor Tensor 1");
  EXPECT_EQ(CallOf([&] { nn::add_out(x, x, x); }), "nn::add.out Tensor Tensor 1 Tensor");
  EXPECT_EQ(CallOf([&] { nn::cat({x, x}); }), "nn::cat [Tensor, Tensor] [] [3, 3]");

  keyway::Library lib;
  lib.Default(nn::ops::not_,
              [](const std::string& text, double eps, my::Mode mode, std::optional<double> limit) {
                EXPECT_EQ(eps, 0x1p-23);
                EXPECT_EQ(limit, std::nullopt);
                return std::tuple(static_cast<std::int64_t>(mode), text);
              });
  EXPECT_EQ(nn::not_(), std::tuple(1, "a\"b"));
}

TEST(GeneratorTest, ANumberCapturesNoArgumentOfAnotherKind) {
  const Tensor x = my::Of({1});
  EXPECT_EQ(CallOf([&] { nn::split(x); }), "nn::split.sections Tensor 2 false");
  EXPECT_EQ(CallOf([&] { nn::split(x, 3, true); }), "nn::split.sections Tensor 3 true");
  EXPECT_THAT(CallOf([&] { nn::split(x, 0.5); }), testing::StartsWith("nn::split.by Tensor 0.5"));
  EXPECT_THAT(CallOf([&] { nn::split(x, std::int64_t{3}, 0.5); }),
              testing::StartsWith("nn::split.by"));
  EXPECT_EQ(CallOf([&] { nn::split(x, {3, 4}); }), "nn::split.sizes Tensor [3, 4]");
  EXPECT_THAT(CallOf([&] { nn::norm(x); }), testing::StartsWith("nn::norm Tensor 2"));
  EXPECT_EQ(CallOf([&] { nn::tile(x, {3}); }), "nn::tile.each Tensor [3]");
  EXPECT_EQ(CallOf([&] { nn::tile(x, 3); }), "nn::tile Tensor 3");
  EXPECT_EQ(CallOf([&] { nn::tile(x); }), "nn::tile Tensor 1");
}

TEST(GeneratorTest, ATypeMapGivesTheSameSignatures) {
  keyway::TypeMap types;
  types.Add<Tensor>("Tensor");
  types.Add<my::Scalar>("Scalar");
  types.Add<my::Mode>("Mode");
  types.Add<std::tuple<std::int64_t, std::string>>("(int, str)");
  types.AddForArguments<absl::Span<const Tensor>>("Tensor[]");
  types.AddForArguments<absl::Span<const std::optional<Tensor>>>("Tensor?[]");
  for (const char* name : {"int[]", "SymInt[]"})
    types.AddForArguments<absl::Span<const std::int64_t>>(name);
  const std::vector<keyway::Operator> operators = keyway::ListOperators();
  EXPECT_EQ(operators.size(), 16U);
  for (const keyway::Operator op : operators) EXPECT_EQ(types.Define(op.schema().ToString()), op);
  EXPECT_THAT(keyway::ValidateOperators(), testing::Each(testing::EndsWith("has no kernel.")));

  const Tensor x = my::Of({1});
  std::vector<keyway::OwnedValue> args =
      types.Complete(nn::ops::cat, {keyway::LooseValue::List({x})});
  EXPECT_EQ(CallOf([&] { keyway::Operator(nn::ops::cat).CallBoxed(args); }),
            "nn::cat [Tensor] [] [3, 3]");
}

Outcome Generate(const std::string& schemas, const std::string& options = "") {
  WriteTempFile("my ops.txt", schemas);
  return Shell("tool=$PWD/dispatcher/generator/keyway-gen; cd " + TempPath("") +
               "; rm -rf out; $tool 'my ops.txt' --type=Tensor=T --output=out " + options +
               " && cat out/*");
}

TEST(GeneratorTest, AnErrorNamesTheLineAndTheCure) {
  for (const auto& [line, cure] :
       {std::pair("a::g(Tensor x, Layout[] y) -> ()", "--type=Layout=TYPE"),
        {"a::g(int x=Mean) -> ()", "--value=Mean="},
        {"a::g(int x=0.5) -> ()", "does not fit the type int"},
        {"a::g(Tensor x -> ()", "column"},
        {"a::g", "only a name"},
        {"a::f_b.c(int x) -> ()", "line 1 has this operator too"}}) {
    const Outcome outcome = Generate(std::string("a::f_b.c() -> ()\n\n") + line);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err,
                AllOf(testing::StartsWith("keyway-gen: my ops.txt:3: "), HasSubstr(cure)));
    EXPECT_FALSE(Succeeds("test -e " + TempPath("out")));
  }
  EXPECT_THAT(Generate("# nothing").err, HasSubstr("has no schema"));
  EXPECT_THAT(Generate("a::f() -> ()", "--shards=0").err, HasSubstr("cannot use '--shards=0'"));
}

TEST(GeneratorTest, TwoOperatorsNeverShareAHandle) {
  EXPECT_THAT(Generate("a::f.g() -> ()\na::f_g() -> ()").out,
              AllOf(HasSubstr("f_g_{\"a::f.g("), HasSubstr("f_g{\"a::f_g(")));
}

TEST(GeneratorTest, AnEnumsNumberCanBeMapped) {
  const std::string schema = "a::f(Kind? kind=4, int n=4) -> ()";
  EXPECT_THAT(Generate(schema, "--type=Kind=K --value=Kind.4=K::kLong").out,
              HasSubstr("kind = K::kLong, std::int64_t n = 4"));
  EXPECT_EQ(Generate(schema, "--type=Kind=K --value=4=K::kLong").status, 2);
}

TEST(GeneratorTest, AFileFromWindowsGivesTheSame) {
  const Outcome clean = Generate("a::f(Tensor x) -> ()\na::g() -> int\n");
  EXPECT_THAT(clean.out, HasSubstr("std::int64_t g();"));
  EXPECT_EQ(Generate("\xEF\xBB\xBF"
                     "a::f(Tensor x) -> ()\r\n  a::g() -> int ")
                .out,
            clean.out);
  EXPECT_THAT(Generate(std::string("\xFF\xFE"
                                   "a\0",
                                   4))
                  .err,
              HasSubstr("UTF-8"));
}

TEST(GeneratorTest, OnlyWhatAProfileUsedIsKept) {
  const std::string schemas = "a::f.x(int x) -> ()\na::f.y() -> ()\na::g(Unmapped x) -> ()";
  WriteTempFile("used.csv", "name,kind,count\r\na::f,operator,3\r\n\"a, scope\",scope,1\r\n");
  EXPECT_THAT(Generate(schemas, "--only=used.csv").out,
              AllOf(HasSubstr("f_x"), HasSubstr("f_y"), Not(HasSubstr("a::g")),
                    HasSubstr("#define KEYWAY_WITHOUT_a_g\n")));
  WriteTempFile("used.csv", R"({"traceEvents": []})");
  EXPECT_THAT(Generate(schemas, "--only=used.csv").err,
              HasSubstr("keyway-trace summary --format=csv"));
}

}  // namespace
