#include "keyway/dispatcher/key_set.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/thread_state.h"
#include "keyway/tests/testing/fixtures.h"

namespace {

using keyway::Key;
using keyway::KeySet;
using keyway::Library;
using testing::ElementsAre;

static_assert(!std::is_convertible_v<Key, KeySet>);
static_assert(sizeof(KeySet) == 8);
static_assert(KeySet{kCpu, kAutograd, kLogging}.Below(kLogging) == KeySet{kCpu, kAutograd});
static_assert(KeySet{kCpu, kGpu}.Highest() == kGpu);
static_assert(KeySet().Highest() == Key());

std::vector<std::string> Names(KeySet keys) {
  std::vector<std::string> names;
  for (const Key key : keys) names.emplace_back(key.name());
  return names;
}

TEST(KeySetTest, AllDeclaredKeysAreDistinctAndRanked) {
  KeySet lower;
  for (int i = 0; i < 24 + 32; ++i) {
    const Key key = i < 24 ? Key::Backend(i, "b") : Key::Layer(i - 24, "l");
    EXPECT_FALSE(lower.Has(key));
    EXPECT_EQ(key.is_backend(), i < 24);
    EXPECT_EQ((lower | key).Highest(), key);
    EXPECT_EQ((lower | key).Below(key), lower);
    lower |= key;
  }
}

TEST(KeySetTest, OneKeyTooManyIsAnError) {
  EXPECT_THAT(ErrorOf([] { Key::Backend(24, "X"); }), Mentions("backend 'X'", "0 to 23"));
  EXPECT_THAT(ErrorOf([] { Key::Layer(32, "Y"); }), Mentions("layer 'Y'", "0 to 31"));
  EXPECT_THAT(ErrorOf([] { Key::Layer(-1, "Z"); }), Mentions("priority -1"));
}

TEST(KeySetTest, KeysFromASetHaveTheirRegisteredNames) {
  Library lib;
  lib.Keys({kCpu, kAutograd});
  EXPECT_THAT(Names({kCpu, Key::Layer(17, "x"), kAutograd, Key::Backend(9, "y")}),
              ElementsAre("Layer(17)", "Autograd", "Backend(9)", "CPU"));
}

TEST(KeySetTest, TwoNamesForOnePriorityAreRefusedWhileBothLive) {
  Library second;
  {
    Library first;
    first.Keys({Key::Layer(5, "Vmap")});
    const std::string error = ErrorOf([&] { second.Fallthrough(Key::Layer(5, "Batch")); });
    EXPECT_THAT(error, Mentions("Layer(5)", "'Vmap'", "'Batch'", LINE(-2), LINE(-1)));
  }
  second.Fallthrough(Key::Layer(5, "Batch"));
  EXPECT_THAT(Names({Key::Layer(5, "")}), ElementsAre("Batch"));
}

TEST(RunTimeKeyTest, LayersRankNextToTheirNeighbourAndAreDispatchedSo) {
  static keyway::Op<void(const Tensor&)> op{"key::ranked"};
  static std::vector<std::string> ran;
  Library lib;
  Library plugin;
  const Key above = lib.NewLayerAbove(kAutograd, "Above");
  const Key below = plugin.NewLayerBelow(kAutograd, "Below");
  const Key between = plugin.NewLayerBelow(above, "Between");
  const Key backend = plugin.NewBackend("XPU");
  const KeySet all{kCpu, backend, below, kAutograd, between, above, kLogging};
  for (const Key key : {kCpu, backend, below, kAutograd, between, above, kLogging}) {
    lib.Kernel(op, key, [](KeySet keys, const Tensor& t) {
      ran.emplace_back(keys.Highest().name());
      if (keys.Highest() != kCpu) op.Redispatch(keys.Below(keys.Highest()), t);
    });
  }
  op(Tensor(all));
  EXPECT_THAT(ran, ElementsAre("Logging", "Above", "Between", "Autograd", "Below", "XPU", "CPU"));
  EXPECT_EQ(Names(all), ran);
}

TEST(RunTimeKeyTest, NeverCollideWithDeclaredKeysAndAreGivenBack) {
  for (int round = 0; round < 3; ++round) {
    Library lib;
    KeySet taken;
    for (const std::string digit : {"0", "1", "2", "3"})
      taken |= {lib.NewBackend("b" + digit), lib.NewLayerAbove(kAutograd, "l" + digit)};
    EXPECT_EQ(Names(taken).size(), 8U);
    for (int i = 0; i < 24; ++i) EXPECT_FALSE(taken.Has(Key::Backend(i, "b")));
    for (int i = 0; i < 32; ++i) EXPECT_FALSE(taken.Has(Key::Layer(i, "l")));
    EXPECT_THAT(ErrorOf([&] { lib.NewBackend("Fifth"); }), Mentions("'Fifth'", "four"));
    EXPECT_THAT(ErrorOf([&] { lib.NewLayerBelow(kAutograd, "Fifth"); }), Mentions("four"));
    EXPECT_THAT(ErrorOf([&] { lib.NewLayerAbove(kCpu, "L"); }), Mentions("not a layer"));
  }
}

TEST(KeyGuardTest, TakesBackOnlyWhatItChangedInAnyOrder) {
  auto outer = std::make_unique<keyway::IncludeKeys>(kLogging);
  {
    const keyway::IncludeKeys again{kLogging};
    const keyway::ExcludeKeys excluded{kCpu, kGpu};
    EXPECT_EQ(keyway::ExcludedKeys(), (KeySet{kCpu, kGpu}));
  }
  EXPECT_EQ(keyway::IncludedKeys(), KeySet{kLogging});
  EXPECT_TRUE(keyway::ExcludedKeys().empty());
  const keyway::IncludeKeys inner{kAutograd};
  outer.reset();
  EXPECT_EQ(keyway::IncludedKeys(), KeySet{kAutograd});
}

TEST(KeyGuardTest, TheKeysAreAlwaysWhatTheLiveGuardsSay) {
  struct Guard {
    std::size_t kind;
    KeySet keys;
    std::shared_ptr<void> object;
  };
  std::mt19937 random(13);
  std::vector<Guard> live;
  for (int step = 0; step < 5000; ++step) {
    if (random() % 8 < live.size()) {
      live[random() % live.size()].object.reset();
      live.erase(std::find_if(live.begin(), live.end(), [](const Guard& g) { return !g.object; }));
    } else {
      Guard& guard =
          live.emplace_back(Guard{random() % 3, KeySet::FromBits(random() % 8 << 20), nullptr});
      if (guard.kind == 0) guard.object = std::make_shared<keyway::IncludeKeys>(guard.keys);
      if (guard.kind == 1) guard.object = std::make_shared<keyway::ExcludeKeys>(guard.keys);
      if (guard.kind == 2) guard.object = std::make_shared<keyway::AllowKeys>(guard.keys);
    }
    KeySet included;
    KeySet excluded;
    for (const Guard& guard : live) {
      if (guard.kind == 0) included |= guard.keys;
      if (guard.kind == 1) excluded |= guard.keys;
      if (guard.kind == 2) excluded -= guard.keys;
    }
    ASSERT_EQ(keyway::IncludedKeys(), included);
    ASSERT_EQ(keyway::ExcludedKeys(), excluded);
  }
}

TEST(ThreadStateTest, ReplacesAWorkersKeysForAScope) {
  const keyway::IncludeKeys included{kLogging};
  const keyway::ExcludeKeys excluded{kAutograd};
  std::thread([state = keyway::ThreadState::Capture()] {
    EXPECT_TRUE(keyway::IncludedKeys().empty());
    const keyway::IncludeKeys own{kGpu};
    {
      const keyway::ScopedThreadState restore(state);
      EXPECT_EQ(keyway::IncludedKeys(), KeySet{kLogging});
      EXPECT_EQ(keyway::ExcludedKeys(), KeySet{kAutograd});
    }
    EXPECT_EQ(keyway::IncludedKeys(), KeySet{kGpu});
    EXPECT_TRUE(keyway::ExcludedKeys().empty());
  }).join();
}

}  // namespace
