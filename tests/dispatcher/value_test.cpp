// Building boxed values: copies that own their elements, replacement, and writing back.

#define TENSOR_IS_COPYABLE

#include "keyway/dispatcher/value.h"

#include <array>
#include <complex>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/tests/testing/fixtures.h"

using Stream = struct StreamImpl*;  // As cudaStream_t is declared.

struct Namesake : Tensor {};
template <class Element, int kRank>
struct Array {};

template <>
struct keyway::ArgTraits<Namesake> {
  static constexpr const char* kName = "Tensor";
};
template <class Element, int kRank>
struct keyway::ArgTraits<Array<Element, kRank>> {
  static constexpr const char* kName = "Array";
};

namespace {

using keyway::BoxedCall;
using keyway::LooseValue;
using keyway::Op;
using keyway::Operator;
using keyway::OwnedValue;
using keyway::ValueView;
using testing::ElementsAre;

class ValueTest : public testing::Test {
 protected:
  ~ValueTest() override { EXPECT_EQ(Tensor::alive, 0); }
  keyway::Library lib;
};

std::vector<int> ValuesIn(ValueView value) {
  std::vector<int> values;
  value.ForEach<Tensor>([&](const Tensor& t) { values.push_back(t.value); });
  return values;
}

OwnedValue TimesTen(ValueView value) {
  return value.Replace<Tensor>([](const Tensor& t) { return Cpu(10 * t.value); });
}

TEST_F(ValueTest, ReplacesTensorsThroughAnyNesting) {
  using Nested = std::tuple<std::vector<std::optional<Tensor>>,
                            std::optional<absl::Span<const std::pair<Tensor, std::string_view>>>,
                            std::array<Tensor, 1>, std::variant<int, Tensor>, const Tensor*,
                            std::vector<bool>, std::reference_wrapper<const Tensor>>;
  OwnedValue copy;
  {
    const std::string text(40, 'x');
    const std::vector<std::pair<Tensor, std::string_view>> pairs = {{Cpu(2), text}};
    const Tensor last = Cpu(5);
    const Nested nested({Cpu(1), std::nullopt}, pairs, {Cpu(3)}, Cpu(4), &last, {true, false},
                        last);
    copy = TimesTen(nested);
    EXPECT_THAT(ValuesIn(nested), ElementsAre(1, 2, 3, 4, 5, 5));
  }
  EXPECT_THAT(ValuesIn(copy), ElementsAre(10, 20, 30, 40, 50, 50));
  EXPECT_EQ(std::get<1>(copy.As<Nested>())->at(0).second, std::string(40, 'x'));
  EXPECT_FALSE(std::get<0>(copy.As<Nested>()).at(1).has_value());
  EXPECT_THAT(std::get<5>(copy.As<Nested>()), ElementsAre(true, false));
  EXPECT_EQ(TimesTen(Cpu(7)).As<Tensor>().value, 70);
  EXPECT_EQ(TimesTen(7).As<int>(), 7);
  EXPECT_FALSE(TimesTen({}).has_value());
}

TEST_F(ValueTest, AReplacementThatCannotBeMadeIsAnErrorAndLeaksNothing) {
  EXPECT_THAT(ErrorOf([] { return TimesTen(std::make_shared<Tensor>()); }),
              Mentions("cannot build a std::shared_ptr<Tensor>"));
  EXPECT_THAT(ErrorOf([] { return TimesTen(std::map<int, Tensor>{{1, Cpu()}}); }),
              Mentions("cannot build"));
  EXPECT_THAT(
      ErrorOf([] { return TimesTen(std::variant<Tensor, Tensor>(std::in_place_index<1>)); }),
      Mentions("cannot build"));
  const std::vector<Tensor> tensors = {Cpu(1), Cpu(0)};
  const auto fail_on_zero = [](const Tensor& t) {
    return t.value != 0 ? t : throw keyway::Error("zero");
  };
  EXPECT_EQ(
      ErrorOf([&] { return ValueView(absl::MakeSpan(tensors)).Replace<Tensor>(fail_on_zero); }),
      "zero");
}

TEST_F(ValueTest, AnOwnedValueKeepsWhatItsViewsReferTo) {
  std::string text(40, 'x');
  std::vector<std::string_view> views = {text};
  const OwnedValue span(absl::MakeConstSpan(views));
  const OwnedValue c_string(text.c_str());
  const OwnedValue moved(std::make_tuple(Cpu(3), views[0]));
  text.assign(40, 'y');
  views.clear();
  EXPECT_THAT(span.As<absl::Span<const std::string_view>>(), ElementsAre(std::string(40, 'x')));
  EXPECT_EQ(c_string.As<const char*>(), std::string(40, 'x'));
  EXPECT_EQ(std::get<1>(moved.As<std::tuple<Tensor, std::string_view>>()), std::string(40, 'x'));

  Tensor tensor;
  EXPECT_EQ(OwnedValue(&tensor).As<Tensor*>(), &tensor);
  Namesake without_consent;
  EXPECT_THAT(ErrorOf([&] { return OwnedValue(absl::MakeSpan(&without_consent, 1)); }),
              Mentions("kCopyable"));
}

TEST_F(ValueTest, AssigningAReferenceIntoItselfKeepsTheOldValue) {
  using Sizes = absl::Span<const std::int64_t>;
  static Op<const Tensor&(const std::vector<Tensor>&)> first{"value::first"};
  static Op<Sizes(const Tensor&)> sizes{"value::sizes"};
  static Op<Sizes(Sizes)> rest{"value::rest"};
  lib.Default(first, [](const std::vector<Tensor>& all) -> const Tensor& { return all[0]; });
  lib.Default(sizes, [](const Tensor& t) { return Sizes(t.sizes); });
  lib.Default(rest, [](Sizes all) { return all.subspan(1); });
  OwnedValue x(std::vector<Tensor>{Cpu(1, {7, 8, 9})});
  for (const Operator op : {Operator(first), {sizes}, {rest}}) x = op.CallBoxed({x});
  EXPECT_EQ(Tensor::alive, 1);
  EXPECT_THAT(x.As<Sizes>(), ElementsAre(8, 9));
  x = OwnedValue(1);
  EXPECT_EQ(Tensor::alive, 0);
}

TEST_F(ValueTest, AResultRoomHoldsOneResultAtATime) {
  static Op<Tensor(const Tensor&)> next{"value::next"};
  lib.Default(next, [](const Tensor& t) { return Cpu(t.value + 1); });
  keyway::ResultRoom room;
  OwnedValue x(Cpu(0));
  for (int i = 0; i < 4; ++i) {
    x = Operator(next).CallBoxed({x}, &room);
    const auto offset =
        reinterpret_cast<std::uintptr_t>(&x.As<Tensor>()) - reinterpret_cast<std::uintptr_t>(&room);
    EXPECT_EQ(offset < sizeof(room), i % 2 == 0);
  }
  EXPECT_EQ(x.As<Tensor>().value, 4);
}

TEST_F(ValueTest, WrittenArgumentsAreReplacedAndWrittenBack) {
  using Pair = std::tuple<Tensor&, Tensor&>;
  static Op<Pair(absl::Span<const Tensor>, absl::Span<Tensor>, Tensor&)> op{
      "value::out(Tensor[] in, Tensor(a!)[] list, Tensor(b!) out) -> (Tensor(a!), Tensor(b!))"};
  lib.Kernel(op, kCpu, [](absl::Span<const Tensor> in, absl::Span<Tensor> list, Tensor& out) {
    list[1].value += in[0].value;
    out.value += 1;
    return Pair(list[1], out);
  });
  bool writes_back = true;
  lib.Fallback(kLogging, [&](BoxedCall& call) {
    call.SetArg(0, TimesTen(call.args()[0]));
    for (const std::size_t i : {1, 2}) call.SetWrittenArg(i, TimesTen(call.args()[i]));
    EXPECT_THAT(ErrorOf([&] { call.SetWrittenArg(0, {}); }), Mentions("'in' is not written to"));
    call.Redispatch();
    if (writes_back)
      call.WriteBack<Tensor>([](Tensor& original, const Tensor& written) { original = written; });
  });
  const keyway::IncludeKeys logging{kLogging};
  std::vector<Tensor> list = {Cpu(2), Cpu(3)};
  Tensor out = Cpu(4);
  const Pair result = op({Cpu(1)}, absl::MakeSpan(list), out);
  EXPECT_THAT(ValuesIn(list), ElementsAre(20, 40));
  EXPECT_EQ(out.value, 41);
  EXPECT_EQ(&std::get<0>(result), &list[1]);
  EXPECT_EQ(&std::get<1>(result), &out);
  writes_back = false;
  EXPECT_THAT(ErrorOf([&] { op({Cpu(1)}, absl::MakeSpan(list), out); }),
              Mentions("would be lost", "WriteBack"));
}

TEST_F(ValueTest, AResultMayNotReferIntoWhatEndsWithTheFallback) {
  static Op<const Tensor&(const std::vector<Tensor>&)> last{"value::last"};
  static Op<std::string_view()> name{"value::name"};
  lib.Default(last, [](const std::vector<Tensor>& all) -> const Tensor& { return all.back(); });
  lib.Kernel(last, kLogging, [](BoxedCall& call) {
    call.SetArg(0, TimesTen(call.args()[0]));
    call.Redispatch();
  });
  lib.Default(name, [](BoxedCall& call) { call.SetResult(OwnedValue(std::string_view("own"))); });
  EXPECT_THAT(ErrorOf([] { last({Tensor({kLogging})}); }), Mentions("refers to the replacement"));
  EXPECT_THAT(ErrorOf([] { name(); }), Mentions("view of a temporary"));
}

TEST_F(ValueTest, AReplacementOutlivesItsRoomAndNoViewOutlivesTheReplacement) {
  static Op<Tensor()> make{"value::make"};
  static Op<std::string_view(const Tensor&, std::string_view)> rest{"value::rest_of_text"};
  lib.Default(make, [] { return Cpu(2, {1}); });
  lib.Default(rest, [](const Tensor& t, std::string_view text) { return text.substr(t.value); });
  bool replaces_text = false;
  lib.Kernel(rest, kLogging, [&](BoxedCall& call) {
    keyway::ResultRoom room;
    call.SetArg(0, Operator(make).CallBoxed({}, &room));
    if (replaces_text) call.SetArg(1, OwnedValue(call.args()[1]));
    call.Redispatch();
  });
  EXPECT_EQ(rest(Tensor({kLogging}), "abcd"), "cd");
  replaces_text = true;
  EXPECT_THAT(ErrorOf([] { rest(Tensor({kLogging}), "abcd"); }),
              Mentions("refers to the replacement"));
}

TEST_F(ValueTest, AUsersOwnContainerIsNotRebuiltWithoutItsOtherMembers) {
  struct Batch : std::vector<Tensor> {
    int dim = 0;
  } batch;
  batch.push_back(Cpu());
  EXPECT_THAT(ErrorOf([&] { return TimesTen(batch); }), Mentions("cannot"));
}

TEST_F(ValueTest, IsTakenApartWithoutItsType) {
  using Kind = LooseValue::Kind;
  const auto value =
      std::make_tuple(std::vector<bool>{true}, std::optional<float>(0.5F), std::optional<int>(),
                      std::variant<Tensor, std::string>("s"), Cpu(4), ~std::uint64_t{0});
  const LooseValue parts = TakeApart(ValueView(value));
  ASSERT_EQ(parts.kind, Kind::kTuple);
  EXPECT_EQ(parts.elements.at(0).elements.at(0).kind, Kind::kBool);
  EXPECT_EQ(parts.elements.at(1).real, 0.5);
  EXPECT_EQ(parts.elements.at(2).kind, Kind::kNone);
  EXPECT_EQ(parts.elements.at(3).text, "s");
  EXPECT_EQ(parts.elements.at(4).object.address(), &std::get<Tensor>(value));
  EXPECT_EQ(parts.elements.at(5).object.As<std::uint64_t>(), ~std::uint64_t{0});
}

TEST_F(ValueTest, TheRestOfTheStandardLibraryAndOpaqueHandlesAreArguments) {
  using Choice = std::variant<std::monostate, double, Tensor>;
  using Function = std::function<double(double)>;
  static Op<double(const Choice&, std::complex<float>, const Function&,
                   std::reference_wrapper<const Tensor>, Stream)>
      op{"value::rest_of_std"};
  lib.Kernel(op, kGpu,
             [](const Choice&, std::complex<float> z, const Function& f,
                std::reference_wrapper<const Tensor>, Stream) { return f(z.imag()); });
  std::string seen;
  lib.Fallback(kLogging, [&](BoxedCall& call) {
    for (const ValueView argument : call.args())
      seen.append(TimesTen(argument).type_name()).append(" ");
    seen += call.args()[1].ToString();
    call.Redispatch();
  });
  const Tensor logged({kLogging});
  EXPECT_EQ(op(Tensor({kGpu}), {1, 2}, [](double x) { return 3 * x; }, logged, nullptr), 6);
  EXPECT_THAT(
      seen,
      Mentions(
          "std::variant<std::monostate, double, Tensor> std::complex<float> std::function<double",
          "std::reference_wrapper<const Tensor> StreamImpl* [1", "2"));
}

TEST_F(ValueTest, TypesThatShareANameAreNotOneType) {
  static_assert(sizeof(Namesake) == sizeof(Tensor));
  EXPECT_FALSE(ValueView(Cpu()).Is<Namesake>());
  EXPECT_FALSE(ValueView(std::vector<Tensor>()).Is<std::vector<Namesake>>());
  const Array<float, 2> array;
  EXPECT_TRUE((ValueView(array).Is<Array<float, 2>>()));
  EXPECT_FALSE((ValueView(array).Is<Array<int, 2>>()));
  EXPECT_FALSE((ValueView(array).Is<Array<float, 3>>()));
  lib.Def(Op<void(const Tensor&)>{"value::namesake"});
  EXPECT_THAT(ErrorOf([&] { lib.Kernel("value::namesake", kCpu, [](const Namesake&) {}); }),
              Mentions("Two different types are called Tensor"));
}

TEST(ExtentsTest, UnsignedSizesStayPositive) {
  const std::uint32_t large = 3'000'000'000;
  const std::int32_t negative = -1;
  EXPECT_EQ(keyway::Extents(&large, 1)[0], 3'000'000'000);
  EXPECT_EQ(keyway::Extents(&negative, 1)[0], -1);
}

}  // namespace
