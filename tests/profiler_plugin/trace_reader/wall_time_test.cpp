// Wall times, and the places of events, in traces whose times are exact.

#include <string>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/tests/profiler_plugin/trace_reader/lanes.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

TEST(PlacesTest, WithoutPythonScopesAreModulesAndBackwardFollowsForward) {
  kp::SummaryOptions options;
  options.group_by_module = options.group_by_label = options.group_by_rank = true;
  const kp::Summary summary = Summarize(
      {ScopeSlice("net", 0, 50), Slice("user_annotation", "layer", 5, 30, R"("arg:label":"first")"),
       OpSlice("mm", 10, 10, R"("Sequence number":3,"Fwd thread id":0)"),
       OpSlice("MmBackward0", 60, 30, R"("Sequence number":3,"Fwd thread id":1)"),
       OpSlice("t", 65, 5), OpSlice("loose", 95, 5)},
      options);
  for (const char* name : {"mm", "MmBackward0", "t"}) {
    EXPECT_EQ(RowNamed(summary, name).module, "net.layer") << name;
    EXPECT_EQ(RowNamed(summary, name).label, "first") << name;
  }
  EXPECT_EQ(RowNamed(summary, "loose").module, "");
  EXPECT_EQ(RowNamed(summary, "loose").rank, 0);
  EXPECT_THAT(kp::FormatTable(summary),
              Mentions("Wall time: 100.000us, of which at least 55.000us is in no operator"));
}

TEST(WallTimeTest, StepsThatWereNotRecordedAreNoPartOfIt) {
  const kp::Explanation explanation = kp::Explain(
      ReadText(TraceOf({ScopeSlice("ProfilerStep#2", 0, 100), OpSlice("a", 0, 90),
                        ScopeSlice("ProfilerStep#7", 9000, 100), OpSlice("a", 9000, 90)})));
  EXPECT_EQ(explanation.wall_us, 200);
  EXPECT_EQ(explanation.summary.wall_us(), 200);
  EXPECT_EQ(explanation.summary.outside_operators_us(), 20);
}

TEST(WallTimeTest, ADiffFailsOnTimeBetweenTheSameOperators) {
  const std::string before =
      WriteTempFile("before.json", TraceOf({OpSlice("a", 0, 100), OpSlice("a", 110, 100)}));
  const std::string after =
      WriteTempFile("after.json", TraceOf({OpSlice("a", 0, 100), OpSlice("a", 2000, 100)}));
  const Outcome outcome =
      Shell("profiler_plugin/cli/keyway-trace diff --threshold=50 " + before + " " + after);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out,
              Mentions("Wall time: 210.000us -> 2.100ms", "In no operator: 10.000us -> 1.900ms"));
}

TEST(WallTimeTest, ADiffPassesWhenAnotherThreadGetsFaster) {
  const auto trace = [](const char* name, int loading_us) {
    return WriteTempFile(name, TraceOf({ScopeSlice("ProfilerStep#1", 0, 100), OpSlice("a", 0, 10),
                                        Slice("cpu_op", "load", 0, loading_us, "", 2)}));
  };
  const Outcome outcome = Shell("profiler_plugin/cli/keyway-trace diff --threshold=10 " +
                                trace("slow.json", 85) + " " + trace("fast.json", 20));
  EXPECT_EQ(outcome.status, 0) << outcome.out;
}

TEST(WallTimeTest, WhatRunsSideBySideCountsOnce) {
  const auto step = [](int start, int thread) {
    return Slice("user_annotation", "ProfilerStep#1", start, 100, "", thread);
  };
  EXPECT_EQ(Summarize({step(0, 1), step(10, 2)}).wall_us(), 110);
  std::string files;
  for (const int start : {0, 10, 500})
    files += " " + WriteTempFile(absl::StrCat("from", start, ".json"), TraceOf({step(start, 1)}));
  EXPECT_THAT(Shell("profiler_plugin/cli/keyway-trace summary" + files).out,
              Mentions("Wall time: 210.000us"));
}

TEST(WallTimeTest, ItHasPythonsTimeAndTheDevices) {
  EXPECT_EQ(
      Summarize({Slice("python_function", "a.py(1): f", 0, 900), OpSlice("a", 5, 10)}).wall_us(),
      900);
  EXPECT_EQ(Summarize({OpSlice("a", 0, 10), Launch("k", 1, 50)}).wall_us(), 1051);
  EXPECT_EQ(Summarize({ScopeSlice("ProfilerStepHook", 0, 1), OpSlice("a", 5, 10)}).wall_us(), 15);
}

}  // namespace
