// Stacks through libraries that come and go.

#include <dlfcn.h>

#include <filesystem>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/profiler_plugin/profiler.h"
#include "keyway/tests/testing/shell.h"

namespace {

namespace kp = keyway::profiler;

void* LoadAndWork(const std::string& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW);
  EXPECT_NE(library, nullptr) << dlerror();
  reinterpret_cast<void (*)()>(dlsym(library, "Work"))();
  return library;
}

kp::Session WithStacks() {
  kp::Options options;
  options.with_stack = true;
  return kp::Session(options);
}

std::vector<std::string> TopFrames(const kp::Profile& profile) {
  std::vector<std::string> frames;
  for (const kp::KinetoEvent event : profile.events()) frames.push_back(event.stack().at(0));
  return frames;
}

auto IsIn(const std::string& function) {
  return testing::MatchesRegex(function + ".* at .*stack_plugin.cpp:[0-9]+");
}

TEST(StackTest, NamesLibrariesThatWereLoadedLaterOrHaveGone) {
  kp::Session session = WithStacks();
  void* const first = LoadAndWork("tests/guest/First.so");
  EXPECT_THAT(TopFrames(session.Snapshot()), testing::ElementsAre(IsIn("First")));
  dlclose(first);
  dlclose(LoadAndWork("tests/guest/Other.so"));  // Most likely at the same address.
  void* const again = LoadAndWork("tests/guest/First.so");
  EXPECT_THAT(TopFrames(session.Stop()),
              testing::ElementsAre(IsIn("First"), IsIn("Other"), IsIn("First")));
  dlclose(again);
}

TEST(StackTest, GivesNoWrongNameForALibraryWhoseFileWasReplaced) {
  const std::string path = TempPath("plugin.so");
  kp::Session session = WithStacks();
  for (const char* source : {"tests/guest/First.so", "tests/guest/Other.so"}) {
    std::filesystem::remove(path);
    std::filesystem::copy_file(source, path);
    dlclose(LoadAndWork(path));
  }
  EXPECT_THAT(TopFrames(session.Stop()),
              testing::ElementsAre(testing::StartsWith("0x"), IsIn("Other")));
}

}  // namespace
