#include <filesystem>
#include <regex>
#include <stdexcept>
#include <string>
#include <thread>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/profiler_plugin/trace_reader.h"
#include "keyway/tests/docs/manual.inc"
#include "keyway/tests/testing/shell.h"

namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

const Tensor kVector{{kCpu}, {5}};
const Tensor kMatrix{{kCpu, kAutograd}, {2, 3}};

void Add() { add(kMatrix, kMatrix); }

// True every other time, so that a loop has one turn.
bool AddOnce() {
  static bool goes_on = false;
  goes_on = !goes_on;
  if (goes_on) Add();
  return goes_on;
}

std::string CountsIn(const kp::Profile& profile) {
  std::string counts;
  for (const kp::FunctionEvent& row : kp::KeyAverages(profile).rows())
    counts += row.name + " " + std::to_string(row.count) + "\n";
  return counts;
}

// The examples write to the current folder.
class DocsFilesTest : public testing::Test {
 protected:
  DocsFilesTest() { std::filesystem::current_path(testing::TempDir()); }
  ~DocsFilesTest() override { std::filesystem::current_path(first_folder_); }

 private:
  const std::filesystem::path first_folder_ = std::filesystem::current_path();
};

TEST(DocsTest, TheWholeProgramsRun) {
  EXPECT_THAT(Shell("tests/docs/readme_program").out, ContainsRegex("nn::add +100.00%"));
  EXPECT_EQ(Shell("tests/docs/c_program").out, "49\n");
}

TEST(DocsTest, EachFunctionIsUsedByTheManualOrByThisFile) {
  const std::string manual = ReadFile("tests/docs/manual.inc");
  const std::string all = manual + ReadFile("tests/docs/docs_test.cpp");
  const std::regex definition(R"(\n[a-zA-Z][\w:]* (\w+)\()");
  int count = 0;
  for (std::sregex_iterator each(manual.begin(), manual.end(), definition), end; each != end;
       ++each, ++count) {
    const std::string name = (*each)[1];
    EXPECT_TRUE(std::regex_search(all, std::regex("&" + name + "\\b")) ||
                all.find(name + "(") != all.rfind(name + "("))
        << name;
  }
  EXPECT_GE(count, 15);
}

TEST(DocsTest, TheManualsFrameworkWorks) {
  EXPECT_THAT(Infer(kMatrix, kVector).sizes, ElementsAre(2, 3));
  EXPECT_THAT(AddByName(kMatrix, kVector).sizes, ElementsAre(2, 3));
  EXPECT_THAT(AddWithMock(kMatrix, kVector).sizes, ElementsAre(5));
  EXPECT_THAT(Reshape(kVector).sizes, ElementsAre(-1));
  EXPECT_THAT(twice(kMatrix).sizes, ElementsAre(2, 3));
  EXPECT_EQ(total({std::vector<float>{0.5, 1}}) + total({std::vector<std::int8_t>{100, 100}}),
            201.5);
  EXPECT_THAT(TraceAdd(kMatrix, kMatrix), HasSubstr("[redispatch] op=[nn::add], key=[CPU]"));

  keyway::Library lib;
  EXPECT_THAT(add(Tensor{{kCpu, RegisterSparse(lib)}, {}}, kVector).sizes, ElementsAre(5));
  lib.Kernel(zeros, kCpu, [](std::int64_t size, Device) { return Tensor{{kCpu}, {size}}; });
  EXPECT_THAT(zeros(4, Device{kCpu}).sizes, ElementsAre(4));
  lib.Fallback(kLogging, &Flatten, keyway::kOverride);
  EXPECT_THAT(Infer(kMatrix, kVector).sizes, ElementsAre(-1));
}

TEST(DocsTest, ACallbackSeesAFailure) {
  const keyway::CallbackRegistration watch = WatchFailures();
  testing::internal::CaptureStderr();
  EXPECT_THROW(RunRelu({2, 3}, [](const Matrix&) { throw std::range_error(""); }),
               std::range_error);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "rt::relu threw\n");
}

TEST(DocsTest, AWorkerFindsItsRequest) {
  kp::Session session;
  Handle(7, kMatrix, 3, [](std::function<void()> work) { std::thread(std::move(work)).join(); });
  const kp::Profile profile = session.Stop();
  ASSERT_EQ(profile.events().size(), 2U);
  EXPECT_EQ(profile.events()[1].parent()->name(), "request");
}

TEST(DocsTest, WithoutAGpuTheProfileSaysSo) {
  const kp::Profile profile = ProfileOnGpu(&Add);
  EXPECT_EQ(CountsIn(profile), "nn::add 1\n");
  EXPECT_THAT(profile.warnings(), ElementsAre(HasSubstr("cuda")));
}

TEST_F(DocsFilesTest, EachHasItsEvents) {
  ProfileAdd(kMatrix, kMatrix);
  EXPECT_EQ(CountsIn(kp::ReadChromeTrace("trace.json")),
            "graph_3_inductor_wrapper_call 1\nnn::add 1\n");
  ProfileSomeSteps(&Add);
  EXPECT_EQ(CountsIn(kp::ReadChromeTrace("cycle1.json.gz")), "ProfilerStep* 3\nnn::add 3\n");
  TraceWholeRun(&Add);
  EXPECT_EQ(CountsIn(kp::ReadChromeTrace("run.pftrace")), "nn::add 1\n");
  Serve(&AddOnce);
  EXPECT_EQ(CountsIn(kp::ReadChromeTrace("last_moments.json")), "nn::add 1\n");
  ServeWithMetrics(&AddOnce);
  EXPECT_THAT(ReadFile("ops.prom"), ContainsRegex("_count.name=\"nn::add\",kind=\"operator\". 1"));
}

}  // namespace
