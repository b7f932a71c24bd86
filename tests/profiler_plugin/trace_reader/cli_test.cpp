#include <string>
#include <vector>

#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/traces.h"

namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::StartsWith;

class CliTest : public testing::Test {
 protected:
  CliTest() {
    WriteTempFile("before.json",
                  TraceOf({OpSlice("mm", 0, 100), Launch("gemm", 1, 40), OpSlice("mm", 5, 10),
                           OpSlice("old", 200, 5), OpSlice("relu", 300, 20)}));
    WriteTempFile("after.json",
                  TraceOf({OpSlice("mm", 0, 100), Launch("gemm", 1, 50), OpSlice("mm", 5, 10),
                           OpSlice("new", 200, 7), OpSlice("relu", 300, 10)}));
  }

  // From the folder of the two traces, unless `setup` goes elsewhere.
  static Outcome Trace(const std::string& arguments, const std::string& setup = "") {
    return Shell("program=$PWD/profiler_plugin/cli/keyway-trace; cd " + TempPath("") + "; " +
                 setup + " $program " + arguments);
  }
};

TEST_F(CliTest, SummarizesInEachFormat) {
  EXPECT_THAT(Trace("summary before.json after.json").out,
              Mentions("Self CUDA time total: 90.000us"));
  EXPECT_THAT(Trace("summary --format=json - <" + TempPath("before.json")).out,
              Mentions(R"({"name": "gemm", "kind": "device", "count": 1,)",
                       R"("self_device_percent": 100,)"));
  EXPECT_THAT(
      Lines(
          Trace(
              "summary before.json --format csv --sort-by=name --limit=2 --group-by=thread,stack:3")
              .out),
      ElementsAre(StartsWith("name,kind"), StartsWith("cudaLaunchKernel,runtime"),
                  StartsWith("gemm,device")));
  EXPECT_THAT(Trace("summary before.json --format=csv").out, Mentions("mm,operator,2,99,100,"));
  EXPECT_THAT(Trace("summary before.json --format=csv --torch-compatible").out,
              Mentions("mm,operator,2,99,110,"));
}

TEST_F(CliTest, DiffSaysWhatChangedAndTheThresholdSetsTheStatus) {
  const Outcome outcome = Trace("diff before.json after.json");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out,
              ContainsRegex("gemm +slower +40.000us +50.000us +\\+10.000us +\\+25.00%.*"
                            "relu +faster.*new +appeared.*old +vanished"));
  EXPECT_EQ(Trace("diff before.json after.json --threshold=24 --min-us=8").status, 1);
  EXPECT_EQ(Trace("diff before.json after.json --threshold=25 --min-us=8").status, 0);
  EXPECT_EQ(Trace("diff before.json after.json --threshold=1 --min-us=11").status, 0);
  EXPECT_THAT(Trace("diff before.json before.json --threshold=0").out,
              StartsWith("No row changed."));
}

TEST_F(CliTest, TheThresholdIgnoresNoiseAndCountsANewRow) {
  const auto status_of = [](const std::vector<std::string>& after,
                            const std::string& options = "") {
    WriteTempFile("a.json", TraceOf({OpSlice("mm", 0, 10'000), OpSlice("view", 20'000, 2)}));
    WriteTempFile("b.json", TraceOf(after));
    return Trace("diff a.json b.json --threshold=5 " + options).status;
  };
  const std::string mm = OpSlice("mm", 0, 10'000);
  EXPECT_EQ(status_of({mm, OpSlice("view", 20'000, 50)}), 0);
  EXPECT_EQ(status_of({mm, OpSlice("view", 20'000, 50)}, "--min-us=0"), 1);
  EXPECT_EQ(status_of({mm, OpSlice("view", 20'000, 200)}), 1);
  EXPECT_EQ(status_of({mm, OpSlice("copy", 20'000, 50)}), 0);
  EXPECT_EQ(status_of({mm, OpSlice("copy", 20'000, 200)}), 1);
}

TEST_F(CliTest, GoesToTheUsersFolderOnlyUnderBazelRun) {
  const std::string as_bazel =
      "d=keyway-trace.runfiles/_main; mkdir -p $d; cd $d; BUILD_WORKING_DIRECTORY=" + TempPath("");
  EXPECT_EQ(Trace("summary before.json", as_bazel).status, 0);
  EXPECT_EQ(Trace("summary before.json", "BUILD_WORKING_DIRECTORY=/").status, 0);
}

TEST_F(CliTest, FoldsStacks) {
  EXPECT_THAT(Trace("flame before.json").out, Mentions("mm;mm 10000\n"));
  EXPECT_EQ(Trace("flame --device before.json").out, "mm;gemm 40000\n");
}

TEST_F(CliTest, TakesEverySpellingOfAnOption) {
  const std::string expected = Trace("summary before.json --sort-by=name --limit=-1").out;
  EXPECT_THAT(expected, Mentions("relu"));
  for (const char* arguments :
       {"--sort-by name --limit -1 before.json", "--sort-by=count --sort-by=name -- before.json",
        "--torch-compatible=false before.json --sort-by name"}) {
    EXPECT_EQ(Trace(std::string("summary ") + arguments).out, expected) << arguments;
  }
  // A file may have the name of a command.
  EXPECT_EQ(Trace("summary diff --sort-by=name", "cp before.json diff;").out, expected);
  EXPECT_THAT(Trace("diff before.json -- -b.json", "cp before.json ./-b.json;").out,
              StartsWith("No row changed."));
  EXPECT_THAT(Trace("convert --help").out, Mentions("--steps", "--time-ms"));
}

TEST_F(CliTest, AMistakeGetsOneLineAndStatusTwo) {
  for (const char* arguments :
       {"", "sumary x", "summary", "summary missing.json", "diff before.json",
        "summary before.json --format=xml", "summary before.json --threshold=1",
        "summary before.json --limit=many", "summary before.json --sort-by=x",
        "summary before.json --group-by=x", "diff a b --threshold=nan",
        "summary before.json --flagfile=x", "report --output= after.json before.json",
        "diff before.json after.json --threshold ''", "summary before.json >/dev/full"}) {
    const Outcome outcome = Trace(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(Lines(outcome.err), ElementsAre(StartsWith("keyway"))) << arguments;
  }
  EXPECT_THAT(Trace("--help").out, StartsWith("Usage:"));
}

}  // namespace
