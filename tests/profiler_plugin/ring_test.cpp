// The flight recorder's ring.

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/tests/testing/allocations.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"

namespace {

kp::Session Ring(std::size_t bytes) {
  kp::Options options;
  options.ring_bytes = bytes;
  return kp::Session(options);
}

TEST(RingTest, KeepsTheLatestAndWhatIsStillOpenAndCountsTheRest) {
  kp::Session session = Ring(4096);
  const keyway::Scope outer("outer");
  run([] {
    for (int i = 0; i < 10'000; ++i) run([] { leaf(); });
    const keyway::Scope last("last");
  });
  const kp::Profile profile = session.Snapshot();
  EXPECT_THAT(Outline(profile), testing::AllOf(testing::StartsWith("outer+(run(run"),
                                               testing::EndsWith(" run(leaf) last))")));
  EXPECT_THAT(profile.events().size(),
              testing::AllOf(testing::Gt(4096U / 12), testing::Le(4096U / 8 + 2)));
  EXPECT_EQ(profile.events().size() + profile.dropped_events(), 20'003U);
  EXPECT_EQ(EventNamed(profile, "outer").start_ns(), EventNamed(profile, "run").start_ns());
  leaf();
  EXPECT_THAT(Outline(session.Stop()), testing::EndsWith("last) leaf)"));
}

TEST(RingTest, DropsOnlyARecordThatCouldNeverFit) {
  kp::Session session = Ring(4096);
  for (const std::size_t size : {5000, 1500, 1500, 1500, 1500}) {
    const keyway::Scope scope(std::string(size, 'x'));
  }
  leaf();
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(profile.events().size() + profile.dropped_events(), 6U);
  EXPECT_THAT(Outline(profile), testing::EndsWith(std::string(1500, 'x') + " leaf"));
  EXPECT_THAT(ErrorOf([] { return Ring(100); }), Mentions("ring_bytes", "4096"));
}

TEST(RingTest, KeepsTheLatestEvenPastTheCap) {
  kp::Options options;
  options.ring_bytes = options.max_bytes = 16384;
  kp::Session session(options);
  for (int i = 0; i < 5000; ++i) leaf();
  std::thread([&] {
    for (int i = 0; i < 5000; ++i) leaf();
    run([] {});
    const kp::Profile profile = session.Stop();
    EXPECT_THAT(Outline(profile), testing::EndsWith("leaf run"));
    EXPECT_EQ(profile.events().size() + profile.dropped_events(), 10'001U);
    EXPECT_LT(profile.events().size() * 8, 16384U + 2048);
  }).join();
}

TEST(RingTest, ASnapshotHasNoTornEvent) {
  const kp::Session session = Ring(8192);
  std::atomic<bool> done{false};
  std::thread writer([&] {
    for (std::int64_t i = 0; !done; ++i) {
      const keyway::GraphScope graph(i, std::string(i % 50, static_cast<char>('a' + (i % 26))));
      leaf();
    }
  });
  for (int checked = 0; checked < 5000 && !testing::Test::HasFailure();) {
    const kp::Profile profile = session.Snapshot();
    std::int64_t previous = -1;
    for (const kp::KinetoEvent event : profile.events()) {
      if (event.parent()) continue;
      const std::int64_t i = event.graph_id().value_or(-1);
      EXPECT_EQ(event.name(), "graph_" + std::to_string(i) + "_" +
                                  std::string(i % 50, static_cast<char>('a' + (i % 26))));
      EXPECT_TRUE(previous < 0 || i == previous + 1);
      previous = i;
      ++checked;
    }
  }
  done = true;
  writer.join();
}

TEST(RingTest, InputsThatRepeatStayRightWhenTheirFirstUseIsOverwritten) {
  static keyway::Op<void(const Tensor&, const Body&)> op{"ring::op"};
  keyway::Library lib;
  lib.Default(op, [](const Tensor&, const Body& body) { body(); });
  kp::Options options;
  options.ring_bytes = 1 << 16;
  options.record_shapes = true;
  kp::Session session(options);
  const auto call = [](std::int64_t i, const Body& body) { op(Cpu(0, {i / 3 % 5, 100}), body); };
  for (std::int64_t i = 0; i < 1000; ++i) call(i, [] {});
  call(1000, [&] {
    for (std::int64_t i = 0; i < 20'000; ++i) call(i, [] {});
  });
  const kp::EventRange events = session.Stop().events();
  EXPECT_THAT(events[0].shapes()[0], testing::ElementsAre(3, 100));
  for (std::size_t back = 1; back < events.size(); ++back)
    ASSERT_EQ(events[events.size() - back].shapes()[0][0],
              static_cast<std::int64_t>(20'000 - back) / 3 % 5);
}

TEST(RingTest, AllocatesNothingOnceItHasGoneRound) {
  const kp::Session session = Ring(16384);
  const keyway::Scope outer("outer");
  EXPECT_EQ(WarmAllocations([] {
              for (int i = 0; i < 2000; ++i) leaf();
            }),
            0U);
}

}  // namespace
