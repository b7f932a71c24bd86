// What a plugin that brings a backend needs of keys, guards and errors.

#include <optional>
#include <string>

#include "keyway/dispatcher/dispatch_trace.h"
#include "keyway/dispatcher/library.h"
#include "keyway/tests/testing/fixtures.h"

namespace {

using keyway::Key;
using keyway::KeySet;
using keyway::Library;
using testing::HasSubstr;
using Unary = keyway::Op<int(const Tensor&)>;

constexpr auto kMeta = Key::Backend(20, "Meta");

TEST(PluginBackendTest, RanksBelowADeclaredOneOnEveryPathUntilItsKeyIsReused) {
  static Unary op{"plugin::ranked"};
  static Unary generic{"plugin::generic"};
  Library host;
  host.Kernel(op, kCpu, [](const Tensor&) { return 1; });
  host.Kernel(op, kMeta, [](const Tensor&) { return 2; });
  host.Kernel(op, {kAutograd, kMeta}, [](const Tensor&) { return 20; });
  host.Default(generic, [](KeySet keys, const Tensor&) { return keys.Highest().index(); });
  host.Fallback(kLogging, [](keyway::BoxedCall& call) { call.Redispatch(); });
  // Each of the four run-time backends is used in both ways.
  for (int turn = 0; turn < 12; ++turn) {
    const bool is_below = turn % 3 != 0;
    Library plugin;
    const Key device =
        is_below ? plugin.NewBackendBelow(kMeta, "Device") : plugin.NewBackend("Device");
    plugin.Kernel(op, device, [](const Tensor&) { return 3; });
    plugin.Kernel(op, {kAutograd, device}, [](const Tensor&) { return 30; });
    const KeySet both{device, kMeta};
    const Key winner = is_below ? kMeta : device;
    EXPECT_EQ(both.Highest(), winner);
    EXPECT_EQ(op(Tensor({device, kCpu})), 3);
    EXPECT_EQ(op(Tensor(both)), is_below ? 2 : 3);
    EXPECT_EQ(op(Tensor(both | kLogging)), is_below ? 2 : 3);
    EXPECT_EQ(op(Tensor(both | kAutograd)), is_below ? 20 : 30);
    EXPECT_EQ(op(Tensor({device, kAutograd})), 30);
    EXPECT_EQ(op.Redispatch(both.Below(winner), {}), is_below ? 3 : 2);
    EXPECT_EQ(keyway::Operator(op).CallBoxed({Tensor(both)}).As<int>(), is_below ? 2 : 3);
    EXPECT_EQ(generic(Tensor(both)), winner.index());
  }
  EXPECT_THAT(ErrorOf([&] { host.NewBackendBelow(kAutograd, "Device"); }),
              Mentions("Key::Backend"));
}

TEST(KeyNameTest, FindsOneKeyWhileItsLibraryLives) {
  Library host;
  host.Keys({kMeta});
  const Key device = host.NewBackend("Device");
  EXPECT_EQ(keyway::FindKey("Meta"), kMeta);
  EXPECT_EQ(keyway::FindKey("Device"), device);
  EXPECT_THAT(ErrorOf([] { Library().NewBackend("Meta"); }), Mentions("two keys", "'Meta'"));
  EXPECT_THAT(ErrorOf([] { Library().Keys({Key::Layer(9, "Device")}); }), Mentions("two keys"));
  host = {};
  EXPECT_EQ(keyway::FindKey("Device"), std::nullopt);
}

TEST(GuardTest, TakesAConditionAndIsBlamedOnItsOwnLine) {
  static keyway::Op<void()> op{"plugin::guarded"};
  const keyway::IncludeKeys off{kAutograd, false};
  const keyway::ExcludeKeys neither{{kCpu, kLogging}, false};
  const std::string line = "plugin_keys_test.cpp:" + std::to_string(__LINE__ + 1);
  const keyway::IncludeKeys on{KeySet(kLogging), true};
  EXPECT_EQ(keyway::IncludedKeys(), KeySet(kLogging));
  EXPECT_TRUE(keyway::ExcludedKeys().empty());
  EXPECT_THAT(keyway::Explain(op), HasSubstr(line));
  std::optional<keyway::ExcludeKeys> indirect;
  indirect.emplace(kCpu);
  EXPECT_THAT(keyway::Explain(op), HasSubstr("at an unknown line (make the guard directly"));
}

TEST(BackendFallbackTest, IsNamedWhenItsRedispatchFindsNothing) {
  static Unary op{"plugin::lost"};
  Library lib;
  lib.Keys({kCpu});
  lib.Fallback(kMeta,
               [](keyway::BoxedCall& call) {
                 call.args()[0].As<Tensor>().value == 0 ? call.Redispatch()
                                                        : call.Redispatch({kCpu});
               },
               keyway::Conflict::kRefuse, {"meta.cpp", 5});
  const char* const who = "Meta's fallback registered at meta.cpp:5";
  EXPECT_THAT(ErrorOf([] { op(Tensor({kMeta}, 0)); }), Mentions(who, "Redispatch({kCpu})"));
  EXPECT_THAT(ErrorOf([] { op(Tensor({kMeta}, 1)); }), Mentions(who, "no kernel at key CPU"));
}

}  // namespace
