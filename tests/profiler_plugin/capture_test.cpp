// KEYWAY_PROFILE, snapshots on a signal and crash reports, in a real program.

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/flight_recorder.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using testing::ContainsRegex;
using testing::ElementsAre;

Outcome Captured(const std::string& value, const std::string& arguments = "") {
  return Shell("program=$PWD/tests/profiler_plugin/captured_program; cd " + TempPath("") +
               "; ulimit -c 0; KEYWAY_PROFILE='" + value + "' $program " + arguments);
}

std::string OutlineOf(const std::string& name) {
  return Outline(kp::ReadChromeTrace(TempPath(name)));
}

TEST(CaptureTest, RecordsFromStartToExit) {
  EXPECT_EQ(Captured("whole.json.gz,shapes,stack", "chdir").err, "");
  const kp::Profile profile = kp::ReadChromeTrace(TempPath("whole.json.gz"));
  EXPECT_EQ(Outline(profile), "constructor run(leaf) destructor");
  EXPECT_THAT(EventNamed(profile, "run").dtypes(), ElementsAre("Body"));
  EXPECT_THAT(EventNamed(profile, "run").stack(), testing::Contains("main"));
}

TEST(CaptureTest, TakesAnyPathAfterFile) {
  EXPECT_EQ(Captured("File=Rank=0").err, "");
  EXPECT_EQ(OutlineOf("Rank=0"), "constructor run(leaf) destructor");
}

TEST(CaptureTest, PrintsTheTable) {
  EXPECT_THAT(Captured("TABLE").err, Mentions("Self CPU %", "leaf", "Self CPU time total"));
}

TEST(CaptureTest, IsOffUnlessAskedAndWarnsOnceAboutNonsense) {
  for (const char* value : {"", " ", "0", "Off", "FALSE", "no"}) EXPECT_EQ(Captured(value).err, "");
  for (const char* value : {"1", "tabel", "shapes", "table,ring=1", "table,signal=usr2",
                            "a.json,b.json", "file=", "interval=0.5"}) {
    const Outcome outcome = Captured(value);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(Lines(outcome.err),
                ElementsAre(Mentions("ignoring KEYWAY_PROFILE", "Valid forms")));
  }
  EXPECT_THAT(Captured("/no/such/t.json").err, Mentions("cannot write"));
}

TEST(CaptureTest, AForkedChildWritesOnlyAFileOfItsOwn) {
  Captured("parent.json", "fork");
  EXPECT_EQ(OutlineOf("parent.json"), "constructor run(leaf) destructor");
  Captured("each.%p.json", "fork");
  EXPECT_EQ(Lines(Shell("ls " + TempPath("each.[0-9]*.json")).out).size(), 2U);
}

TEST(CaptureTest, ASignalWritesASnapshotAndRecordingGoesOn) {
  EXPECT_THAT(Captured("snap.%n.json,ring=64k,signal=USR2", "signal snap.1.json").err,
              Mentions("snap.1.json"));
  EXPECT_EQ(OutlineOf("snap.1.json"), "constructor run(leaf)");
  EXPECT_EQ(OutlineOf("snap.exit.json"), "constructor run(leaf) leaf destructor");
}

TEST(SnapshotOnSignalTest, SeveralShareASignalAndTheLastPutsItBack) {
  const auto wait_for = [](const std::string& name) {
    return Succeeds("timeout 20 sh -c 'until [ -e " + TempPath(name) + " ]; do sleep 0.01; done'");
  };
  std::signal(SIGUSR1, SIG_IGN);
  {
    const kp::Session session;
    auto first = std::make_unique<kp::SnapshotOnSignal>(session, SIGUSR1, TempPath("a%n.json"));
    const kp::SnapshotOnSignal second(session, SIGUSR1, TempPath("b%n.json"));
    std::raise(SIGUSR1);
    EXPECT_TRUE(wait_for("a1.json") && wait_for("b1.json"));
    first.reset();
    std::raise(SIGUSR1);
    EXPECT_TRUE(wait_for("b2.json"));
  }
  EXPECT_EQ(std::signal(SIGUSR1, SIG_DFL), SIG_IGN);
}

TEST(SnapshotOnSignalTest, RefusesWhatItCannotServe) {
  const kp::Session session;
  std::deque<kp::SnapshotOnSignal> all;
  for (const int signal : {SIGKILL, SIGSEGV, 0, 1000}) {
    EXPECT_THAT(ErrorOf([&] { all.emplace_back(session, signal, "x.json"); }),
                Mentions("Choose another"));
  }
  while (all.size() < 16) all.emplace_back(session, SIGUSR1, "x.json");
  EXPECT_THAT(ErrorOf([&] { all.emplace_back(session, SIGUSR2, "x.json"); }), Mentions("limit"));
}

TEST(CrashDeathTest, ASecondReporterIsHarmlessAndAFullLogIsOwnedUpTo) {
  const auto crash = [] {
    kp::Options options;
    options.max_bytes = 1000;
    const kp::Session session(options);
    const kp::CrashReporter reporter;
    {
      const kp::CrashReporter second;
    }
    for (int i = 0; i < 1000; ++i) const keyway::Scope scope("filler");
    std::abort();
  };
  EXPECT_DEATH(crash(), "which crashed:\n  its log is full");
}

TEST(CrashDeathTest, AHandlerThatChainsToAnEarlierReporterMakesNoLoop) {
  static struct sigaction chained;
  const auto crash = [] {
    {
      const kp::CrashReporter first;
      struct sigaction action = {};
      action.sa_flags = SA_SIGINFO;
      action.sa_sigaction = [](int signal, siginfo_t* info, void* context) {
        static int calls = 0;
        if (++calls > 1) _exit(1);
        chained.sa_sigaction(signal, info, context);
      };
      sigaction(SIGABRT, &action, &chained);
    }
    const kp::CrashReporter second;
    std::abort();
  };
  EXPECT_EXIT(crash(), testing::KilledBySignal(SIGABRT), "crashed with signal 6");
}

TEST(CrashTest, ReportsEveryThreadAndThenDiesAsItWouldHave) {
  for (const auto& [how, signal] :
       {std::pair("segv", SIGSEGV), {"abort", SIGABRT}, {"overflow", SIGSEGV}}) {
    const Outcome outcome = Captured("crash,ring=8k", how);
    EXPECT_EQ(outcome.status, 128 + signal);
    EXPECT_THAT(outcome.err, ContainsRegex("which crashed:\n  in flight, innermost first:\n"
                                           "    run, [0-9]+ us\n    graph_5_step, [0-9]+ us\n"
                                           "  finished, latest first:\n    leaf, "));
    EXPECT_THAT(outcome.err, Mentions(R"(waiting\x1b, )", "C++ stack:"));
    EXPECT_THAT(outcome.err, ContainsRegex("CrashingKernel|Overflow"));
  }
}

TEST(CrashTest, HandsOverToThePreviousHandler) {
  const Outcome outcome = Captured("crash", "handled");
  EXPECT_EQ(outcome.status, 7);
  EXPECT_THAT(outcome.err, ContainsRegex("crashed with signal 11.*previous\n"));
}

}  // namespace
