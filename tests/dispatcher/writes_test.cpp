// No write to an argument is lost in silence, and a schema that says otherwise is reported.

#define TENSOR_IS_COPYABLE

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/types/span.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/type_map.h"
#include "keyway/tests/testing/fixtures.h"

struct Stream;

namespace {

using keyway::BoxedCall;
using keyway::Library;
using keyway::Op;

template <class Signature>
keyway::Operator Define(const std::string& rest_of_schema = "") {
  return Op<Signature>(
      ("writes::op" + std::to_string(keyway::ListOperators().size()) + rest_of_schema).c_str());
}

template <class... T>
std::vector<bool> AreWritten() {
  return {Define<void(T)>().writes_arg(0)...};
}

TEST(WritesTest, WhateverLeadsToSomethingMutableIsWritten) {
  EXPECT_THAT((AreWritten<Tensor&, Tensor*, float*, void*, absl::Span<float>, absl::Span<Tensor>,
                          const absl::Span<Tensor>&, absl::Span<Tensor* const>,
                          const std::vector<Tensor*>&, std::optional<Tensor*>,
                          std::reference_wrapper<Tensor>, std::tuple<int, Tensor&>>()),
              testing::Each(true));
  EXPECT_THAT((AreWritten<Tensor, const Tensor&, const Tensor*, const float*, const char*, Stream*,
                          void (*)(), std::string_view, absl::Span<const Tensor>,
                          std::vector<Tensor>, const std::vector<const Tensor*>&,
                          std::reference_wrapper<const Tensor>, std::tuple<const Tensor&>>()),
              testing::Each(false));
}

TEST(WritesTest, AFallbackCannotLoseAPointersOrASpansOutput) {
  static Op<void(Tensor*, absl::Span<Tensor>, float*)> op{"writes::outputs"};
  Library lib;
  lib.Kernel(op, kCpu, [](Tensor* one, absl::Span<Tensor> many, float* raw) {
    one->value = many[0].value = 7;
    *raw = 7;
  });
  lib.Fallback(kAutograd, [](BoxedCall& call) {
    const auto copy = [&](int i) {
      return call.args()[i].Replace<Tensor>([](const Tensor& t) { return t; });
    };
    for (const int i : {0, 1})
      EXPECT_THAT(ErrorOf([&] { call.SetArg(i, copy(i)); }), Mentions("SetWrittenArg"));
    for (const int i : {0, 1, 2}) call.SetWrittenArg(i, copy(i));
    call.Redispatch();
    call.WriteBack<Tensor>(
        [](Tensor& original, const Tensor& written) { original.value = written.value; });
  });
  Tensor one({kCpu, kAutograd});
  Tensor many = Cpu();
  float raw = 0;
  op(&one, {&many, 1}, &raw);
  EXPECT_THAT(std::tuple(one.value, many.value, raw), testing::FieldsAre(7, 7, 7));
}

TEST(WritesTest, AKernelByNameCannotTakeACopyOfAWrittenNumber) {
  static Op<void(std::int64_t&)> op{"writes::count"};
  Library lib;
  lib.Def(op);
  EXPECT_THAT(ErrorOf([&] { lib.Kernel("writes::count", kCpu, [](std::int64_t) {}); }),
              Mentions("int64_t&", "Make them agree"));
}

template <class Signature>
bool Contradicts(const char* schema) {
  const std::string start = std::string(Define<Signature>(schema).name()) + " contradicts";
  return testing::Value(keyway::ValidateOperators(), testing::Contains(testing::StartsWith(start)));
}

TEST(ValidateTest, FindsEveryContradiction) {
  using T = const Tensor&;
  EXPECT_TRUE((Contradicts<std::tuple<Tensor, Tensor>(T)>("(Tensor x) -> Tensor")));
  EXPECT_TRUE(Contradicts<void(T)>("(Tensor? x) -> ()"));
  EXPECT_TRUE(Contradicts<void(Tensor*)>("(Tensor out) -> ()"));
  EXPECT_TRUE(Contradicts<void(absl::Span<double>)>("(float[] out) -> ()"));
  EXPECT_TRUE(Contradicts<void(std::int64_t)>("(int x=1.5) -> ()"));
  EXPECT_TRUE(Contradicts<void(std::int64_t)>("(int x=None) -> ()"));
  EXPECT_TRUE(Contradicts<void(bool)>("(bool x=[]) -> ()"));
  EXPECT_TRUE(Contradicts<void(std::vector<std::int64_t>)>("(int[] x=[1, True]) -> ()"));
  EXPECT_FALSE(Contradicts<void(Tensor*)>("(Tensor(a!)? out=None) -> ()"));
  EXPECT_FALSE((Contradicts<void(double, std::int64_t, std::vector<std::int64_t>)>(
      "(float x=1, int reduction=Mean, int[2] stride=1) -> ()")));
}

#if defined(__x86_64__) && defined(__FLT16_MAX__)
TEST(HalfTest, IsANumber) {
  static Op<double(_Float16)> op{"writes::half(float x=1.5) -> float"};
  Library lib;
  lib.Default(op, [](_Float16 x) { return static_cast<double>(x); });
  EXPECT_EQ(keyway::Operator(op).arg_type(0), "_Float16");
  EXPECT_EQ(keyway::ValueView(static_cast<_Float16>(0.5)).ToString(), "0.5");
  keyway::TypeMap types;
  types.Add<_Float16>("half");
  std::vector<keyway::OwnedValue> args = types.Complete(op, {}, {});
  EXPECT_EQ(keyway::Operator(op).CallBoxed(args).As<double>(), 1.5);
}
#endif

}  // namespace
