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

  const std::string folder_ =
      TempPath(testing::UnitTest::GetInstance()->current_test_info()->name());
};

TEST_F(ProcessTest, ASignalWritesTheProfileAndThenEndsTheProcess) {
  for (const auto& [scenario, signal] :
       {std::pair("interrupt", SIGINT), {"terminate", SIGTERM}, {"terminate_in_malloc", SIGTERM}}) {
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

TEST_F(ProcessTest, AForkSaysSoIfItHasNoFileOfItsOwn) {
  EXPECT_THAT(Lines(Run("host t.json fork_twice").err),
              ElementsAre(Mentions("Put %p"), Mentions("Put %p")));
  EXPECT_EQ(OutlineOf("t.json"), "parent");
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
  EXPECT_THAT(Run("host table,max=64k busy").err,
              Mentions("event(s) were dropped", "max= in KEYWAY_PROFILE"));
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
