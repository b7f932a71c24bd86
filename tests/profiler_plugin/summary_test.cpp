#include "keyway/profiler_plugin/summary.h"

#include <string>
#include <utility>
#include <vector>

#include "keyway/support/text.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using testing::DoubleEq;
using testing::ElementsAre;

kp::Summary Averages(const std::vector<std::string>& events,
                     const kp::SummaryOptions& options = {}) {
  return kp::KeyAverages(ReadText(TraceOf(events)), options);
}

std::vector<double> Times(const kp::FunctionEvent& row) {
  return {static_cast<double>(row.count), row.self_cpu_us, row.cpu_total_us, row.self_cpu_percent,
          row.total_cpu_percent};
}

kp::SummaryOptions With(bool kp::SummaryOptions::* option) {
  kp::SummaryOptions options;
  options.*option = true;
  return options;
}

const std::vector<std::string> kNested = {
    OpSlice("linear", 0, 100), OpSlice("mm", 10, 60),   Launch("gemm", 20, 30),
    Launch("bias", 80, 10),    OpSlice("mm", 200, 100), Slice("kernel", "stray", 0, 10)};

TEST(SummaryTest, PercentagesAreDataOnEveryRow) {
  const kp::Summary summary = Averages(kNested);
  EXPECT_EQ(summary.self_cpu_us(), 200);
  EXPECT_EQ(summary.self_device_us(), 50);
  const kp::FunctionEvent linear = RowNamed(summary, "linear");
  EXPECT_THAT(Times(linear), ElementsAre(1, 39, 100, DoubleEq(19.5), 50));
  EXPECT_THAT(Times(RowNamed(summary, "mm")), ElementsAre(2, 159, 160, DoubleEq(79.5), 80));
  EXPECT_EQ(linear.self_device_percent, 20);
  EXPECT_EQ(linear.total_device_percent, 80);
  EXPECT_EQ(RowNamed(summary, "gemm").self_device_percent, 60);
  EXPECT_EQ(RowNamed(summary, "gemm").cpu_total_us, 0);

  const kp::Summary singles = kp::FunctionEvents(ReadText(TraceOf(kNested)));
  EXPECT_EQ(singles.rows().size(), 8U);
  EXPECT_THAT(Times(RowNamed(singles, "mm")), ElementsAre(1, 59, 60, DoubleEq(29.5), 30));
  EXPECT_EQ(RowNamed(singles, "mm").total_device_percent, 60);
}

TEST(SummaryTest, AZeroDenominatorGivesZero) {
  const kp::FunctionEvent row = Averages({OpSlice("instant", 5, 0)}).rows().at(0);
  EXPECT_THAT(Times(row), ElementsAre(1, 0, 0, 0, 0));
  EXPECT_EQ(row.total_device_percent, 0);
  EXPECT_EQ(kp::FormatTable(kp::KeyAverages(kp::Profile())), "No events were recorded.\n");
}

TEST(SummaryTest, RecursionIsCountedOnceUnlessPyTorchsRulesAreAskedFor) {
  const auto torch = With(&kp::SummaryOptions::torch_compatible);
  const std::vector<std::string> chain = {OpSlice("f", 0, 100), OpSlice("f", 10, 80),
                                          OpSlice("f", 20, 30)};
  EXPECT_THAT(Times(Averages(chain).rows().at(0)), ElementsAre(3, 100, 100, 100, 100));
  EXPECT_THAT(Times(Averages(chain, torch).rows().at(0)), ElementsAre(1, 100, 100, 100, 100));

  const std::vector<std::string> fork = {OpSlice("f", 0, 100), OpSlice("f", 10, 20),
                                         OpSlice("f", 40, 30), OpSlice("aten::is_leaf", 80, 10)};
  EXPECT_THAT(Times(Averages(fork).rows().at(0)), ElementsAre(3, 90, 100, 90, 100));
  EXPECT_THAT(Times(Averages(fork, torch).rows().at(0)), ElementsAre(3, 100, 150, 100, 150));
  EXPECT_EQ(RowNamed(Averages(kNested, torch), "linear").total_device_percent, 20);
}

TEST(SummaryTest, GroupsByWhatIsAskedFor) {
  const std::vector<std::string> events = {
      OpSlice("f", 0, 1, R"("Overload name":"out","Call stack":"a;b")"),
      OpSlice("f", 2, 1, R"("Input Dims":[[2,3],[]],"Input type":["float",""],"Call stack":"a;c")"),
      Slice("cpu_op", "f", 2, 1, R"("Call stack":"a")", 2),
      Slice("user_annotation", "graph_7_g", 4, 9, R"("Is graph":true,"Graph id":7)"),
      OpSlice("f", 5, 1, R"("Call stack":"a")")};
  using Options = kp::SummaryOptions;
  EXPECT_EQ(Averages(events).rows().size(), 2U);
  EXPECT_EQ(Averages(events, With(&Options::group_by_overload)).rows().at(0).overload, "out");
  EXPECT_EQ(Averages(events, With(&Options::group_by_shapes)).rows().at(1).shapes, "[[2, 3], []]");
  EXPECT_EQ(Averages(events, With(&Options::group_by_thread)).rows().at(1).thread_id, 2);
  EXPECT_EQ(Averages(events, With(&Options::group_by_graph)).rows().at(2).graph_id, 7);
  Options by_stack;
  by_stack.group_by_stack = 1;
  EXPECT_EQ(Averages(events, by_stack).rows().size(), 2U);
  by_stack.group_by_stack = 2;
  EXPECT_THAT(Averages(events, by_stack).rows().at(1).stack, ElementsAre("a", "c"));
}

TEST(SummaryTest, SortsByOurNamesAndPyTorchs) {
  kp::Summary summary = Averages(kNested);
  for (const auto& [column, first] : {std::pair("self_cpu_us", "mm"),
                                      {"name", "bias"},
                                      {"cuda_time_total", "linear"},
                                      {"count", "mm"}}) {
    summary.SortBy(column);
    EXPECT_EQ(summary.rows()[0].name, first) << column;
  }
  EXPECT_THAT(ErrorOf([&] { summary.SortBy("speed"); }), Mentions("'speed'", "self_cpu_us"));
}

TEST(FormatTest, PrintsPyTorchsColumnsFromTheRowsOwnNumbers) {
  const kp::Summary summary = Averages({OpSlice("outer", 0, 3'000'000), OpSlice("inner", 0, 1500)});
  const std::string rule =
      "------------  ------------  ------------  ------------  ------------  "
      "------------  ------------";
  EXPECT_THAT(Lines(kp::FormatTable(summary, {"self_cpu_us", 1})),
              ElementsAre(rule,
                          "        Name    Self CPU %      Self CPU   CPU total %     CPU total  "
                          "CPU time avg    # of Calls",
                          rule,
                          "       outer        99.95%        2.998s       100.00%        3.000s    "
                          "    3.000s             1",
                          rule, "Self CPU time total: 3.000s",
                          "Wall time: 3.000s, of which at least 0.000us is in no operator",
                          "Rows not shown: 1"));
  EXPECT_THAT(kp::FormatTable(Averages(kNested)),
              Mentions("Self CUDA %", "CUDA time avg", "Self CUDA time total: 50.000us"));
}

TEST(FormatTest, ALimitOfZeroGivesNoRows) {
  const kp::Summary summary = kp::KeyAverages(ReadText(TraceOf({OpSlice("mm", 0, 1)})));
  EXPECT_EQ(Lines(kp::FormatCsv(summary, {"", 0})).size(), 1U);
  EXPECT_EQ(Lines(kp::FormatCsv(summary, {"", -1})).size(), 2U);
}

TEST(FormatTest, LongNamesStayApartAndColumnsLineUp) {
  const std::string side(80, 'x');
  const std::vector<std::string> lines = Lines(kp::FormatTable(
      Averages({OpSlice(side + "A" + side, 0, 1), OpSlice(side + "B" + side, 1, 1),
                OpSlice(side + "C", 2, 1),
                OpSlice("日本語のとても長い名前日本語のとても長い名前日本語のとても長い名前", 3, 1),
                OpSlice(R"(größe\u001b[2J\n)", 4, 1)})));
  ASSERT_EQ(lines.size(), 11U);
  for (int i = 0; i < 9; ++i) {
    EXPECT_EQ(keyway::support::DisplayWidth(lines[i]), 55U + (6 * 14)) << lines[i];
  }
  EXPECT_NE(lines[3], lines[4]);
  EXPECT_THAT(lines[5], Mentions("...", "xC  "));
  EXPECT_THAT(lines[7], Mentions(R"(größe\x1b[2J\n)"));
}

TEST(FormatTest, CsvAndJsonKeepTextAsText) {
  const kp::Summary summary =
      Averages({OpSlice(R"(=cmd(\"a\",1))", 0, 3), OpSlice(R"( -2\u001b)", 3, 1)});
  EXPECT_THAT(Lines(kp::FormatCsv(summary)),
              ElementsAre(testing::StartsWith("name,kind,count,self_cpu_us,"),
                          testing::StartsWith(R"x("'=cmd(""a"",1)",operator,1,3,3,3,75,75,)x"),
                          testing::StartsWith(R"(' -2\x1b,operator)")));
  EXPECT_THAT(
      kp::FormatJson(summary),
      Mentions(R"x({"name": "=cmd(\"a\",1)", "kind": "operator", "count": 1,)x", R"(" -2\u001b")",
               R"("self_cpu_percent": 75,)", R"("totals": {"self_cpu_us": 4,)"));
}

TEST(FormatTest, FoldedStacksHaveALimitOnTheirDepth) {
  std::vector<std::string> events;
  events.reserve(1000);
  for (int i = 0; i < 1000; ++i) events.push_back(OpSlice("f", i, 2 * (1000 - i)));
  const std::vector<std::string> lines = Lines(kp::FormatFoldedStacks(ReadText(TraceOf(events))));
  ASSERT_EQ(lines.size(), 256U);
  EXPECT_THAT(lines.back(), testing::EndsWith(";f 1490000"));
}

TEST(FormatTest, FoldedStacksAddUpToTheTotals) {
  const kp::Profile profile = ReadText(TraceOf(kNested));
  EXPECT_THAT(Lines(kp::FormatFoldedStacks(profile)),
              ElementsAre("linear 39000", "linear;cudaLaunchKernel 1000", "linear;mm 59000",
                          "linear;mm;cudaLaunchKernel 1000", "mm 100000"));
  EXPECT_THAT(Lines(kp::FormatFoldedStacks(profile, kp::StackMetric::kDeviceTime)),
              ElementsAre("linear;bias 10000", "linear;mm;gemm 30000", "stray 10000"));
  EXPECT_EQ(kp::FormatFoldedStacks(
                ReadText(TraceOf({OpSlice(R"(a;b\n)", 0, 1, R"("Call stack":"f;main")")}))),
            "main;f;a:b\\n 1000\n");
}

}  // namespace
