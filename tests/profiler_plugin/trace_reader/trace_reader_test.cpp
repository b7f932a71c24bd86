#include "keyway/profiler_plugin/trace_reader.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using testing::ElementsAre;

TEST(ReferenceTest, ReproducesPyTorchsTables) {
  REQUIRE(!ReferencePath("").empty(), "KEYWAY_REFERENCE_DIR is not set.");
  ASSERT_FALSE(ReferenceTraces("cpu_traces").empty());
  for (const std::string& stem : ReferenceTraces("cpu_traces")) {
    kp::SummaryOptions torch;
    torch.torch_compatible = true;
    const kp::Summary summary = kp::KeyAverages(kp::ReadChromeTrace(stem + ".json.gz"), torch);
    const std::vector<std::string> lines = Lines(ReadFile(stem + ".expected.tsv"));
    EXPECT_EQ(summary.rows().size(), lines.size() - 1) << stem;
    for (std::size_t i = 1; i < lines.size(); ++i) {
      SCOPED_TRACE(stem + ": " + lines[i]);
      const std::vector<std::string> cells = absl::StrSplit(lines[i], '\t');
      const kp::FunctionEvent row = RowNamed(summary, cells[0]);
      EXPECT_EQ(row.count, std::stoi(cells[1]));
      EXPECT_NEAR(row.self_cpu_us, std::stod(cells[2]), 0.001);
      EXPECT_NEAR(row.cpu_total_us, std::stod(cells[3]), 0.001);
      EXPECT_NEAR(row.self_cpu_percent, std::stod(cells[4]), 0.005);
      EXPECT_NEAR(row.total_cpu_percent, std::stod(cells[5]), 0.005);
    }
  }
}

TEST(ReferenceTest, GivesTheDeviceTotalsOfRealGpuTracesAlsoAfterAnExport) {
  REQUIRE(!ReferencePath("").empty(), "KEYWAY_REFERENCE_DIR is not set.");
  ASSERT_FALSE(ReferenceTraces("gpu_traces").empty());
  for (const std::string& stem : ReferenceTraces("gpu_traces")) {
    const kp::Profile profile = kp::ReadChromeTrace(stem + ".json.gz");
    EXPECT_EQ(DeviceTotalsOf(profile), ReadDeviceTotals(stem + ".device.tsv")) << stem;
    if (profile.events().size() > 10'000) continue;
    kp::ExportChromeTrace(profile, TempPath("again.json"));
    EXPECT_EQ(DeviceTotalsOf(kp::ReadChromeTrace(TempPath("again.json"))), DeviceTotalsOf(profile));
  }
}

TEST(ReaderTest, AcceptsEveryWayOfSavingOneTrace) {
  const std::string events = OpSlice("b", 2, 3) + ",\n" + OpSlice("a", 1, 9);
  const std::string plain = TraceOf({events});
  for (const std::string& text : {
           plain,
           "[" + events + ",{}]",
           "\xEF\xBB\xBF" + plain + "\r\n",
           absl::StrReplaceAll(plain, {{",", " ,\r\n\t"}, {":", " : "}}),
           R"({"x":[{"traceEvents":1},{}],"traceEvents":[)" + events + R"(],"y":[{"a":"},{"},{}]})",
           absl::StrReplaceAll(plain,
                               {{R"("tid":1)", R"("tid":"main")"}, {R"("ts":2)", R"("ts":"2.0")"}}),
           std::string(
               R"([{"ph":"E","ts":10,"pid":1,"tid":1},{"ph":"B","name":"a","ts":1,"pid":1,"tid":1},
               {"ph":"B","cat":"python_function","ts":1.5,"pid":1,"tid":1},{"ph":"E","ts":7,"pid":1,"tid":1},
               {"tid":1,"pid":1,"ts":2,"name":"b","ph":"B"},{"ph":"E","ts":5e0,"pid":1,"tid":1}])"),
       }) {
    const kp::Profile profile = ReadText(text);
    EXPECT_EQ(Outline(profile), "a(b)") << text;
    EXPECT_EQ(RowNamed(kp::KeyAverages(profile), "a").self_cpu_us, 6) << text;
    EXPECT_THAT(profile.warnings(), testing::IsEmpty());
  }
}

TEST(ReaderTest, KeepsNanosecondsWithOrWithoutABase) {
  const auto event = [](const char* ts) {
    return absl::StrCat(R"({"ph":"X","name":"a","pid":1,"tid":1,"dur":0.001,"ts":)", ts, "}");
  };
  const kp::Profile epoch =
      ReadText(TraceOf({event("1712345678901234.567"), event("1712345678901234.999 ")}));
  EXPECT_EQ(epoch.events()[0].start_ns(), 1712345678901234567);
  EXPECT_EQ(epoch.events()[1].end_ns(), 1712345678901235000);
  const kp::Profile based = ReadText(R"({"traceEvents":[)" + event("7310184159015.813") +
                                     R"(],"baseTimeNanoseconds":1790857026000000000})");
  EXPECT_EQ(based.events()[0].start_ns(), 1790857026000000000 + 7310184159015813);
}

TEST(ReaderTest, LinksThroughTheLaunchAndNeverCountsAnnotationsAsWork) {
  const kp::Profile profile = ReadText(TraceOf({
      Slice("Kernel", "k1", 50, 5, R"("correlation":4,"external id":2,"stream":"0x0")", 7),
      Slice("kernel", "k2", 55, 5, R"("correlation":4)", 7),
      Slice("gpu_user_annotation", "range", 49, 12, "", 7),
      Slice("cuda_sync", "Stream Sync", 49, 12, R"("correlation":4)", 7),
      OpSlice("right", 0, 10, R"("External id":1)"),
      OpSlice("wrong", 20, 10, R"("External id":2,"stream":3)"),
      Slice("Runtime", "cudaGraphLaunch", 1, 2, R"("correlation":4)"),
  }));
  EXPECT_EQ(Outline(profile), "right(cudaGraphLaunch k1 k2) wrong");
  EXPECT_EQ(EventNamed(profile, "k1").linked_correlation_id(), 1U);
  EXPECT_EQ(EventNamed(profile, "k1").stream(), 7);
}

TEST(ReaderTest, KeepsTheRanksOfAFolderApart) {
  ASSERT_EQ(Shell("mkdir " + TempPath("ranks")).status, 0);
  EXPECT_THAT(ErrorOf([] { kp::ReadChromeTrace(TempPath("ranks")); }), Mentions("no readable"));
  WriteTempFile("ranks/0.json", TraceOf({OpSlice("a", 0, 10), Launch("k", 1, 3)}));
  WriteTempFile("ranks/notes.txt", "not a trace");
  Shell("gzip " + WriteTempFile("ranks/1.json", TraceOf({OpSlice("b", 0, 5), Launch("k", 1, 3)})));
  EXPECT_EQ(Outline(kp::ReadChromeTrace(TempPath("ranks"))),
            "a(cudaLaunchKernel k) b(cudaLaunchKernel k)");
}

TEST(ReaderTest, IsNotFooledAtTheEdgeOfAWindow) {
  std::vector<std::string> events;
  for (int i = 0; i < 6000; ++i) {
    events.push_back(OpSlice(R"(\"},{)", i, 1, R"("x":[{},{"y":"},{"}])"));
  }
  events.push_back(OpSlice(std::string(700'000, 'n'), 7000, 1));
  std::string text = TraceOf(events);
  EXPECT_EQ(ReadText(text).events().size(), events.size());

  const std::size_t position = text.find(R"({"ph")", 400'000);
  text[position + 5] = '?';
  EXPECT_THAT(ErrorOf([&] { ReadText(text); }),
              Mentions(absl::StrCat("at byte ", position, ":"), "not valid JSON"));
}

TEST(ReaderTest, SaysWhereACutOffFileEnds) {
  const std::string text = TraceOf({OpSlice("a", 0, 1), OpSlice("b", 1, 1)});
  for (std::size_t size = 1; size < text.size(); ++size) {
    EXPECT_THAT(ErrorOf([&] { ReadText(text.substr(0, size)); }),
                Mentions(absl::StrCat("at byte ", size, ": the file is cut off")));
  }
  Shell("gzip <" + WriteTempFile("whole", text) + " | head -c -4 >" + TempPath("cut.gz"));
  EXPECT_THAT(ErrorOf([] { kp::ReadChromeTrace(TempPath("cut.gz")); }),
              Mentions("cut.gz", "cut off"));
}

TEST(ReaderTest, NamesWhatIsWrongWithAForeignFile) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "it is empty"},
      {"name,count\n", "does not start with"},
      {R"({"rows":[]})", "no \"traceEvents\""},
      {"[1,2]", "has a \"ph\""},
      {"[] []", "more after"},
      {R"([{"dur":NaN}])", "no NaN"},
      {std::string("\xFF\xFE[\0]\0", 6), "UTF-16"},
      {"[{\"name\":\"\xE9\"}]", "not UTF-8"},
      {std::string(200, '[') + std::string(200, ']'), "128 levels"},
      {std::string("\x1f\x8b\x08\0", 4) + std::string(40, '\xff'), "gzip"},
  };
  for (const auto& c : cases) EXPECT_THAT(ErrorOf([&] { ReadText(c.first); }), Mentions(c.second));
  kp::Profile profile;
  std::string error;
  EXPECT_FALSE(kp::TryReadChromeTraces({"/no/such"}, &profile, &error));
  EXPECT_THAT(error, Mentions("No such file"));
}

TEST(ReaderTest, CountsEventsThatItCannotUse) {
  const kp::Profile profile =
      ReadText(R"([{"ph":"X","ts":1},{"ph":"X","ts":1e300,"dur":1},{"ph":"E","ts":0},
      {"ph":"B","name":"open","ts":2},{"ph":"X","name":"reversed","ts":9,"dur":-4,"tid":2}])");
  EXPECT_EQ(Outline(profile), "open+ reversed");
  EXPECT_THAT(profile.warnings(), ElementsAre(Mentions("3 event(s)")));
}

}  // namespace
