// Fails each allocation in turn: operator new's, and those of the recorder's own arena.

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/recorder/arena.h"
#include "keyway/tests/testing/allocations.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

// The allocations numbered from `first` up to `last` fail.
struct Plan {
  std::size_t first;
  std::size_t last;
  std::size_t seen = 0;
} plan;

void Fail(bool (*condition)()) {
  FailAllocationsIf(condition);
  kp::internal::arena_test_hooks.should_fail = condition;
}

template <class Function>
void WithFailures(Function function) {
  Fail([] {
    ++plan.seen;
    return plan.seen >= plan.first && plan.seen <= plan.last;
  });
  const absl::Cleanup restore = [] { Fail(nullptr); };
  function();
}

// Calls `attempt` once for each allocation that its WithFailures makes: with that one failing, and
// again with all failing from that one on. Returns how many there are.
template <class Attempt>
std::size_t ForEachFailure(Attempt attempt) {
  for (std::size_t first = 1;; ++first) {
    SCOPED_TRACE(first);
    for (const std::size_t last : {first, SIZE_MAX}) {
      plan = {first, last};
      attempt();
    }
    if (plan.seen < first || testing::Test::HasFailure()) return first - 1;
  }
}

keyway::Op<void(const Tensor&)> shaped{"shaped(Tensor x) -> ()"};
KEYWAY_LIBRARY(out_of_memory, lib) {
  lib.Default(shaped, [](const Tensor&) { kp::ReportAllocation(&plan, 8); });
  kp::SetFlopFormula(shaped, [](const std::vector<kp::Input>&) -> std::uint64_t { return 1; });
}

constexpr std::size_t kEventsInWork = 3 + (2 * 100);

void Work() {
  static const std::string kLongName(5000, 'x');
  static const Tensor kSmall = Cpu(0, {2, 3});
  static const Tensor kHuge = Cpu(0, std::vector<std::int64_t>(2000, 1000));
  const keyway::GraphScope graph(1, "graph");
  const keyway::Scope scope(kLongName);
  run([] {
    for (int i = 0; i < 100; ++i) shaped(i == 50 ? kHuge : kSmall);
  });
}

kp::Options Everything(std::size_t ring_bytes = 0) {
  kp::Options options;
  options.with_flops = options.with_stack = options.profile_memory = true;
  options.ring_bytes = ring_bytes;
  return options;
}

class OutOfMemoryTest : public testing::Test {
 protected:
  OutOfMemoryTest() { Work(); }  // Its own statics allocate.

  // Whatever failed, nothing is left behind, and the next session is whole.
  void TearDown() override {
    EXPECT_EQ(kp::internal::arena_test_hooks.blocks_in_use, 0U);
    kp::Session session(Everything());
    Work();
    EXPECT_EQ(session.Stop().events().size(), kEventsInWork);
  }
};

TEST_F(OutOfMemoryTest, WhileRecordingItIsACountedLoss) {
  for (const std::size_t ring_bytes : {0, 1 << 15}) {
    const std::size_t count = ForEachFailure([&] {
      kp::Session session(Everything(ring_bytes));
      WithFailures(&Work);
      leaf();
      const kp::Profile profile = session.Stop();
      EXPECT_EQ(profile.events().size() + profile.dropped_events(), kEventsInWork + 1);
      EXPECT_EQ(profile.events()[profile.events().size() - 1].name(), "leaf");
      EXPECT_EQ(profile.warnings().empty(), profile.dropped_events() == 0);
    });
    EXPECT_GT(count, 10U);
  }
}

TEST_F(OutOfMemoryTest, ElsewhereItIsAnError) {
  const std::size_t count = ForEachFailure([] {
    try {
      WithFailures([] {
        kp::Session session(Everything());
        leaf();
        session.Step();
        static_cast<void>(session.Snapshot());
        const kp::Session abandoned;
        static_cast<void>(session.Stop());
      });
    } catch (const std::exception&) {
      EXPECT_GE(plan.seen, plan.first);
    }
  });
  EXPECT_GT(count, 50U);
}

TEST_F(OutOfMemoryTest, StopSaysWhatToDo) {
  kp::Session session;
  Work();
  plan = {1, 1};
  EXPECT_THAT(ErrorOf([&] { WithFailures([&] { static_cast<void>(session.Stop()); }); }),
              Mentions("out of memory", "max_bytes"));
}

TEST_F(OutOfMemoryTest, AnOutputIsWholeOrAnError) {
  kp::Session session(Everything());
  Work();
  const kp::Profile profile = session.Stop();
  const std::string path = TempPath("trace.json");
  kp::SummaryOptions grouping;
  grouping.group_by_shapes = true;
  const auto outputs = [&] {
    kp::ExportChromeTrace(profile, path);
    return kp::FormatTable(kp::KeyAverages(profile, grouping));
  };
  const std::string table = outputs();
  const std::string trace = ReadFile(path);
  const std::size_t count = ForEachFailure([&] {
    try {
      std::string again;
      WithFailures([&] { again = outputs(); });
      EXPECT_EQ(again, table);
    } catch (const std::exception&) {
      EXPECT_GE(plan.seen, plan.first);
    }
    EXPECT_TRUE(ReadFile(path) == trace);
  });
  EXPECT_GT(count, 50U);
}

TEST(OnProfileTest, OneThatThrowsDoesNotLoseTheProfile) {
  kp::Options options;
  options.on_profile = [](const kp::Profile&) { throw keyway::Error("disk full"); };
  kp::Session stopped(options);
  leaf();
  EXPECT_EQ(ErrorOf([&] { return stopped.Stop(); }), "disk full");
  EXPECT_EQ(Outline(stopped.Stop()), "leaf");

  options.schedule = kp::Schedule{0, 0, 1, 1};
  kp::Session stepped(options);
  leaf();
  EXPECT_EQ(ErrorOf([&] { stepped.Step(); }), "disk full");
  EXPECT_EQ(Outline(stepped.Stop()), "ProfilerStep#0(leaf)");
}

}  // namespace
