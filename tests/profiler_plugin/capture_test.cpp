// KEYWAY_PROFILE, snapshots on a signal and crash reports, in a real program.

#include <csignal>
#include <string>
#include <utility>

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

TEST(CaptureTest, PrintsTheTable) {
  EXPECT_THAT(Captured("TABLE").err, Mentions("Self CPU %", "leaf", "Self CPU time total"));
}

TEST(CaptureTest, IsOffUnlessAskedAndWarnsOnceAboutNonsense) {
  for (const char* value : {"", " ", "0", "Off", "FALSE", "no"}) EXPECT_EQ(Captured(value).err, "");
  for (const char* value :
       {"1", "tabel", "shapes", "table,ring=1", "table,signal=usr2", "a.json,b.json"}) {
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

  const kp::Session session;
  const kp::SnapshotOnSignal first(session, SIGUSR1, "x.json");
  for (const int signal : {SIGUSR1, SIGKILL, SIGSEGV, 0, 1000}) {
    EXPECT_THAT(ErrorOf([&] { const kp::SnapshotOnSignal bad(session, signal, "x.json"); }),
                Mentions("Choose another"));
  }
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
