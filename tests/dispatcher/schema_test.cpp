#include "keyway/dispatcher/schema.h"

#include <random>
#include <string>
#include <utility>

#include "keyway/tests/testing/fixtures.h"

namespace {

using keyway::Schema;
using testing::ElementsAre;
using testing::FieldsAre;

TEST(SchemaTest, ParsesEveryPart) {
  const Schema schema = Schema::Parse(
      R"x(nn::f.out(Tensor(a -> *) x, int[2] pad=[0, 1], *, str? s="a,\")") -> (Tensor(a)[] y, int))x");
  EXPECT_EQ(schema.name, "nn::f");
  EXPECT_EQ(schema.overload, "out");
  EXPECT_THAT(schema.arguments, ElementsAre(FieldsAre("Tensor(a -> *)", "x", "", false),
                                            FieldsAre("int[2]", "pad", "[0, 1]", false),
                                            FieldsAre("str?", "s", R"x("a,\")")x", true)));
  EXPECT_THAT(schema.returns, ElementsAre(FieldsAre("Tensor(a)[]", "y", "", false),
                                          FieldsAre("int", "", "", false)));
}

TEST(SchemaTest, PrintsBackAsGiven) {
  for (const char* text :
       {"add", "nn::add", "a::b::c.d", "n::f() -> ()", "n::f(...) -> ...",
        "n::f(str s, ...) -> str", "n::f(float e=1.0000000000000001e-05, int d=-1) -> (int only)",
        "n::f(*, int x) -> (int, ...)", "n::f(Dict(str, t) d, (int, int)? p=None) -> ((str, t)[])",
        "n::f(int x) -> (str, t)[]", "n::f(a.b.C c, str q='x') -> ((int, int))",
        "n::größe(int länge) -> int"}) {
    EXPECT_EQ(Schema::Parse(text).ToString(), text);
  }
  EXPECT_EQ(Schema::Parse(" n::f ( int  a = 1 ,\n* , int b )->( int,int ) ").ToString(),
            "n::f(int a=1, *, int b) -> (int, int)");
}

TEST(SchemaTest, ReportsTheColumn) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "column 1: expected an operator name"},
      {"nn::", "column 5: expected a name"},
      {"nn:add", "column 4: expected a second ':'"},
      {"n::f x", "column 6: expected '(' or the end"},
      {"n::f(Tensor) -> ()", "column 12: expected an argument name"},
      {"n::f(int a,) -> ()", "column 12: expected a type"},
      {"n::f(int a int b) -> ()", "column 12: expected ',' or ')'"},
      {"n::f(int[2 a) -> ()", "column 13: expected ']'"},
      {"n::f(int a=) -> ()", "column 12: expected a default value"},
      {"n::f(str a=\"x) -> ()", "column 12: this string is never closed"},
      {"n::f(*, int a, *, int b) -> ()", "column 16: only one '*'"},
      {"n::f(int a)", "column 12: expected '->'"},
      {"n::f() -> int a b", "column 17: expected the end"},
  };
  for (const auto& c : cases) {
    EXPECT_THAT(ErrorOf([&] { Schema::Parse(c.first); }), Mentions(c.second));
  }
  EXPECT_EQ(ErrorOf([] { Schema::Parse("n\x1b::f"); }),
            "keyway: bad schema at column 2: expected '(' or the end\n  n\\x1b::f\n   ^");
}

TEST(SchemaTest, HugeInputGetsAShortError) {
  EXPECT_LT(ErrorOf([] { Schema::Parse("f(T" + std::string(1'000'000, '[')); }).size(), 300U);
  std::string many = "f(";
  for (int i = 0; i < 2000; ++i) many += "int a" + std::to_string(i) + ",";
  EXPECT_THAT(ErrorOf([&] { Schema::Parse(many); }), Mentions("at most 1024"));
}

TEST(SchemaTest, WhateverParsesPrintsAsSomethingThatParsesAlike) {
  const std::string seed = R"(n::f.o(T(a!)[]? x, *, str s="a", ...) -> ((T, T)[] y, T))";
  std::mt19937 random(1);
  int accepted = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string text = seed;
    text.replace(random() % text.size(), random() % 4, random() % 2, seed[random() % seed.size()]);
    std::string printed;
    if (ErrorOf([&] { printed = Schema::Parse(text).ToString(); }) != "no error") continue;
    ++accepted;
    ASSERT_EQ(Schema::Parse(printed).ToString(), printed) << text;
  }
  EXPECT_GT(accepted, 500);
}

}  // namespace
