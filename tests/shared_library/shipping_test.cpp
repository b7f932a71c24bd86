// libkeyway.so as a file that is shipped, and loaded beside plugins that others have built.

#include <dlfcn.h>

#include <filesystem>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/version.h"
#include "keyway/tests/testing/shell.h"

namespace {

using testing::HasSubstr;

// Builds a plugin from a copy of the headers that has this ABI version, and returns the loader's
// error, or "loaded". All that the plugin calls can be bound lazily, after it has loaded.
std::string LoadPluginOfAbi(int version) {
  const std::string name = std::to_string(version);
  const std::string folder = TempPath("abi" + name);
  const std::string source = WriteTempFile("plugin.cpp", R"(
      #include "keyway/dispatcher/operator.h"
      extern "C" bool Find() { return keyway::FindOperator("any").has_value(); })");
  const Outcome build = Shell(
      "mkdir -p " + folder + "/keyway && cp -RL dispatcher " + folder + "/keyway && cd " + folder +
      " && sed -i 's/^#define KEYWAY_ABI_VERSION .*/#define KEYWAY_ABI_VERSION " + name +
      "/' keyway/dispatcher/version.h && c++ -std=c++17 -O2 -I. -shared -fPIC -fvisibility=hidden "
      "-fdata-sections -Wl,--gc-sections,-z,lazy -o plugin.so " +
      source);
  EXPECT_EQ(build.status, 0) << build.err;
  return dlopen((folder + "/plugin.so").c_str(), RTLD_LAZY) != nullptr ? "loaded" : dlerror();
}

TEST(ShippingTest, APluginOfAnotherAbiVersionIsRefusedAtLoad) {
  EXPECT_EQ(LoadPluginOfAbi(KEYWAY_ABI_VERSION), "loaded");
  EXPECT_THAT(LoadPluginOfAbi(99), HasSubstr("built_for_keyway_ABI_version_99_so_rebuild_it"));
}

TEST(ShippingTest, TheSonameHasTheAbiVersion) {
  const std::string soname = "libkeyway.so." + std::to_string(KEYWAY_ABI_VERSION);
  EXPECT_NE(dlopen(soname.c_str(), RTLD_LAZY | RTLD_NOLOAD), nullptr);
}

TEST(ShippingTest, NoSymbolThatDependsOnALayoutIsUnversioned) {
  for (const char* symbol :
       {"_ZN6keyway8internal15process_contextE", "_ZN6keyway8internal13kUnboundTableE",
        "_ZN6keyway12AddCallbacksERKNS_9CallbacksE",
        "_ZN6keyway8profiler7SessionC1ENS0_7OptionsE"}) {
    EXPECT_EQ(dlsym(RTLD_DEFAULT, symbol), nullptr) << symbol;
  }
}

TEST(ShippingTest, LinkLibraryKeepsASharedLibraryOfKernelsUnderAsNeeded) {
  Dl_info keyway{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "_ZN6keyway13ListOperatorsEv"), &keyway), 0);
  const std::string header = R"(
      #include "keyway/dispatcher/library.h"
      inline keyway::Op<int()> which{"which"};
  )";
  WriteTempFile("fast.cpp", header + R"(
      KEYWAY_LIBRARY(fast, lib) { lib.Default(which, [] { return 0; }, keyway::kOverride); })");
  WriteTempFile("main.cpp", header + R"(
      KEYWAY_LINK_LIBRARY(fast);
      KEYWAY_LIBRARY(base, lib) { lib.Default(which, [] { return 1; }); }
      int main() { return which(); })");
  const std::string library = std::filesystem::absolute(keyway.dli_fname);
  const std::string compile =
      "c++ -std=c++17 -O1 -I. -fvisibility=hidden -ffunction-sections -fdata-sections "
      "-Wl,--gc-sections,--as-needed,-rpath,$PWD,-rpath,$(dirname " +
      library + ") ";
  const Outcome outcome =
      Shell("ln -s \"$PWD\" " + TempPath("keyway") + " && cd " + TempPath("") + " && " + compile +
            "-shared -fPIC fast.cpp -o libfast.so " + library + " && " + compile +
            "main.cpp -L. -lfast " + library + " && ./a.out");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST(ShippingTest, ListsOnlyWhatItUsesAndExportsOnlyItself) {
  Dl_info library{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "_ZN6keyway13ListOperatorsEv"), &library), 0);
  EXPECT_TRUE(keyway::ListOperators().empty());
  const Outcome outcome = Shell(std::string("tests/shared_library/check_shipped.sh ") +
                                library.dli_fname + " profiler_plugin/cli/keyway-trace");
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

}  // namespace
