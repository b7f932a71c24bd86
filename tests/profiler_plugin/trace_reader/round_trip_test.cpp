// Perfetto's format reads back as it was written, and summaries add up. tests/interop gives the
// same files to Perfetto itself.

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

void ExpectSameAfterWriting(const kp::Profile& profile, const char* name) {
  kp::ExportChromeTrace(profile, TempPath(name));
  const kp::Profile back = kp::ReadChromeTrace(TempPath(name));
  for (const bool torch : {false, true}) {
    const kp::SummaryOptions all{true, true, true, true, 3, torch};
    const auto sorted = [&](const kp::Profile& p) {
      std::vector<std::string> lines = Lines(kp::FormatCsv(kp::KeyAverages(p, all)));
      std::sort(lines.begin(), lines.end());
      return lines;
    };
    ASSERT_TRUE(sorted(back) == sorted(profile)) << name << ", torch_compatible " << torch;
  }
  EXPECT_EQ(back.warnings(), profile.warnings());
}

TEST(PerfettoTest, RealTracesReadBackToTheSameSummary) {
  REQUIRE(!ReferencePath("").empty(), "KEYWAY_REFERENCE_DIR is not set.");
  for (const char* folder : {"cpu_traces", "gpu_traces"}) {
    for (const std::string& stem : ReferenceTraces(folder)) {
      SCOPED_TRACE(stem);
      if (ReadFile(stem + ".json.gz").size() < 1'000'000)
        ExpectSameAfterWriting(kp::ReadChromeTrace(stem + ".json.gz"), "real.pftrace");
    }
  }
}

TEST(PerfettoTest, SoDoRandomHeapsOfOverlappingEvents) {
  std::mt19937 random(14);
  for (int round = 0; round < 100; ++round) {
    std::vector<std::string> events;
    for (int i = 0; i < 30; ++i) {
      const auto pick = [&](int count) { return static_cast<int>(random() % count); };
      const char* const category = std::vector{"cpu_op", "user_annotation", "python_function",
                                               "cuda_runtime", "kernel"}[pick(5)];
      const std::string args = absl::StrCat(R"("correlation":)", pick(6), R"(,"External id":)",
                                            pick(3), R"(,"Overload name":"[x","grid":[1,null])");
      // No two events have both their times in common, since then either could be the parent.
      events.push_back(Slice(category, std::string(1, static_cast<char>('a' + pick(3))),
                             (40 * pick(9)) - 50, (40 * pick(5)) + i, args, pick(2)));
    }
    SCOPED_TRACE(TraceOf(events));
    for (const char* name : {"heap.json", "heap.pftrace"})
      ASSERT_NO_FATAL_FAILURE(ExpectSameAfterWriting(ReadText(TraceOf(events)), name));
  }
}

TEST(PerfettoTest, KeepsEveryFieldAndIsMuchSmaller) {
  std::vector<std::string> events;
  for (int i = 0; i < 2000; ++i) {
    events.push_back(OpSlice(
        "aten::mm", 10 * i, 9,
        absl::StrCat(R"("External id":)", i + (i / 500),
                     R"(,"Dispatch key":"CPU","Input Dims":[[2,3]],"Input type":["float"])")));
  }
  events.push_back(
      R"({"ph":"i","name":"[memory]","pid":9,"tid":1,"ts":3,"args":{"Bytes":-8,"Addr":64,"Device Id":1,"Device Type":1}})");
  events.push_back(Slice("user_annotation", std::string(300, 'n'), 1, 1,
                         R"("Is graph":true,"Graph id":4,"finished":false)"));
  const kp::Profile profile = ReadText(TraceOf(events));
  for (const char* name : {"all.json", "all.pftrace", "all.pftrace.gz"})
    kp::ExportChromeTrace(profile, TempPath(name));
  EXPECT_GE(ReadFile(TempPath("all.json")).size(), 4 * ReadFile(TempPath("all.pftrace")).size());
  kp::ExportChromeTrace(kp::ReadChromeTrace(TempPath("all.pftrace.gz")), TempPath("back.json"));
  EXPECT_TRUE(ReadFile(TempPath("back.json")) == ReadFile(TempPath("all.json")));
}

kp::Summary OfDurations(int first, int last) {
  std::vector<std::string> events = {OpSlice(absl::StrCat("only", first), -9, 1)};
  for (int i = last; i >= first; --i)
    events.push_back(OpSlice("op", 2000 * i, i) + "," + Launch("k", 2000 * i, 2 * i));
  return kp::KeyAverages(ReadText(TraceOf(events)));
}

TEST(PercentileTest, AreExactAndCanBeShownAndSortedBy) {
  const kp::Summary summary = OfDurations(1, 1000);
  const kp::FunctionEvent op = RowNamed(summary, "op");
  EXPECT_EQ(std::tie(op.cpu_min_us, op.cpu_p50_us, op.cpu_p90_us, op.cpu_p99_us, op.cpu_max_us),
            std::tuple(1, 500, 900, 990, 1000));
  EXPECT_EQ(std::tie(op.device_min_us, op.device_p50_us, op.device_max_us),
            std::tuple(2, 1000, 2000));
  EXPECT_THAT(kp::FormatTable(summary), Not(Mentions("p99")));
  EXPECT_THAT(kp::FormatTable(summary, {"cpu_p99_us", 1}),
              testing::ContainsRegex("CPU p99.*CUDA p50.* op .*990.000us"));
}

TEST(PercentileTest, AreWithinOnePercentForManyEvents) {
  const kp::FunctionEvent op = RowNamed(OfDurations(1, 3000), "op");
  EXPECT_EQ(std::tie(op.cpu_min_us, op.cpu_max_us), std::tuple(1, 3000));
  EXPECT_NEAR(op.cpu_p50_us, 1500, 15);
  EXPECT_NEAR(op.device_p99_us, 5940, 59);
}

TEST(PercentileTest, SummariesAddUpAsTheirProfilesWould) {
  kp::Summary sum;
  for (int first = 1; first < 1000; first += 200) sum += OfDurations(first, first + 199);
  const kp::FunctionEvent added = RowNamed(sum, "op");
  const kp::FunctionEvent whole = RowNamed(OfDurations(1, 1000), "op");
  const auto exact = [](const kp::FunctionEvent& r) {
    return std::tie(r.count, r.self_cpu_us, r.device_total_us, r.cpu_avg_us, r.cpu_min_us,
                    r.device_max_us, r.self_device_percent);
  };
  EXPECT_EQ(exact(added), exact(whole));
  EXPECT_NEAR(added.cpu_p50_us, 500, 5);
  EXPECT_NEAR(added.device_p99_us, 1980, 19.8);
  EXPECT_EQ(sum.rows().size(), 3U + 5);
  EXPECT_EQ(RowNamed(sum += sum, "only1").cpu_p90_us, 1);

  kp::SummaryOptions torch;
  torch.torch_compatible = true;
  EXPECT_THAT(
      ErrorOf([&] { sum += kp::KeyAverages(ReadText(TraceOf({OpSlice("a", 0, 1)})), torch); }),
      Mentions("torch_compatible"));
}

}  // namespace
