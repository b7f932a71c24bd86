// The modes of KEYWAY_PROFILE that are always on, in a real process.

#include <cstddef>
#include <filesystem>
#include <random>
#include <string>

#include "absl/base/config.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using testing::ElementsAre;

Outcome Serve(const std::string& value, const std::string& rest) {
  return Shell("program=$PWD/tests/profiler_plugin/server_program; cd " + TempPath("") +
               "; KEYWAY_PROFILE='" + value + "' $program " + rest);
}

TEST(AlwaysOnTest, AStreamOutlivesKillAndShowsWhatWasRunning) {
  Serve("killed.pftrace,stream",
        "50 hang & until grep -qa 'running: graph_7' killed.pftrace; do sleep 0.05; done; sleep "
        "0.3; kill -9 "
        "$!; wait");
  const kp::Profile read = kp::ReadChromeTrace(TempPath("killed.pftrace"));
  EXPECT_THAT(
      Outline(read),
      testing::MatchesRegex("serving\\+\\((request\\(run\\(leaf\\)\\) ){50}graph_7_stuck\\+\\)"));
  EXPECT_EQ(EventNamed(read, "graph_7_stuck").graph_id(), 7);
  EXPECT_EQ(read.counters().size(), 50U);
  EXPECT_GT(EventNamed(read, "graph_7_stuck").duration_ns(), 300'000'000);

  // The kill may also come in the middle of a write.
  const std::string bytes = ReadFile(TempPath("killed.pftrace"));
  std::mt19937 random(1);
  for (int i = 0; i < 30; ++i) {
    // A packet's own last zeros cannot be told from those that follow, so no cut ends in any.
    const std::size_t last =
        bytes.find_last_not_of('\0', 1000 + (random() % (bytes.size() - 1000)));
    const std::string cut = bytes.substr(0, last + 1);
    const kp::Profile part = kp::ReadChromeTrace(WriteTempFile("cut.pftrace", cut));
    EXPECT_LE(part.events().size(), read.events().size());
    EXPECT_THAT(part.warnings(), ElementsAre(Mentions("at byte", "the stream ends here")));
    // A machine that goes down may leave zeros where the rest should have been.
    const std::string zeros(100 + (random() % 300'000), '\0');
    EXPECT_EQ(Outline(kp::ReadChromeTrace(WriteTempFile("zeros.pftrace", cut + zeros))),
              Outline(part));
  }
}

TEST(AlwaysOnTest, AForkedChildHasItsOwnStream) {
#ifdef ABSL_HAVE_THREAD_SANITIZER
  GTEST_SKIP() << "ThreadSanitizer cannot start a thread in the child of a process with threads.";
#elif defined(ABSL_HAVE_ADDRESS_SANITIZER)
  GTEST_SKIP() << "LeakSanitizer reports the memory of the threads that a forked child lacks.";
#endif
  std::filesystem::create_directory(TempPath("one"));
  EXPECT_THAT(Serve("one/t.pftrace,stream", "1 fork").err, Mentions("1 other process(es) wrote"));
  EXPECT_EQ(Outline(kp::ReadChromeTrace(TempPath("one"))), "serving(request(run(leaf))) leaf leaf");
  std::filesystem::create_directory(TempPath("each"));
  EXPECT_EQ(Serve("each/%p.pftrace,stream", "1 fork").err, "");
  EXPECT_EQ(Outline(kp::ReadChromeTrace(TempPath("each"))),
            "serving(request(run(leaf))) leaf leaf");
}

TEST(AlwaysOnTest, StatsPrintsOneTable) {
#ifdef ABSL_HAVE_THREAD_SANITIZER
  GTEST_SKIP() << "ThreadSanitizer cannot start a thread in the child of a process with threads.";
#endif
  for (const char* value : {"stats", "table,t.pftrace,stream,crash"}) {
    const std::string table = Serve(value, "3 fork").err;
    EXPECT_THAT(table, testing::AllOf(Mentions("CPU p99"), testing::ContainsRegex("leaf .* 5\n")));
    EXPECT_EQ(table.find("Self CPU time total"), table.rfind("Self CPU time total"));
  }
}

TEST(AlwaysOnTest, MetricsAreRewrittenWhileTheProgramRunsAndAtItsEnd) {
  const Outcome outcome = Serve("Metrics=Ops.%r.prom,every=0.1",
                                "5 hang & until grep -qs 'count.*\"request\".* 5' Ops.0.prom; do "
                                "sleep 0.05; done; kill $!; wait");
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(ReadFile(TempPath("Ops.0.prom")),
              Mentions(R"(keyway_duration_seconds_count{rank="0",name="leaf",kind="operator"} 5)"));
  EXPECT_THAT(Lines(Serve("metrics=/no/such/a.prom,every=0.1", "60").err),
              ElementsAre(Mentions("cannot write")));
}

TEST(AlwaysOnTest, SaysWhatMakesNoSense) {
  for (const char* value :
       {"stream", "a.json,stream", "a.pftrace,stream,ring", "stats,every=1",
        "metrics=", "metrics=a,every=0", "stats,shapes", "explain,device=cuda,teardown"})
    EXPECT_THAT(Lines(Serve(value, "0").err), ElementsAre(Mentions("ignoring KEYWAY_PROFILE")))
        << value;
}

}  // namespace
