// Statistics mode, and its Prometheus text.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/model/buckets.h"
#include "keyway/tests/testing/allocations.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/shell.h"

namespace {

using keyway::Scope;
using testing::UnorderedElementsAre;

// Such as "a*2", or "b~*1" for an async row.
std::vector<std::string> Counts(const kp::Summary& summary) {
  std::vector<std::string> counts;
  for (const kp::FunctionEvent& row : summary.rows())
    counts.push_back(row.name + (row.is_async ? "~*" : "*") + std::to_string(row.count));
  return counts;
}

void Spin(int us) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(us);
  while (std::chrono::steady_clock::now() < end) {
  }
}

TEST(StatisticsTest, SelfTimesAddUpAndRecursionCountsOnce) {
  const kp::Statistics statistics;
  {
    const keyway::GraphScope graph(3, "step");
    run([] { run([] { Spin(2000), leaf(); }); });
  }
  const kp::Summary summary = statistics.Read();
  EXPECT_THAT(Counts(summary), UnorderedElementsAre("graph_3_step*1", "run*2", "leaf*1"));
  const kp::FunctionEvent graph = RowNamed(summary, "graph_3_step");
  const kp::FunctionEvent row = RowNamed(summary, "run");
  EXPECT_EQ(graph.kind, kp::EventKind::kGraph);
  EXPECT_NEAR(graph.cpu_total_us, summary.self_cpu_us(), 0.005);
  EXPECT_NEAR(graph.total_cpu_percent, 100, 0.001);
  EXPECT_NEAR(row.cpu_total_us, graph.cpu_total_us - graph.self_cpu_us, 0.005);
  EXPECT_NEAR(row.self_cpu_us, row.cpu_total_us - RowNamed(summary, "leaf").cpu_total_us, 0.005);
  EXPECT_GE(row.cpu_avg_us, 1990);
}

TEST(StatisticsTest, EveryTimeIsCloseToItsBucketsMiddle) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 100'000; ++i) {
    const std::uint64_t ticks = random() >> (random() % 64);
    const std::uint64_t middle = kp::internal::MiddleOf(kp::internal::BucketOf(ticks));
    ASSERT_LE(std::max(ticks, middle) - std::min(ticks, middle), ticks / 250) << ticks;
  }
  EXPECT_EQ(kp::internal::BucketOf(UINT64_MAX), kp::internal::kDurationBuckets - 1);
}

// Each event is inside the one session's and around the other's, whatever the scheduler does.
TEST(StatisticsTest, PercentilesLieBetweenThoseOfTwoSessions) {
  kp::Session outer;
  const kp::Statistics statistics;
  kp::Session inner;
  for (int i = 1; i <= 300; ++i) run([i] { Spin(i); });
  const kp::FunctionEvent least = RowNamed(kp::KeyAverages(inner.Stop()), "run");
  const kp::FunctionEvent most = RowNamed(kp::KeyAverages(outer.Stop()), "run");
  const kp::FunctionEvent row = RowNamed(statistics.Read(), "run");
  using Row = kp::FunctionEvent;
  for (const auto field : {&Row::cpu_min_us, &Row::cpu_p50_us, &Row::cpu_p90_us, &Row::cpu_p99_us,
                           &Row::cpu_max_us, &Row::self_cpu_us, &Row::cpu_avg_us}) {
    EXPECT_GE(row.*field, 0.98 * (least.*field));
    EXPECT_LE(row.*field, 1.02 * (most.*field));
  }
}

TEST(StatisticsTest, EachEventIsInOneChangeWhileThreadsRun) {
  kp::Statistics changes;
  const kp::Statistics whole;
  std::atomic<int> running{3};
  std::vector<std::thread> threads;
  threads.reserve(3);
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&] {
      for (int call = 0; call < 50'000; ++call) run([] { leaf(); });
      --running;
    });
  }
  kp::Summary sum;
  while (running > 0) sum += changes.ReadAndReset();
  for (std::thread& thread : threads) thread.join();
  sum += changes.ReadAndReset();
  EXPECT_THAT(Counts(sum), UnorderedElementsAre("run*150000", "leaf*150000"));
  EXPECT_THAT(Counts(whole.Read()), UnorderedElementsAre("run*150000", "leaf*150000"));
  EXPECT_THAT(changes.Read().rows(), testing::IsEmpty());
}

// The same random histories go to a session, which says what is async.
TEST(StatisticsTest, AgreesWithASessionOnEventsThatDoNotNest) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    const kp::Statistics statistics;
    kp::Session session;
    std::vector<keyway::EventToken> open;
    for (int move = 0; move < 300 || !open.empty(); ++move) {
      const auto roll = random() % 100;
      if (open.empty() || (roll < 50 && move < 300)) {
        open.push_back(keyway::BeginScope("s" + std::to_string(random() % 4)));
        continue;
      }
      const auto ending = roll % 10 < 7 ? open.end() - 1 : open.begin() + random() % open.size();
      if (random() % 4 < seed % 4) {
        std::thread([&] { keyway::EndEvent(*ending); }).join();
      } else {
        keyway::EndEvent(*ending);
      }
      open.erase(ending);
    }
    const kp::Summary summary = statistics.Read();
    EXPECT_THAT(Counts(summary),
                testing::UnorderedElementsAreArray(Counts(kp::KeyAverages(session.Stop()))))
        << seed;
    for (const kp::FunctionEvent& row : summary.rows()) {
      EXPECT_LE(row.self_cpu_us, row.is_async ? 0 : row.cpu_total_us + 0.002);
      EXPECT_LE(row.total_cpu_percent, 100.01);
    }
  }
}

TEST(StatisticsTest, CountsAnyNumberOfOpenEventsWhereverTheyEnd) {
  const kp::Statistics statistics;
  for (int round = 0; round < 3; ++round) {
    std::vector<keyway::EventToken> open(3000);
    for (auto& token : open) token = keyway::BeginScope("request");
    std::thread([&] {
      for (const auto& token : open) keyway::EndEvent(token);
    }).join();
  }
  run([] { leaf(); });
  EXPECT_THAT(Counts(statistics.Read()), UnorderedElementsAre("request~*9000", "run*1", "leaf*1"));
}

TEST(StatisticsTest, AnOperatorHasItsSelfTimeHoweverManyScopesAreOpen) {
  const kp::Statistics statistics;
  std::vector<keyway::EventToken> open(20'000);
  for (auto& token : open) token = keyway::BeginScope("request");
  run([] { Spin(1000); });
  for (const auto& token : open) keyway::EndEvent(token);
  const kp::Summary summary = statistics.Read();
  EXPECT_THAT(Counts(summary), UnorderedElementsAre("request~*19999", "request*1", "run*1"));
  EXPECT_GE(RowNamed(summary, "run").self_cpu_us, 990);
}

TEST(StatisticsTest, AScopeKeepsItsTimeIfWhatOutlivesItEndsOnAnotherThread) {
  const kp::Statistics statistics;
  {
    const Scope server("server");
    keyway::EventToken request;
    {
      const Scope handler("handler");
      request = keyway::BeginScope("request");
      Spin(2000);
    }
    const Scope waiting("waiting");
    std::thread([&] { keyway::EndEvent(request); }).join();
  }
  const kp::Summary summary = statistics.Read();
  EXPECT_THAT(Counts(summary),
              UnorderedElementsAre("server*1", "handler*1", "waiting*1", "request~*1"));
  EXPECT_GE(RowNamed(summary, "handler").self_cpu_us, 1990);
  EXPECT_NEAR(RowNamed(summary, "server").cpu_total_us, summary.self_cpu_us(), 0.005);
}

TEST(StatisticsTest, AnEventThatSpansAResetHasOnlyThisPeriodsChildrenInItsTotal) {
  kp::Statistics statistics;
  {
    const Scope epoch("epoch");
    run([] { Spin(20'000); });
    statistics.ReadAndReset();
    leaf();
  }
  const kp::Summary summary = statistics.ReadAndReset();
  const kp::FunctionEvent epoch = RowNamed(summary, "epoch");
  EXPECT_NEAR(epoch.cpu_total_us, epoch.self_cpu_us + RowNamed(summary, "leaf").cpu_total_us,
              0.005);
  EXPECT_LE(epoch.total_cpu_percent, 100);
  EXPECT_GE(epoch.cpu_avg_us, 19'900);
}

TEST(StatisticsTest, ALongNameHasItsOwnRow) {
  const kp::Statistics statistics;
  const std::string name(5000, 'x');
  {
    const Scope scope(name);
  }
  EXPECT_THAT(Counts(statistics.Read()), UnorderedElementsAre(name + "*1"));
}

TEST(PrometheusTest, CountersGoOnRisingAfterAReset) {
  kp::Statistics statistics;
  for (const std::string count : {"1", "2", "3"}) {
    leaf();
    const std::string expected = R"(_count{name="leaf",kind="operator"} )" + count + "\n";
    EXPECT_THAT(kp::FormatPrometheus(statistics.Read()), Mentions(expected));
    EXPECT_THAT(kp::FormatPrometheus(statistics.ReadAndReset()), Mentions(expected));
  }
}

TEST(PrometheusTest, TakesAFilterOnNamesAndOtherBuckets) {
  const kp::Statistics statistics;
  run([] { leaf(), Spin(1500); });
  const std::string text = kp::FormatPrometheus(statistics.Read(), {}, {{"r*"}, {0.00025, 600}});
  EXPECT_THAT(text, testing::AllOf(Mentions(R"(le="0.00025"} 0)", R"(le="600"} 1)"),
                                   testing::Not(Mentions("leaf"))));
  EXPECT_THAT(Lines(text), testing::Contains(Mentions("_bucket")).Times(3));
  EXPECT_THAT(ErrorOf([] { return kp::FormatPrometheus({}, {}, {{}, {2, 1}}); }),
              Mentions("each above the last"));
}

TEST(StatisticsTest, AnEventAllocatesNothing) {
  const kp::Statistics statistics;
  EXPECT_EQ(WarmAllocations([] {
              const Scope scope("scope", {{"id", 1}});
              leaf();
            }),
            0U);
}

// In a child, since the names stay taken.
TEST(StatisticsTest, NamesPastTheLimitShareARowAndAChildCountsFromZero) {
  const kp::Statistics statistics;
  leaf();
  if (fork() == 0) {
    for (int i = 0; i < 5000; ++i) const Scope scope("request " + std::to_string(i));
    keyway::EndEvent(keyway::BeginOperator(keyway::DeclareOperator("late")));
    const kp::Summary summary = statistics.Read();
    const auto own_rows = static_cast<std::int64_t>(summary.rows().size()) - 2;
    EXPECT_THAT(own_rows, testing::AllOf(testing::Gt(1000), testing::Le(1024)));
    EXPECT_EQ(RowNamed(summary, "(other names)").count, 5000 - own_rows);
    EXPECT_THAT(Counts(summary), testing::AllOf(testing::Contains("late*1"),
                                                testing::Not(testing::Contains("leaf*1"))));
    EXPECT_THAT(summary.warnings(), testing::ElementsAre(Mentions("1024", "argument")));
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  wait(&status);
  EXPECT_EQ(status, 0);
}

TEST(PrometheusTest, PromtoolAcceptsAnyNames) {
  const kp::Statistics statistics;
  for (const char* name : {"a\"b\\c\nd", "\xff", "\xfe", "caf\xc3\xa9", "", "x} 1\n# y"})
    const Scope scope(name);
  run([] { Spin(1500); });
  const std::string path = TempPath("ops.prom");
  kp::ExportPrometheus(statistics.Read(), path, {{"service", "a\"b"}});
  EXPECT_THAT(
      ReadFile(path),
      Mentions(
          R"(keyway_duration_seconds_bucket{service="a\"b",name="run",kind="operator",le="0.001"} 0)",
          R"(keyway_duration_seconds_bucket{service="a\"b",name="run",kind="operator",le="+Inf"} 1)",
          R"(keyway_dropped_events_total{service="a\"b"} 0)"));
  for (const char* label : {"", "1a", "a-b", "__a", "name"})
    EXPECT_THAT(ErrorOf([&] { return kp::FormatPrometheus({}, {{label, "x"}}); }),
                Mentions("cannot be a label"));

  REQUIRE(Succeeds("command -v promtool"), "promtool is not installed");
  const Outcome checked = Shell("promtool check metrics <" + path);
  EXPECT_EQ(checked.status, 0) << checked.out << checked.err;
  EXPECT_NE(Shell("sed 's/\\\\//g' " + path + " | promtool check metrics").status, 0);
}

}  // namespace
