// Plugins from another compiler, or for another C++ ABI, than their host.

#include <dlfcn.h>

#include <string>
#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/tests/shared_library/mixed_types.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/shell.h"

namespace {

using Register = void (*)(keyway::Library& lib, int which);

const keyway::Op<mixed::Awkward> awkward{"mixed::awkward"};
const keyway::Op<int(const std::vector<std::string>&)> strings{"mixed::strings"};
const keyway::Op<int(const mixed::Named*)> named{"mixed::named"};
const keyway::Op<int(void (*)(std::string))> callback{"mixed::callback"};

Register Load(const std::string& name) {
  keyway::Library lib;
  lib.Def(awkward);
  lib.Def(strings);
  lib.Def(named);
  lib.Def(callback);
  void* const plugin = dlopen(TempPath(name).c_str(), RTLD_NOW);
  EXPECT_NE(plugin, nullptr) << dlerror();
  return reinterpret_cast<Register>(dlsym(plugin, "Register"));
}

Register BuildAndLoad(const std::string& compiler, const std::string& name) {
  const Outcome build = Shell("ln -sfn \"$PWD\" " + TempPath("keyway") + " && " + compiler +
                              " -std=c++17 -shared -fPIC -I" + TempPath("") +
                              " tests/shared_library/mixed_plugin.cpp -o " + TempPath(name));
  EXPECT_EQ(build.status, 0) << build.err;
  return Load(name);
}

TEST(MixedBuildsTest, GccAndClangAgreeOnEveryType) {
  REQUIRE(Succeeds("g++ --version && clang++-19 --version"), "This needs g++ and clang 19.");
  for (const char* compiler : {"g++", "clang++-19"}) {
    const Register add = BuildAndLoad(compiler, std::string(compiler) + ".so");
    keyway::Library lib;
    for (int which = 0; which < 4; ++which)
      EXPECT_EQ(ErrorOf([&] { add(lib, which); }), "no error");
    const keyway::IncludeKeys cpu{kCpu};
    EXPECT_EQ(awkward(nullptr, nullptr, {}, {}, {}, nullptr, {}, {}, {}, {}), 7);
  }
}

TEST(MixedBuildsTest, TheOldStringAbiIsRefusedWhereverAStringIs) {
  const Register add = BuildAndLoad("c++ -D_GLIBCXX_USE_CXX11_ABI=0", "old.so");
  keyway::Library lib;
  EXPECT_EQ(ErrorOf([&] { add(lib, 0); }), "no error");
  EXPECT_THAT(ErrorOf([&] { add(lib, 1); }),
              Mentions("called std::string, of 32 and 8 bytes", "_GLIBCXX_USE_CXX11_ABI"));
  EXPECT_THAT(ErrorOf([&] { add(lib, 2); }), Mentions("called Named, of 32 and 8 bytes"));
  EXPECT_THAT(ErrorOf([&] { add(lib, 3); }), Mentions("mixed::callback", "Make them agree"));
}

TEST(MixedBuildsTest, APluginThatIsLoadedTwiceNamesBothFiles) {
  keyway::Library first;
  keyway::Library second;
  BuildAndLoad("c++", "first.so")(first, 1);
  ASSERT_TRUE(Succeeds("cp " + TempPath("first.so") + " " + TempPath("second.so")));
  EXPECT_THAT(ErrorOf([&] { Load("second.so")(second, 1); }),
              Mentions("/first.so", "/second.so", "loaded twice"));
}

}  // namespace
