// keyway-trace on a job of two ranks: devices, convert and folders. tests/interop has the report.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using testing::ElementsAre;

class CommandsTest : public testing::Test {
 protected:
  CommandsTest() {
    Shell("rm -rf " + TempPath("job") + "; mkdir " + TempPath("job"));
    WriteRank("job/a.json", 5, 60);
    WriteRank("job/b.json", 2, 20);
  }

  // Each step computes and then exchanges, and a rank that computes less waits longer.
  static void WriteRank(const std::string& name, int rank, int compute) {
    std::vector<std::string> events = {Slice("cuda_sync", "Stream Sync", 0, 1),
                                       OpSlice("whole", 0, 300, R"("Note":1)")};
    for (int step = 0; step < 3; ++step) {
      const int start = 100 * step;
      events.push_back(
          Slice("user_annotation", absl::StrCat("ProfilerStep#", 7 + step), start, 100));
      events.push_back(Launch("gemm", start + 1, compute));
      events.push_back(
          absl::StrReplaceAll(Launch("ncclDevKernel_AllReduce", start + compute - 9, 100 - compute),
                              {{R"("stream":7)", R"("stream":8)"}}));
    }
    WriteTempFile(name, absl::StrCat(R"({"distributedInfo":{"backend":"nccl","rank":)", rank,
                                     R"(},"trace_id":"t",)", TraceOf(events).substr(1)));
  }

  static Outcome Trace(const std::string& arguments) {
    return Shell("program=$PWD/profiler_plugin/cli/keyway-trace; cd " + TempPath("") +
                 "; $program " + arguments);
  }
};

TEST_F(CommandsTest, DevicesGivesEachRankAndNamesTheOneThatIsWaitedFor) {
  EXPECT_THAT(Lines(Trace("devices job --format=csv").out),
              ElementsAre(testing::StartsWith("rank,device,span_us,busy_us,idle_us,compute_us,"
                                              "communication_us,memory_us,overlapped_us,"),
                          testing::StartsWith("2,0,290,270,20,60,240,0,30,12.5"),
                          testing::StartsWith("5,0,290,270,20,180,120,0,30,25")));
  EXPECT_THAT(Trace("devices job").out, Mentions("Slowest rank: 5"));
  EXPECT_THAT(Trace("devices job --format=json").out,
              Mentions(R"({"rank": 2, "device": 0, "span_us": 290,)", R"("slowest_rank": 5)"));
  EXPECT_EQ(kp::SlowestRank(kp::DeviceTimes(kp::ReadChromeTrace(TempPath("job")))), 5);
}

TEST_F(CommandsTest, AFolderGivesOneResultHoweverManyAreReadAtOnce) {
  for (int rank = 6; rank < 20; ++rank)
    WriteRank(absl::StrCat("job/", rank, ".json"), rank, 10 + rank);
  for (const char* command : {"summary job --format=json", "flame job", "report job"}) {
    const Outcome one = Trace(absl::StrCat(command, " --jobs=1"));
    EXPECT_THAT(one.out, Mentions("whole"));
    EXPECT_EQ(Trace(absl::StrCat(command, " --jobs=5")).out, one.out);
  }
  WriteTempFile("job/10.json", "nothing");
  const Outcome failed = Trace("summary job --jobs=5");
  EXPECT_EQ(failed.status, 2);
  EXPECT_THAT(Lines(failed.err), ElementsAre(Mentions("job/10.json", "not a trace")));
}

TEST_F(CommandsTest, ATraceThatIsThereTwiceGetsAWarningFromEveryCommand) {
  Shell("gzip -k " + TempPath("job/a.json"));
  for (const char* command : {"summary job", "summary job --format=csv", "diff job job",
                              "flame job", "devices job", "report job", "convert job o.json"}) {
    const Outcome outcome = Trace(command);
    EXPECT_THAT(outcome.out + outcome.err,
                Mentions("job/a.json.gz has the same events as job/a.json"))
        << command;
  }
}

TEST_F(CommandsTest, ConvertKeepsRanksAndSaysWhatItLeavesOut) {
  const Outcome outcome = Trace("convert job/a.json a.pftrace");
  EXPECT_THAT(Lines(outcome.err), ElementsAre("Not written: slices of the category 'cuda_sync' (1)",
                                              "Not written: the argument 'Note' (1)"));
  EXPECT_EQ(Trace("convert a.pftrace a.json").err, "");
  EXPECT_THAT(ReadFile(TempPath("a.json")),
              Mentions(R"({"rank": 5, "backend": "nccl"})", R"("trace_id": "t")"));
  for (const std::string name : {"both.json.gz", "both.pftrace"}) {
    ASSERT_EQ(Trace("convert job " + name).status, 0);
    for (const std::string command : {"devices ", "summary --sort-by=name "})
      EXPECT_EQ(Trace(command + name).out, Trace(command + "job").out);
  }
}

TEST_F(CommandsTest, ConvertNamesTheArgumentsThatOnlyAScopeCouldKeep) {
  WriteTempFile(
      "odd.json",
      TraceOf(
          {OpSlice("op", 0, 9, R"("arg:id":1)"),
           R"({"ph":"X","cat":"user_annotation","name":"s","ts":1,"dur":1,"args":{"arg:on":true}})"}));
  EXPECT_THAT(Trace("convert odd.json x.json").err, Mentions("'arg:id' (1)", "'arg:on' (1)"));
}

TEST_F(CommandsTest, ConvertKeepsApartTwoRunsThatUsedTheSameIds) {
  WriteRank("job/b.json", 5, 20);
  ASSERT_EQ(Trace("convert job both.pftrace").status, 0);
  EXPECT_EQ(Trace("summary --sort-by=name both.pftrace").out,
            Trace("summary --sort-by=name job").out);
}

TEST_F(CommandsTest, ConvertCutsToStepsOrTimeAndKernelsFollowTheirLaunches) {
  for (const char* range : {"--steps=8", "--time-ms=0.1-0.2"}) {
    ASSERT_EQ(Trace(absl::StrCat("convert job/a.json cut.json ", range)).status, 0);
    const kp::Summary summary = kp::KeyAverages(kp::ReadChromeTrace(TempPath("cut.json")));
    EXPECT_EQ(summary.self_cpu_us(), 100);
    EXPECT_EQ(RowNamed(summary, "whole").device_total_us, 100);
    EXPECT_EQ(RowNamed(summary, "ProfilerStep*").count, 1);
  }
  EXPECT_THAT(Trace("convert job x.json --steps=1-2").err, Mentions("from 7 to 9"));
  EXPECT_THAT(Trace("convert job x.json --time-ms=50-").err, Mentions("It lasts 1.291 ms"));
  EXPECT_THAT(Trace("convert job x.json --time-ms=2-1").err, Mentions("not a range"));
  EXPECT_THAT(Trace("convert job x.txt").err, Mentions(".pftrace"));
  EXPECT_THAT(Trace("convert job job/a.json").err, Mentions("its own input"));
  EXPECT_THAT(Trace("report job --output=job/a.json").err, Mentions("its own input"));
}

}  // namespace
