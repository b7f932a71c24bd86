// Calls: what signatures work, where keys come from, and what a failure says.

#include "keyway/dispatcher/op.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/library.h"
#include "keyway/tests/testing/fixtures.h"

namespace {

enum class Layout : std::uint8_t { kDense, kSparse };

// It claims to be copyable and movable, but neither would compile.
struct Workspace {
  ~Workspace() { buffers.clear(); }
  std::vector<std::unique_ptr<int>> buffers;
};
// Here its implicit destructor would not compile, so it can only be passed by reference.
struct HiddenTensor {
  struct Impl;
  keyway::KeySet keys;
  std::unique_ptr<Impl> impl;
};
struct alignas(16) Wide {
  int value;
};
struct Stream;  // Never completed.

struct TensorList {
  const Tensor* begin() const { return &tensor; }
  const Tensor* end() const { return &tensor + 1; }
  Tensor tensor;
};

}  // namespace

template <>
struct keyway::ArgTraits<Workspace> {
  static constexpr const char* kName = "Workspace";
};
template <>
struct keyway::ArgTraits<HiddenTensor> {
  static constexpr const char* kName = "HiddenTensor";
  static KeySet Keys(const HiddenTensor& tensor) { return tensor.keys; }
};
template <>
struct keyway::ArgTraits<Wide> {
  static constexpr const char* kName = "Wide";
};
template <>
struct keyway::ArgTraits<Stream> {
  static constexpr const char* kName = "Stream";
};

namespace {

using keyway::KeySet;
using keyway::Op;

TEST(OpTest, TakesByReferenceATensorThatCannotBeDestroyedHere) {
  const Op<int(const HiddenTensor&, const std::vector<HiddenTensor>&)> op("hidden::count");
  EXPECT_EQ(keyway::Operator(op).arg_type(0), "HiddenTensor");
}

// Every signature must behave alike on each way that a call can take to its kernel.
enum class Path : std::uint8_t { kFast, kFallback, kCallback };

class SignatureTest : public testing::TestWithParam<Path> {
 protected:
  SignatureTest() {
    lib.IncludeEverywhere(kCpu);
    if (GetParam() == Path::kFallback) {
      lib.Fallback(kLogging, [](keyway::BoxedCall& call) { call.Redispatch(); });
      lib.IncludeEverywhere(kLogging);
    }
    if (GetParam() == Path::kCallback) callbacks = keyway::AddCallbacks({});
    Tensor::copies = 0;
  }
  ~SignatureTest() override { EXPECT_EQ(Tensor::alive, 0); }

  keyway::Library lib;
  keyway::CallbackRegistration callbacks;
};
INSTANTIATE_TEST_SUITE_P(Paths, SignatureTest,
                         testing::Values(Path::kFast, Path::kFallback, Path::kCallback));

TEST_P(SignatureTest, VoidWithNoArguments) {
  static const Op<void()> op{"op::nothing() -> ()"};
  static int calls;
  calls = 0;
  lib.Kernel(op, kCpu, [] { ++calls; });
  op();
  op();
  EXPECT_EQ(calls, 2);
}

TEST_P(SignatureTest, ReferencesAreTheCallersObjects) {
  static Op<Tensor&(Tensor&, const Tensor&)> add{"op::add_"};
  static Op<const Tensor&(const Tensor&)> same{"op::same"};
  static Op<std::tuple<Tensor&, Tensor&>(Tensor&, Tensor&)> swapped{"op::swapped"};
  static Op<Tensor && (Tensor&&)> moved{"op::moved"};
  lib.Kernel(add, kCpu,
             [](Tensor& x, const Tensor& y) -> Tensor& { return x.value += y.value, x; });
  lib.Kernel(same, kCpu, [](const Tensor& x) -> const Tensor& { return x; });
  lib.Kernel(swapped, kCpu, [](Tensor& x, Tensor& y) { return std::tie(y, x); });
  lib.Kernel(moved, kCpu, [](Tensor&& x) -> Tensor&& { return std::move(x); });
  Tensor a = Cpu(1);
  Tensor b = Cpu(2);
  EXPECT_EQ(&add(a, b), &a);
  EXPECT_EQ(a.value, 3);
  EXPECT_EQ(&same(b), &b);
  EXPECT_EQ(&std::get<0>(swapped(a, b)), &b);
  const Tensor&& result = moved(static_cast<Tensor&&>(a));
  EXPECT_EQ(&result, &a);
  EXPECT_EQ(Tensor::copies, 0);
}

TEST_P(SignatureTest, ValuesAreCopiedOnlyAsTheSignatureSays) {
  static Op<Tensor(Tensor)> op{"op::by_value"};
  lib.Kernel(op, kCpu, [](Tensor t) { return t; });
  lib.Kernel(op, kAutograd, [](KeySet keys, Tensor t) {
    return op.Redispatch(keys.Below(kAutograd), std::move(t));
  });
  Tensor a({kCpu, kAutograd}, 7);
  EXPECT_EQ(op(a).value, 7);
  EXPECT_EQ(Tensor::copies, 1);
  EXPECT_EQ(op(std::move(a)).value, 7);
  EXPECT_EQ(Tensor::copies, 1);
}

TEST_P(SignatureTest, MoveOnlyValuesAndTuples) {
  using Pointers = std::vector<std::unique_ptr<int>>;
  static Op<std::tuple<std::unique_ptr<int>, std::string>(Pointers, std::string_view)> op{
      "op::pop"};
  lib.Kernel(op, kCpu, [](Pointers all, std::string_view text) {
    return std::make_tuple(std::move(all.back()), std::string(text));
  });
  Pointers all;
  all.push_back(std::make_unique<int>(5));
  const auto [last, text] = op(std::move(all), "done");
  EXPECT_EQ(*last, 5);
  EXPECT_EQ(text, "done");
}

TEST_P(SignatureTest, AwkwardTypes) {
  static Op<Wide(Workspace&, Stream*, Wide, Layout, const int (&)[2], const std::vector<bool>&,
                 void*, int (*)(int))>
      op{"op::awkward"};
  lib.Kernel(
      op, kCpu,
      [](Workspace& w, Stream*, Wide wide, Layout layout, const int (&pair)[2],
         const std::vector<bool>& flags, void*, int (*twice)(int)) {
        w.buffers.emplace_back();
        return Wide{twice(wide.value + static_cast<int>(layout) + pair[1] + (flags[0] ? 1 : 0))};
      });
  Workspace workspace;
  const auto twice = [](int x) { return 2 * x; };
  EXPECT_EQ(op(workspace, nullptr, {10}, Layout::kSparse, {0, 3}, {true}, nullptr, twice).value,
            30);
  EXPECT_EQ(workspace.buffers.size(), 1U);
}

TEST_P(SignatureTest, AKernelsExceptionReachesTheCaller) {
  static Op<Tensor(Tensor)> op{"op::throws"};
  lib.Kernel(op, kCpu, [](const Tensor&) -> Tensor { throw keyway::Error("from the kernel"); });
  EXPECT_EQ(ErrorOf([] { op(Cpu()); }), "from the kernel");
}

// The keys that a call with `value` as its argument gets, and the name of its type.
template <class T>
std::pair<KeySet, std::string> Inspect(const T& value) {
  static int count = 0;
  const std::string name = "op::inspect" + std::to_string(reinterpret_cast<std::uintptr_t>(&count));
  const Op<KeySet(const T&)> op{name.c_str()};
  keyway::Library lib;
  lib.Default(op, [](KeySet keys, const T&) { return keys; });
  EXPECT_EQ(keyway::ValueView(value).keys(), op(value));
  return {op(value), std::string(keyway::Operator(op).arg_type(0))};
}

// Like std::string_view in shape and size, but with its fields in an order of its own.
template <class Char>
struct OtherView {
  using traits_type = std::char_traits<Char>;
  const Char* data() const { return text; }
  std::size_t size() const { return length; }
  const Char* text = "";
  std::size_t length = 0;
};

TEST(TypeNameTest, OnlyTheStandardStringsHaveTheStandardNames) {
  EXPECT_EQ(Inspect(std::string()).second, "std::string");
  EXPECT_EQ(Inspect(std::string_view()).second, "std::string_view");
  const OtherView<char> other;
  EXPECT_EQ(Inspect(other).second, "OtherView");
  EXPECT_FALSE(keyway::ValueView(other).Is<std::string_view>());
}

TEST(ArgumentKeysTest, ComeFromAnyNestingOfContainers) {
  const Tensor cpu = Cpu();
  const Tensor gpu({kGpu});
  const std::vector<Tensor> both = {cpu, gpu};
  const KeySet two{kCpu, kGpu};
  using testing::Pair;
  EXPECT_THAT(Inspect(both), Pair(two, "std::vector<Tensor>"));
  EXPECT_THAT(Inspect(absl::MakeSpan(both)), Pair(two, "absl::Span<const Tensor>"));
  EXPECT_THAT(Inspect(std::array<Tensor, 2>{cpu, gpu}), Pair(two, "std::array<Tensor, 2>"));
  EXPECT_THAT(Inspect(std::optional<std::list<std::optional<Tensor>>>({gpu, std::nullopt, cpu})),
              Pair(two, "std::optional<std::list<std::optional<Tensor>>>"));
  EXPECT_THAT(Inspect(std::make_tuple(cpu, std::int64_t{1}, &gpu)),
              Pair(two, "std::tuple<Tensor, int64_t, const Tensor*>"));
  EXPECT_THAT(Inspect(std::map<std::string, Tensor>{{"a", cpu}, {"b", gpu}}),
              Pair(two, "std::map<std::pair<const std::string, Tensor>>"));
  EXPECT_THAT(Inspect(std::make_shared<Tensor>(gpu)),
              Pair(KeySet{kGpu}, "std::shared_ptr<Tensor>"));
  EXPECT_THAT(Inspect(TensorList{gpu}), Pair(KeySet{kGpu}, "TensorList"));
  EXPECT_THAT(Inspect(std::optional<Tensor>()), Pair(KeySet(), "std::optional<Tensor>"));
  EXPECT_THAT(Inspect(absl::InlinedVector<std::uint8_t, 6>{1}),
              Pair(KeySet(), "absl::InlinedVector<uint8_t, 6>"));
  EXPECT_THAT(Inspect(Layout::kDense), Pair(KeySet(), "Layout"));
  EXPECT_THAT(Inspect<const char*>("x"), Pair(KeySet(), "const char*"));
}

TEST(ArgumentKeysTest, AKeyIncludedEverywhereReachesOtherThreadsAndCanBeExcluded) {
  static Op<KeySet()> op{"op::keys"};
  keyway::Library lib;
  lib.Default(op, [](KeySet keys) { return keys; });
  {
    keyway::Library plugin;
    plugin.IncludeEverywhere(kGpu);
    std::thread([] {
      EXPECT_EQ(op(), KeySet{kGpu});
      const keyway::ExcludeKeys off{kGpu};
      EXPECT_EQ(op(), KeySet());
    }).join();
  }
  EXPECT_EQ(op(), KeySet());
}

class ErrorTest : public testing::Test {
 protected:
  ErrorTest() {
    lib.Keys({kCpu, kGpu, kAutograd, kLogging});
    lib.Kernel(mul, kCpu, [](const Tensor&, const Tensor&) {});
  }

  template <class Function>
  static std::string ShortErrorOf(Function function) {
    const std::string error = ErrorOf(function);
    EXPECT_LT(std::count(error.begin(), error.end(), '\n'), 5) << error;
    return error;
  }

  static inline Op<void(const Tensor&, const Tensor&)> mul{"op::mul.T(Tensor a, Tensor b) -> ()"};
  keyway::Library lib;
};

TEST_F(ErrorTest, NamesTheArgumentThatBroughtTheKey) {
  EXPECT_EQ(ErrorOf([] { mul(Cpu(), Tensor({kGpu})); }),
            "keyway: op::mul.T has no kernel at key GPU.\n"
            "  GPU came from argument 1 'b' (Tensor).\n"
            "  It has kernels for {CPU}.\n"
            "  Register a kernel for this key, or a default kernel.");
}

TEST_F(ErrorTest, NamesTheGuardThatBroughtTheKey) {
  const keyway::IncludeKeys logging{kLogging};
  const keyway::IncludeKeys unrelated{kGpu};
  EXPECT_THAT(ShortErrorOf([] { mul(Cpu(), Cpu()); }), Mentions("key Logging", LINE(-2)));
  lib.IncludeEverywhere(keyway::Key::Layer(9, "Tracing"));
  EXPECT_THAT(ShortErrorOf([] { mul(Cpu(), Cpu()); }), Mentions("key Tracing", LINE(-1)));
}

TEST_F(ErrorTest, SaysWhyNoKeyIsLeft) {
  EXPECT_THAT(ShortErrorOf([] { mul({}, {}); }), Mentions("no key", "No argument carries"));
  const keyway::ExcludeKeys off{kCpu};
  EXPECT_THAT(ShortErrorOf([] { mul(Cpu(), {}); }), Mentions("excluded", LINE(-1)));
}

TEST_F(ErrorTest, MentionsAlwayslinkWhenThereIsNoKernelAtAll) {
  lib = {};
  EXPECT_THAT(ShortErrorOf([] { mul(Cpu(), Cpu()); }), Mentions("op::mul.T", "alwayslink"));
}

TEST_F(ErrorTest, HandlesOfOneNameMustAgree) {
  Op<void(const Tensor&, const Tensor&)>{"op::mul.T"}(Cpu(), Cpu());
  EXPECT_THAT(ErrorOf([] { Op<void(Tensor, const Tensor&)>{"op::mul.T"}(Cpu(), Cpu()); }),
              Mentions("void(const Tensor&, const Tensor&)", "void(Tensor, const Tensor&)"));
  EXPECT_THAT(ErrorOf([&] { lib.Def(decltype(mul){"op::mul.T(Tensor x, Tensor y) -> ()"}); }),
              Mentions("two schemas", "Tensor a", "Tensor x"));
  EXPECT_THAT(ErrorOf([] { Op<void(int)>{"op::count(int a, int b) -> ()"}(1); }),
              Mentions("has 2 argument(s)", "void(int32_t) has 1"));
  EXPECT_FALSE(keyway::FindOperator("op::count"));
}

TEST_F(ErrorTest, ADebugBuildNamesAnEndlessRedispatch) {
#ifdef NDEBUG
  GTEST_SKIP() << "Optimised builds check only under the trace; dispatch_trace_test covers that.";
#endif
  lib.Kernel(mul, kAutograd,
             [](KeySet keys, const Tensor& a, const Tensor& b) { mul.Redispatch(keys, a, b); });
  lib.Fallback(kLogging, [](keyway::BoxedCall& call) { call.Redispatch(call.keys()); });
  lib.Kernel(mul, kGpu, [](const Tensor& a, const Tensor& b) { mul(a, b); });
  EXPECT_THAT(ErrorOf([] { mul(Tensor({kAutograd}), {}); }),
              Mentions("endless redispatch of op::mul.T at key Autograd", "Below"));
  EXPECT_THAT(ErrorOf([] { mul(Tensor({kLogging}), {}); }), Mentions("endless", "key Logging"));
  EXPECT_THAT(ErrorOf([] { mul(Tensor({kGpu}), {}); }), Mentions("endless", "key GPU", "exclude"));
  EXPECT_EQ(ErrorOf([] { mul(Cpu(), Cpu()); }), "no error");
}

}  // namespace
