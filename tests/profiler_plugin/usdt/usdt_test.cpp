// The probes, as real tracers see them.

#include <unistd.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/shell.h"

namespace {

using testing::ContainsRegex;

constexpr const char* kProgram = "tests/profiler_plugin/usdt/probed_program";

// Links the program again in each way that users do, and calls `check(binary, program)`. The binary
// is the file that has the probes.
template <class Check>
void ForEachWayToLink(Check check) {
  for (const std::string linker : {"bfd", "gold", "lld", "mold"}) {
    REQUIRE(Succeeds("command -v ld." + linker), "This needs " + linker + ".");
    for (const bool is_shared : {false, true}) {
      SCOPED_TRACE(absl::StrCat(linker, is_shared ? ", shared" : ""));
      const std::string program = TempPath("probed");
      const std::string binary = is_shared ? TempPath("libprobed.so") : program;
      const Outcome link = Shell(absl::StrCat(
          "g++ -fuse-ld=", linker, is_shared ? " -shared" : "",
          linker == "bfd" ? "" : " -Wl,--icf=all", " -Wl,--gc-sections,-z,relro,-z,now -o ", binary,
          " $(cat tests/profiler_plugin/usdt/link_line.txt) && strip ", binary,
          is_shared ? absl::StrCat(" && g++ ", binary, " -o ", program) : ""));
      ASSERT_EQ(link.status, 0) << link.err;
      check(binary, program);
    }
  }
}

class BpftraceTest : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE(geteuid() == 0 && Succeeds("bpftrace -e 'BEGIN { exit() }'"),
            "This needs bpftrace, and root.");
  }

  // Attaches to the program while it is running, lets it go on, and returns what bpftrace printed.
  static std::string Attach(const std::string& script, const std::string& program = kProgram) {
    const Outcome outcome = Shell(absl::StrCat(
        "go=", TempPath("go"), "; rm -f $go $go.log; ", program, " $go & pid=$!; sleep 0.2\n",
        "BPFTRACE_STRLEN=100 timeout 60 bpftrace -p $pid ", script, " >$go.log 2>&1 & tracer=$!\n",
        // It says "Attaching" a moment before it has.
        "until grep -q . $go.log; do sleep 0.05; done; sleep 1.5; touch $go; wait $pid || exit\n",
        "wait $tracer; cat $go.log"));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }
};

TEST_F(BpftraceTest, ReadsExactCountsValuesAndTypes) {
  EXPECT_THAT(
      Attach(R"(-e '
      usdt:*:keyway:operator_start { @starts[str(arg0), arg1] = count(); }
      usdt:*:keyway:operator_start /arg1 == 3/ {
        @by = sum(*(int64*)*(uint64*)(arg2 + 8));
        @rows = sum(*(int64*)*(uint64*)arg2);
        @types[str(*(uint64*)arg3, 20), str(*(uint64*)(arg3 + 8), 20)] = count();
        @mode[str(*(uint64*)*(uint64*)(arg2 + 16))] = count(); }
      usdt:*:keyway:operator_start /arg1 == 20/ {
        @last[str(*(uint64*)(arg3 + 19 * 8))] = *(int64*)*(uint64*)(arg2 + 18 * 8); }
      usdt:*:keyway:scope_start { @scope[str(arg0)] = arg1; }')"),
      Mentions("@starts[p::scale, 3]: 100", "@starts[p::wide, 20]: 1", "@starts[p::fails, 0]: 1",
               "@by: 5050", "@rows: 200", "@types[Tensor, int64_t]: 100", "@mode[cold]: 100",
               "@last[double]: 18", "@scope[graph_4_main]: 4"));
}

TEST_F(BpftraceTest, TheEndsWorkAloneAndFollowAThrow) {
  EXPECT_THAT(
      Attach(
          "-e 'usdt:*:keyway:operator_end, usdt:*:keyway:scope_end { @[str(arg0)] = count(); }'"),
      Mentions("@[p::scale]: 100", "@[p::fails]: 1", "@[graph_4_main]: 1"));
}

TEST_F(BpftraceTest, TheScriptsWork) {
  const std::string scripts = "profiler_plugin/usdt/scripts/";
  EXPECT_THAT(Attach(scripts + "top.bt"), Mentions("@calls[p::scale]: 100", "@total_ns[p::wide]"));
  EXPECT_THAT(Attach(scripts + "latency.bt"), Mentions("@latency_us[p::wide]", "@@@"));
  EXPECT_THAT(Attach(scripts + "args.bt p::scale"),
              Mentions(R"(p::scale(self=float[2, 3], by=100, mode="cold"))"));
  EXPECT_THAT(Attach(scripts + "slow.bt 15000"), ContainsRegex("p::wide took [0-9]+ us"));
}

TEST_F(BpftraceTest, EachProbeFiresWhicheverStartsFirst) {
  ForEachWayToLink([](const std::string& binary, const std::string& program) {
    std::string script;
    for (const char* probe :
         {"operator_start", "operator_args", "operator_end", "scope_start", "scope_end"}) {
      absl::StrAppend(&script, "usdt:", binary, ":keyway:", probe, " { @", probe,
                      " = count(); }\n");
    }
    // One process is running before the tracer attaches, and the other starts afterwards.
    const Outcome outcome = Shell(absl::StrCat(
        "go=", TempPath("go"), "; rm -f $go $go.log; ", program, " $go & pid=$!; sleep 0.1\n",
        "timeout 60 bpftrace -e '", script,
        "interval:ms:50 { printf(\"ready\\n\"); }' >$go.log & tracer=$!\n",
        "until grep -q ready $go.log; do kill -0 $tracer && sleep 0.05 || exit; done\n",
        "touch $go; wait $pid; ", program, "; kill $tracer; wait $tracer; grep @ $go.log"));
    EXPECT_THAT(Lines(outcome.out), testing::UnorderedElementsAre(
                                        "@operator_start: 204", "@operator_args: 204",
                                        "@operator_end: 204", "@scope_start: 2", "@scope_end: 2"))
        << outcome.err;
  });
}

TEST(GdbTest, StopsAtEachProbeOfEachLinkersStrippedOutput) {
  REQUIRE(Succeeds("gdb -batch -ex run /bin/true | grep -q 'exited normally'"),
          "This needs gdb, and ptrace.");
  ForEachWayToLink([](const std::string& binary, const std::string& program) {
    EXPECT_EQ(Shell("readelf -n " + binary + " | grep -c 'Provider: keyway'").out, "5\n");
    EXPECT_THAT(Shell("readelf -n " + binary).out,
                testing::Not(ContainsRegex("@[^%x]")));  // Registers.
    EXPECT_THAT(
        Shell("gdb -batch -x tests/profiler_plugin/usdt/probes.gdb " + program).out,
        Mentions("scope graph_4_main 4\n", "start p::scale 3 1 int64_t\n",
                 "args self=float[2, 3], by=1,", "end p::scale\n", "scope end graph_4_main\n"));
  });
}

TEST(GdbTest, TheEnvironmentForcesTheProbesOn) {
  REQUIRE(Succeeds("gdb -batch -ex run /bin/true | grep -q 'exited normally'"),
          "This needs gdb, and ptrace.");
  // An ordinary breakpoint raises no semaphore.
  const std::string command =
      absl::StrCat(" gdb -batch -ex 'break OperatorEnd' -ex run ", kProgram);
  EXPECT_THAT(Shell(command).out, Mentions("exited normally"));
  EXPECT_THAT(Shell("KEYWAY_USDT_FORCE=1" + command).out, Mentions("Breakpoint 1, "));
}

}  // namespace
