// What the headers do to a user's compiler, which is $CXX or else c++.

#include <algorithm>
#include <filesystem>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/tests/testing/shell.h"

namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

Outcome Compile(const std::string& flags, const std::string& source) {
  return Shell("ln -sfn \"$PWD\" " + TempPath("keyway") + " && ${CXX:-c++} -I" + TempPath("") +
               " " + flags + " " + WriteTempFile("user.cpp", source));
}

std::string Include(const std::string& header) { return "#include \"keyway/" + header + "\"\n"; }

std::string AllPublicHeaders() {
  std::string source;
  for (const char* folder : {"dispatcher", "profiler_plugin"}) {
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      if (file.path().extension() == ".h") source += Include(file.path());
    }
  }
  return source;
}

// The compiler's complaints about `code`, which follows a small framework.
std::string ErrorsFor(const std::string& code) {
  return Compile("-std=c++17 -fsyntax-only", Include("dispatcher/library.h") + R"(
      struct T {};
      template <> struct keyway::ArgTraits<T> { static constexpr const char* kName = "T"; };
      constexpr auto kCpu = keyway::Key::Backend(0, "CPU");
      keyway::Op<T(T, long)> op{"op"};
      void F(keyway::Library& lib) {)" + code + "}")
      .err;
}

class HeaderTest : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Standards, HeaderTest, testing::Values("-std=c++17", "-std=c++20"));

TEST_P(HeaderTest, ACallSiteIsWithinItsBudget) {
  const Outcome outcome = Compile(std::string(GetParam()) + " -E",
                                  Include("dispatcher/op.h") + Include("dispatcher/scope.h"));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto lines = std::count(outcome.out.begin(), outcome.out.end(), '\n');
  RecordProperty("lines", static_cast<int>(lines));
  EXPECT_LE(lines, std::string(GetParam()) == "-std=c++17" ? 8000 : 16'000);
}

TEST_P(HeaderTest, PublicHeadersNeedNoExceptionsRttiOrOtherLibrary) {
  const Outcome outcome = Compile(
      std::string(GetParam()) +
          " -fsyntax-only -fno-exceptions -fno-rtti -fsanitize=undefined -Wall -Wextra -Wpedantic "
          "-Wconversion -Wshadow -Wold-style-cast -Werror -MD -MF -",
      AllPublicHeaders() + R"(
      inline keyway::Op<int(int)> relu{"relu"};
      KEYWAY_LIBRARY(test, lib) {
        lib.Default(relu, [](int x) { return x; });
        lib.Fallback(keyway::Key::Layer(0, "L"), [](keyway::BoxedCall& c) { c.Redispatch(); });
      }
      KEYWAY_LINK_LIBRARY(other);
      int F() { keyway::Scope scope("s"); return relu(1); }
      namespace keyway { struct Tensor; struct Scalar; struct Device; struct Value; struct Array; }
      namespace keyway { struct Tensor {}; struct Scalar {}; struct Device {}; struct Value {}; })");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("dispatcher/callbacks.h"));
  EXPECT_THAT(outcome.out, Not(ContainsRegex("/(absl|boost)/|cuda[a-z_]*\\.h|cupti[a-z_]*\\.h")));
}

TEST(CompileErrorTest, AnOldStandardNamesTheFlag) {
  const Outcome outcome =
      Compile("-std=c++14 -fsyntax-only -Wfatal-errors", Include("dispatcher/op.h"));
  EXPECT_THAT(outcome.err, HasSubstr("--cxxopt=-std=c++17"));
}

TEST(CompileErrorTest, AMismatchedKernelIsOneShortError) {
  ASSERT_EQ(ErrorsFor("lib.Kernel(op, kCpu, [](const T&, const long&) { return T(); });"), "");
  for (const char* kernel : {"[](T) { return T(); }", "[](T, int) { return T(); }",
                             "[](T&, long) { return T(); }", "[](T, long) {}"}) {
    const std::string errors = ErrorsFor(std::string("lib.Kernel(op, kCpu, ") + kernel + ");");
    EXPECT_THAT(errors, HasSubstr("this kernel does not fit the operator"));
    EXPECT_LE(Lines(errors).size(), 16U) << errors;
  }
}

TEST(CompileErrorTest, AKernelCannotTakeACopyOfAWrittenArgument) {
  const auto errors = [](const std::string& parameters) {
    return ErrorsFor(
        "static keyway::Op<void(T&, long&)> fill{\"fill\"}; lib.Kernel(fill, kCpu, [](" +
        parameters + ") {});");
  };
  ASSERT_EQ(errors("const T&, long&"), "");
  for (const char* parameters : {"T, long&", "keyway::KeySet, T&, long"})
    EXPECT_THAT(errors(parameters), HasSubstr("must not take by value"));
}

TEST(CompileErrorTest, AClassWithoutTraitsIsRefusedAtAnyDepth) {
  for (const char* type : {"U", "std::vector<std::optional<U>>", "U*", "Iterable"}) {
    EXPECT_THAT(ErrorsFor(std::string("struct U {}; struct Iterable { const float* begin() const "
                                      "{ return {}; } const float* end() const { return {}; } };"
                                      "using A = ") +
                          type + "; keyway::Op<void(const A&)>{\"f\"}(A());"),
                HasSubstr("needs a keyway::ArgTraits"))
        << type;
  }
}

TEST(CompileErrorTest, KeysAreNeverLostSilently) {
  EXPECT_THAT(Compile("-std=c++17 -fsyntax-only", Include("dispatcher/op.h") + R"(
      template <class E> struct Array { ~Array(); const E* begin() const; const E* end() const; };
      struct T {};
      template <> struct keyway::ArgTraits<T> {
        static constexpr const char* kName = "T";
        KeySet Keys(const T&);
      };
      void F(const Array<float>& a) { keyway::Op<void(const Array<float>&, T)>{"f"}(a, T()); })")
                  .err,
              testing::AllOf(HasSubstr("needs a keyway::ArgTraits"), HasSubstr("must be static")));
}

TEST(CompileErrorTest, AConstantKeyOutOfRangeIsRefused) {
  EXPECT_THAT(ErrorsFor("constexpr auto key = keyway::Key::Layer(32, \"L\");"),
              HasSubstr("KeyPriorityIsOutOfRange"));
}

}  // namespace
