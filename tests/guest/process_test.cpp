// KEYWAY_PROFILE through a process's life: signals, forks, crashes and odd outputs.

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

// Each test has an empty folder of its own.
class ProcessTest : public testing::Test {
 protected:
  ProcessTest() { std::filesystem::create_directory(folder_); }

  // In `command`, `host VALUE SCENARIO` runs the program with that KEYWAY_PROFILE.
  Outcome Run(const std::string& command) const {
    return Shell(absl::StrCat("program=$PWD/tests/guest/host_program; cd ", folder_,
                              "; ulimit -c 0\n",
                              "host() { timeout --foreground -s KILL 20 env --default-signal "
                              "${env_flags} KEYWAY_PROFILE=$1 $program $2; }\n",
                              command));
  }

  std::string OutlineOf(const std::string& name) const {
    return Outline(kp::ReadChromeTrace(folder_ + "/" + name));
  }
  std::vector<std::string> Files() const { return Lines(Run("ls -A").out); }
  // Such as "t.N.json: child", with N for a process id.
  std::vector<std::string> FilesAndOutlines() const {
    std::vector<std::string> all;
    for (const std::string& name : Files())
      all.push_back(Lines(Run("sed -E 's/[.][0-9]+[.]/.N./' <<<" + name).out)[0] + ": " +
                    OutlineOf(name));
    return all;
  }

  const std::string folder_ =
      TempPath(testing::UnitTest::GetInstance()->current_test_info()->name());
};

TEST_F(ProcessTest, ASignalWritesTheProfileAndThenEndsTheProcess) {
  for (const auto& [scenario, signal] : {std::pair("interrupt", SIGINT),
                                         {"hang_up", SIGHUP},
                                         {"terminate", SIGTERM},
                                         {"terminate_in_malloc", SIGTERM}}) {
    for (int attempt = 0; attempt < 5; ++attempt) {
      ASSERT_EQ(Run(absl::StrCat("rm -f t.json; host t.json ", scenario)).status, 128 + signal);
      EXPECT_THAT(OutlineOf("t.json"), testing::StartsWith("serving"));
    }
  }
}

TEST_F(ProcessTest, AnIgnoredSignalStaysIgnored) {
  EXPECT_EQ(Run("env_flags=--ignore-signal=INT host t.json survive").status, 0);
  EXPECT_EQ(OutlineOf("t.json"), "survived");
}

TEST_F(ProcessTest, ExitInTheProgramsOwnHandlerNeverDeadlocks) {
  for (int attempt = 0; attempt < 60; ++attempt) {
    const Outcome outcome = Run("rm -f t.json; host t.json,ring=4k exit_in_handler");
    ASSERT_EQ(outcome.status, 5) << outcome.err;
    ASSERT_THAT(Files(), ElementsAre("t.json"));
  }
}

TEST_F(ProcessTest, EachForkHasOnlyItsOwnEvents) {
  Run("host t.%p.json fork_twice");
  std::vector<std::string> outlines;
  for (const std::string& name : Files()) outlines.push_back(OutlineOf(name));
  EXPECT_THAT(outlines, UnorderedElementsAre("parent", "child", "grandchild"));
}

TEST_F(ProcessTest, EachForkGetsAFileWithoutBeingAsked) {
  EXPECT_THAT(Lines(Run("host t.json fork_twice").err),
              ElementsAre(Mentions("t.json, and 2 other process(es)", folder_)));
  EXPECT_THAT(FilesAndOutlines(),
              UnorderedElementsAre("t.json: parent", "t.N.json: child", "t.N.json: grandchild"));
}

TEST_F(ProcessTest, EachExecutedProgramThatHasEventsGetsAFileBesideTheFirst) {
  EXPECT_THAT(Lines(Run("host t.json.gz execute_twice").err), ElementsAre(Mentions("2 other")));
  EXPECT_THAT(Lines(Run("host s.pftrace,stream execute_twice").err),
              ElementsAre(Mentions("2 other")));
  EXPECT_THAT(
      FilesAndOutlines(),
      UnorderedElementsAre("t.json.gz: before after", "t.N.json.gz: mark", "t.N.json.gz: mark",
                           "s.pftrace: before after", "s.N.pftrace: mark", "s.N.pftrace: mark"));
}

TEST_F(ProcessTest, EachProcessHasMetricsOfItsOwn) {
  Run("host metrics=ops.prom execute_twice");
  EXPECT_THAT(ReadFile(folder_ + "/ops.prom"), Mentions("_count{name=\"after\""));
  EXPECT_THAT(Lines(Run("grep -h _count ops.*.prom").out),
              ElementsAre(Mentions("{pid=", "mark"), Mentions("{pid=", "mark")));
}

TEST_F(ProcessTest, AProgramThatReplacesItselfKeepsItsStream) {
  EXPECT_THAT(Run("host s.pftrace,stream replace_self").err, Mentions("exec()", "wrote"));
  EXPECT_THAT(FilesAndOutlines(), UnorderedElementsAre("s.pftrace: before", "s.N.pftrace: mark"));
}

TEST_F(ProcessTest, RanksHaveTheirRankInTheNameWhoeverLaunchesThem) {
  Run("host a.json ranks; for rank in 0 1; do RANK=$rank WORLD_SIZE=2 host b.json mark; done");
  EXPECT_THAT(FilesAndOutlines(),
              UnorderedElementsAre("a.json: ", "a.rank0.json: parent", "a.rank0.N.json: child",
                                   "a.rank1.json: parent", "a.rank1.N.json: child",
                                   "b.rank0.json: mark", "b.rank1.json: mark"));
}

TEST_F(ProcessTest, ARankThatIsRestartedKeepsTheFileOfItsFailure) {
  Run("export RANK=1; host s.pftrace,stream slow_mark; TORCHELASTIC_RESTART_COUNT=1 host "
      "s.pftrace,stream mark");
  EXPECT_THAT(FilesAndOutlines(),
              UnorderedElementsAre("s.rank1.pftrace: mark", "s.rank1.N.pftrace: mark"));
}

TEST_F(ProcessTest, ProgramsThatRunSideBySideReplaceNothingOfEachOther) {
  for (const char* value : {"t.json", "t.pftrace,stream"}) {
    Run(absl::StrCat("rm -f t.*; host ", value, " fork; rm t.*.*; for i in 1 2 3 4; do host ",
                     value, " slow_mark & done; wait"));
    EXPECT_EQ(OutlineOf(""), "mark mark mark mark") << value;
  }
}

TEST_F(ProcessTest, AFolderIsReadWithoutTheRemainsOfAnEarlierRun) {
  for (const char* value : {"t.json", "t.pftrace,stream"}) {
    Run(absl::StrCat("rm -f t.*; host ", value, " fork_twice; host ", value, " fork"));
    const kp::Profile profile = kp::ReadChromeTrace(folder_);
    EXPECT_EQ(Outline(profile), "parent child");
    EXPECT_THAT(profile.warnings(), ElementsAre(Mentions("2 file(s)", "earlier run")));
  }
}

TEST_F(ProcessTest, OneTableCoversForkedAndExecutedChildren) {
  for (const char* value : {"table", "stats", "table,shapes"}) {
    const std::string table = Run(absl::StrCat("host ", value, " ranks")).err;
    EXPECT_THAT(table, testing::AllOf(testing::StartsWith("keyway: 5 process(es)\n"),
                                      testing::ContainsRegex("parent [^\n]* 2 *\n"),
                                      testing::ContainsRegex("child [^\n]* 2 *\n")));
    EXPECT_EQ(table.find("Self CPU time total"), table.rfind("Self CPU time total"));
  }
}

TEST_F(ProcessTest, AChildThatEndsWithoutWritingIsReported) {
  for (const char* value : {"table", "t.json", "t.pftrace,stream"})
    EXPECT_THAT(Run(absl::StrCat("host ", value, " lose_child")).err,
                Mentions("1 other", "are lost"));
}

TEST_F(ProcessTest, ADaemonGoesOnWithItsLaunchersStreamAndMetrics) {
  for (const char* scenario : {"serve", "serve_after_exit"}) {
    Run(absl::StrCat("host s.pftrace,stream,metrics=ops.prom,every=0.1 ", scenario, " | cat"));
    EXPECT_THAT(Files(), ElementsAre("ops.prom", "s.pftrace"));
    EXPECT_EQ(OutlineOf("s.pftrace"), "request request request");
    EXPECT_THAT(kp::ReadChromeTrace(folder_ + "/s.pftrace").warnings(), ElementsAre());
    EXPECT_THAT(ReadFile(folder_ + "/ops.prom"),
                Mentions("_count{name=\"request\",kind=\"scope\"} 3"));
  }
}

TEST_F(ProcessTest, NothingIsWrittenToADescriptorThatTheProgramHasTaken) {
  EXPECT_EQ(
      Run("KEYWAY_SHOW_DISPATCH_TRACE=file=calls.txt host s.pftrace,stream close_everything").err,
      "");
  EXPECT_EQ(ReadFile(folder_ + "/ledger.txt"), std::string(30, 'x'));
  EXPECT_EQ(kp::ReadChromeTrace(folder_ + "/s.pftrace").events().size(), 31U);
  EXPECT_EQ(Lines(ReadFile(folder_ + "/calls.txt")).size(), 30U);
}

TEST_F(ProcessTest, SnapshotsAreNumberedAndNeverReplaced) {
  Run("host t.json,signal=USR2 snapshot_twice");
  EXPECT_EQ(OutlineOf("t.1.json"), "t.1.json");
  EXPECT_EQ(OutlineOf("t.2.json"), "t.1.json t.2.json");
  EXPECT_EQ(OutlineOf("t.json"), "t.1.json t.2.json end");
  EXPECT_THAT(kp::ReadChromeTrace(folder_).warnings(), ElementsAre(Mentions("counted twice")));
  Run("mv t.2.json t.3.json; cp t.1.json first; host t.json,signal=USR2 snapshot_twice");
  EXPECT_EQ(ReadFile(folder_ + "/t.1.json"), ReadFile(folder_ + "/first"));
}

TEST_F(ProcessTest, TheWorkingFoldersNameIsNotExpanded) {
  EXPECT_EQ(
      Run("mkdir 5%r%p%n; cd 5%r%p%n; host t.json,metrics=m.prom mark; host s.pftrace,stream mark")
          .err,
      "");
  EXPECT_THAT(Lines(Run("ls 5%r%p%n").out), ElementsAre("m.prom", "s.pftrace", "t.json"));
}

TEST_F(ProcessTest, AnOutputThatCannotBeWrittenIsReportedBeforeTheProgramRuns) {
  for (const char* value : {"no/t.json", "no/t.pftrace,stream", "metrics=no/m.prom", "file=."}) {
    EXPECT_THAT(Run(absl::StrCat("host ", value, ",table share_stdout 2>&1")).out,
                testing::MatchesRegex("keyway: cannot write [^\n]*\nbefore\n.*shared.*"));
  }
}

TEST_F(ProcessTest, ADaemonWritesSnapshotsAndItsProfile) {
  Run("host daemon.%n.json,signal=USR2 daemon | cat");  // The pipe stays open until it ends.
  EXPECT_EQ(OutlineOf("daemon.1.json"), "daemon");
  EXPECT_EQ(OutlineOf("daemon.exit.json"), "daemon");
}

TEST_F(ProcessTest, NoHelperKeepsTheProcessAlive) {
  EXPECT_EQ(Run("host t.json,ring,signal=USR2 leave_main").status, 0);
  EXPECT_EQ(OutlineOf("t.json"), "worker");
}

TEST_F(ProcessTest, AnInterruptedExportLeavesNothing) {
  EXPECT_THAT(Run("ulimit -f 100; host t.json busy").err, Mentions("too large"));
  EXPECT_THAT(Files(), ElementsAre());
  REQUIRE(Succeeds("strace -o /dev/null true"), "This needs strace, and ptrace.");
  EXPECT_EQ(Run("KEYWAY_PROFILE=t.json strace -f -o /dev/null -e inject=write:signal=KILL:when=2 "
                "$program busy")
                .status,
            128 + SIGKILL);
  EXPECT_THAT(Files(), ElementsAre());
}

TEST_F(ProcessTest, TheVariableBoundsTheMemory) {
  EXPECT_THAT(Run("host t.json,max=64k busy").err,
              Mentions("event(s) were dropped", "max= in KEYWAY_PROFILE"));
  EXPECT_EQ(Run("host t.json,ring=64k busy").err, "");
}

TEST_F(ProcessTest, ATableCoversTheWholeRunWhateverTheCap) {
  EXPECT_THAT(Run("host table,max=64k busy").err, testing::ContainsRegex("leaf .* 100000\n"));
}

TEST_F(ProcessTest, WritesThroughADanglingLink) {
  Run("mkdir real; ln -s real/t.json link.json; host link.json share_stdout");
  EXPECT_TRUE(std::filesystem::is_symlink(folder_ + "/link.json"));
  EXPECT_EQ(OutlineOf("real/t.json"), "shared");
}

TEST_F(ProcessTest, WritesOverABindMountedFile) {
  REQUIRE(Succeeds("unshare -rm true"), "This needs user namespaces.");
  const Outcome outcome =
      Run("seq 100000 >outside.json; touch t.json; unshare -rm sh -c "
          "\"mount --bind outside.json t.json && KEYWAY_PROFILE=t.json $program share_stdout\"");
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(OutlineOf("outside.json"), "shared");
  EXPECT_THAT(Files(), ElementsAre("outside.json", "t.json"));
}

TEST_F(ProcessTest, SharesStdoutWithOtherOutput) {
  EXPECT_THAT(Run("host file=/dev/stdout share_stdout; echo after").out,
              testing::MatchesRegex("before\n\\{.*\"shared\".*\\}\n*after\n"));

  std::array<int, 2> sockets{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data()), 0);
  EXPECT_EQ(Run(absl::StrCat("host file=/dev/stdout share_stdout >&", sockets[0])).err, "");
  std::string received(1 << 16, '\0');
  EXPECT_GT(read(sockets[1], received.data(), received.size()), 0);
  EXPECT_THAT(received, Mentions("before\n{", "\"shared\""));
}

TEST_F(ProcessTest, AFaultThatIsRepairedIsNoCrash) {
  const Outcome recovered = Run("host crash recover");
  EXPECT_EQ(recovered.status, 0);
  EXPECT_EQ(recovered.err, "");
  const Outcome crashed = Run("host crash recover_then_crash 2>&1 | grep -A3 'keyway: crashed'");
  EXPECT_THAT(Lines(crashed.out),
              ElementsAre(Mentions("signal 11"), testing::_, testing::_, Mentions("run, ")));
}

TEST_F(ProcessTest, ACrashIsNotHeldUpByAFullPipe) {
  EXPECT_EQ(Run("host crash full_pipe").status, 128 + SIGSEGV);
}

TEST_F(ProcessTest, TheCrashingThreadIsFirstInAShortReport) {
  const std::vector<std::string> lines = Lines(Run("host crash many_threads").err);
  ASSERT_GT(lines.size(), 1U);
  EXPECT_THAT(lines[1], Mentions("which crashed"));
  EXPECT_THAT(lines, testing::Contains("(1992 more threads)"));
  EXPECT_LT(lines.size(), 100U);
}

TEST_F(ProcessTest, ATrapIsACrash) {
  const Outcome outcome = Run("host crash trap");
  EXPECT_EQ(outcome.status, 128 + SIGTRAP);
  EXPECT_THAT(outcome.err, Mentions("crashed with signal 5", "run, "));
}

}  // namespace
