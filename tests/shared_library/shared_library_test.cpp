// A host that links the shared runtime, and plugins with hidden visibility, loaded RTLD_LOCAL.

#include <dlfcn.h>

#include <future>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/dispatcher/library.h"
#include "keyway/profiler_plugin/profiler.h"
#include "keyway/profiler_plugin/trace_reader.h"
#include "keyway/tests/shared_library/framework.h"
#include "keyway/tests/testing/shell.h"

namespace {

namespace kp = keyway::profiler;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr auto kLayer = keyway::Key::Layer(0, "Layer");

class Loaded {
 public:
  explicit Loaded(const std::string& name)
      : handle_(
            dlopen(("tests/shared_library/lib" + name + ".so").c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw std::runtime_error(dlerror());
  }
  ~Loaded() { dlclose(handle_); }
  const Plugin* operator->() const { return static_cast<const Plugin*>(dlsym(handle_, "plugin")); }

 private:
  void* handle_;
};

bool IsMapped(const std::string& name) {
  return ReadFile("/proc/self/maps").find("/lib" + name + ".so") != std::string::npos;
}

std::vector<std::string> Names(const kp::Profile& profile) {
  std::vector<std::string> names;
  for (const kp::KinetoEvent event : profile.events()) {
    names.push_back(std::string(event.name()) + "@" + std::string(event.dispatch_key()));
  }
  return names;
}

TEST(SharedLibraryTest, AllShareOneRegistryThreadStateAndProfiler) {
  testing::internal::CaptureStderr();
  const Loaded a("a");
  const Loaded b("b");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_NE(a->backend(), b->backend());

  kp::Session session;
  EXPECT_EQ(twice({{{a->backend()}, 4}}).value, 8);
  EXPECT_EQ(a->call(b->backend(), 5), 10);
  EXPECT_THAT(Names(session.Stop()),
              ElementsAre("fw::twice@a", "in a@", "fw::twice@b", "a::own@a"));

  const keyway::IncludeKeys included{kLayer};
  EXPECT_EQ(b->included_keys(), keyway::KeySet{kLayer});
}

TEST(SharedLibraryTest, TheTraceReaderBringsNoSecondRuntime) {
  testing::internal::CaptureStderr();
  const Loaded a("a");
  kp::Session session;
  a->call(a->backend(), 5);
  const kp::Profile recorded = session.Stop();
  kp::ExportChromeTrace(recorded, TempPath("shared.json"));
  EXPECT_EQ(Names(kp::ReadChromeTrace(TempPath("shared.json"))), Names(recorded));
  EXPECT_THAT(Names(recorded), ElementsAre("in a@", "fw::twice@a", "a::own@a"));
  EXPECT_THROW(kp::ReadChromeTrace("/no/such.json"), keyway::Error);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

// Two new threads call at once, so that neither could be right by reading the other's state.
void ExpectEachThreadsOwnState(const Loaded& plugin) {
  std::promise<void> excluded;
  std::promise<void> called;
  std::thread other(
      [&] { plugin->without_backend([&] { excluded.set_value(), called.get_future().wait(); }); });
  excluded.get_future().wait();
  std::thread([&] { EXPECT_EQ(plugin->call(plugin->backend(), 1), 2); }).join();
  called.set_value();
  other.join();
  plugin->without_backend([&] { EXPECT_ANY_THROW(plugin->call(plugin->backend(), 1)); });
}

TEST(SharedLibraryTest, APluginReachesEachThreadsStateByAFixedOffset) {
  const Loaded a("a");
  ExpectEachThreadsOwnState(a);
#if defined(__x86_64__)
  EXPECT_NE(a->thread_context_offset(), 0);
#endif
}

TEST(SharedLibraryTest, AnUnloadedPluginLeavesNothingDangling) {
  kp::Options options;
  options.record_shapes = true;
  kp::Session earlier(options);
  kp::Session spanning(options);
  kp::Profile profile;
  keyway::Key backend;
  {
    const Loaded a("a");
    ASSERT_TRUE(IsMapped("a"));
    a->call(backend = a->backend(), 1);
    profile = earlier.Stop();
  }
  ASSERT_FALSE(IsMapped("a"));
  EXPECT_THAT(Names(profile), ElementsAre("in a@", "fw::twice@a", "a::own@a"));
  EXPECT_EQ(Names(spanning.Stop()), Names(profile));

  const keyway::Operator own = keyway::GetOperator("a::own");
  const std::vector<Array> all = {{{backend}, 3}};
  EXPECT_THAT([&] { twice(all); }, testing::ThrowsMessage<keyway::Error>(HasSubstr("no kernel")));
  EXPECT_THROW(own.CallBoxed({all}), keyway::Error);
  EXPECT_THAT(own.DumpTable(), HasSubstr("a::own(Array[] all)"));

  keyway::Library lib;
  lib.Fallback(kLayer, [](keyway::BoxedCall& call) {
    call.SetResult(call.args()[0].As<std::vector<Array>>()[0]);
  });
  const keyway::IncludeKeys included{kLayer};
  EXPECT_EQ(own.CallBoxed({all}).As<Array>().value, 3);
  EXPECT_EQ(own.Typed<Array(const std::vector<Array>&)>()(all).value, 3);
}

TEST(SharedLibraryTest, ALibraryBlockPinsItsPlugin) {
  {
    const Loaded pinned("pinned");
  }
  EXPECT_TRUE(IsMapped("pinned"));
  EXPECT_EQ(Twice{"pinned::op"}({{{}, 6}}).value, 6);
}

TEST(SharedLibraryTest, ASecondCopyOfTheRuntimeIsReported) {
  keyway::ListOperators();
  testing::internal::CaptureStderr();
  static const Loaded* const kPlugin =
      new Loaded("with_own_runtime");  // A runtime is never unloaded.
  EXPECT_NE((*kPlugin)->backend(), keyway::Key());
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::ContainsRegex(
                  "2 copies.*libkeyway.so.[0-9]+ and .*libwith_own_runtime.so.*:shared"));

  // Its 64 KiB do not fit in static TLS, so this is the way without an offset.
  ExpectEachThreadsOwnState(*kPlugin);
  EXPECT_EQ((*kPlugin)->thread_context_offset(), 0);
}

}  // namespace
