// The CUDA tracer, and the example's CUDA backend, on a real GPU. Some tests need to be their
// process's first session, so Bazel and the bundle give each a process of its own.

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/examples/tinynet/spirals.h"
#include "keyway/tests/profiler_plugin/cupti/gpu_work.h"
#include "keyway/tests/testing/profiles.h"

namespace {

constexpr const char* kNoGpu = "This machine has no NVIDIA GPU.";
// The fixture starts CUDA before any session, so a profile with a graph has this warning.
const auto kOfDeviceGraphs = testing::HasSubstr("launched from the device");

class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!gpu::IsPresent()) {
      ASSERT_EQ(std::getenv("KEYWAY_REQUIRE_GPU"), nullptr) << kNoGpu;
      GTEST_SKIP() << kNoGpu;
    }
    options.device = "cuda";
  }

  // A CUPTI from before 13.1 Update 1 may fail this in a later session, as the profile then warns.
  static void ExpectGraphUnderItsScope(const kp::Profile& profile) {
    EXPECT_EQ(RowNamed(kp::KeyAverages(profile), "Spin").count, 3);
    EXPECT_THAT(profile.warnings(), testing::Each(testing::AnyOf(
                                        kOfDeviceGraphs, testing::HasSubstr("13.1 Update 1"))));
    EXPECT_EQ(DeviceTotalsOf(profile)["operator\tgraph"], DeviceTotalsOf(profile)["device\tSpin"])
        << testing::PrintToString(profile.warnings());
  }

  static void RunGraphInAScope() {
    const keyway::Scope scope("graph");
    gpu::RunGraph();
  }

  kp::Options options;
};

TEST_F(GpuTest, AgreesWithCudaEvents) {
  const std::map<std::string, std::function<double()>> work = {
      {"first stream", [] { return gpu::RunKernel(0); }},
      {"second stream", [] { return gpu::RunKernel(1); }},
      {"copy", &gpu::RunCopy},
      {"graph", &gpu::RunGraph}};
  kp::Session session(options);
  for (const auto& [name, run] : work) run();  // Loading and capturing are not timed.
  std::map<std::string, double> event_us;
  for (const auto& [name, run] : work) {
    const keyway::Scope scope(name);
    event_us[name] = run();
  }
  const kp::Profile profile = session.Stop();
  ASSERT_THAT(profile.warnings(), testing::Each(kOfDeviceGraphs));
  EXPECT_EQ(profile.dropped_events(), 0U);

  const kp::Summary summary = kp::KeyAverages(profile);
  std::map<std::string, std::int64_t> streams;
  for (const auto& [name, us] : event_us) {
    EXPECT_NEAR(RowNamed(summary, name).self_device_us, us, 0.15 * us) << name;
    const kp::KinetoEvent scope = EventNamed(profile, name);
    for (const kp::KinetoEvent child : scope.children()) {
      if (!child.stream()) continue;
      streams[name] = *child.stream();
      // The scope waited for its work, so on one clock the work is inside it.
      EXPECT_GE(child.start_ns(), scope.start_ns() - 200'000) << name;
      EXPECT_LE(child.end_ns(), scope.end_ns() + 200'000) << name;
    }
  }
  EXPECT_EQ(RowNamed(summary, "Spin").count, 10);
  EXPECT_NE(streams["first stream"], streams["second stream"]);
  EXPECT_EQ(EventNamed(profile, "Memcpy HtoD (Pinned -> Device)").bytes(), 64 << 20);
}

TEST_F(GpuTest, TheExampleTrainsAndItsOperatorsOwnTheirKernels) {
  tinynet::SpiralModel model({tinynet::kCuda});
  kp::Session session(options);
  for (int step = 0; step < 150; ++step) model.TrainStep();
  const DeviceTotals totals = DeviceTotalsOf(session.Stop());
  EXPECT_GT(model.Accuracy(), 0.95);
  EXPECT_EQ(totals.count("operator\ttiny::matmul"), 1U);
  EXPECT_EQ(totals.count("unattributed\t-"), 0U);
}

TEST_F(GpuTest, AGraphIsLinkedAfterAWarmUp) {
  options.schedule = kp::Schedule{/*wait=*/1, /*warmup=*/1, /*active=*/1, /*repeat=*/1};
  kp::Session session(options);
  for (int step = 0; step < 3; ++step) {
    RunGraphInAScope();
    session.Step();
  }
  const kp::Profile profile = session.Stop();
  EXPECT_THAT(profile.warnings(), testing::Each(kOfDeviceGraphs));
  ExpectGraphUnderItsScope(profile);
}

TEST_F(GpuTest, AGraphIsLinkedInASecondSession) {
  gpu::RunGraph();
  for (int round = 0; round < 2; ++round) {
    kp::Session session(options);
    RunGraphInAScope();
    ExpectGraphUnderItsScope(session.Stop());
  }
}

TEST_F(GpuTest, TwoHundredThreadsEachOwnTheirKernels) {
  gpu::RunNothing();
  kp::Session session(options);
  std::promise<void> all_have_run;
  const std::shared_future<void> may_end = all_have_run.get_future();
  std::vector<std::thread> threads;
  for (int i = 0; i < 200; ++i) {
    std::promise<void> has_run;
    std::future<void> wait = has_run.get_future();
    threads.emplace_back([may_end, done = std::move(has_run)]() mutable {
      const keyway::Scope scope("worker");
      for (int launch = 0; launch < 10; ++launch) gpu::RunNothing();
      done.set_value();
      may_end.wait();
    });
    wait.wait();
  }
  all_have_run.set_value();
  for (std::thread& thread : threads) thread.join();
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(profile.dropped_events(), 0U);
  EXPECT_EQ(RowNamed(kp::KeyAverages(profile), "Nothing").count, 2000);
  EXPECT_EQ(DeviceTotalsOf(profile)["operator\tworker"],
            DeviceTotalsOf(profile)["device\tNothing"]);
}

TEST_F(GpuTest, StoppingLeavesAnotherThreadsCaptureWhole) {
  gpu::RunNothing();
  for (const bool began_earlier : {false, true}) {
    if (began_earlier) gpu::BeginCapture();
    kp::Session session(options);
    if (!began_earlier) gpu::BeginCapture();
    std::thread([&] { EXPECT_THAT(session.Stop().warnings(), testing::IsEmpty()); }).join();
    EXPECT_TRUE(gpu::EndCapture()) << began_earlier;
  }
}

// CUDA began before the session, so the stop may not synchronise, and waits for the records
// instead.
TEST_F(GpuTest, StoppingWaitsForRunningKernels) {
  gpu::RunKernel(0);
  kp::Session session(options);
  gpu::StartKernels(100);
  const kp::Profile profile = session.Stop();
  EXPECT_THAT(profile.warnings(), testing::IsEmpty());
  EXPECT_EQ(profile.dropped_events(), 0U);
  EXPECT_EQ(RowNamed(kp::KeyAverages(profile), "Spin").count, 100);
}

// The costs are printed for the manual, and not judged.
TEST_F(GpuTest, EveryLaunchIsRecordedBeforeAndAfterATeardown) {
  gpu::RunNothing();
  std::cout << "us a launch, before any session: " << gpu::LaunchCostUs() << "\n";
  for (const bool tear_down : {false, true, false}) {
    options.device_options.tear_down = tear_down;
    kp::Session session(options);
    const double during = gpu::LaunchCostUs();
    const kp::Profile profile = session.Stop();
    std::cout << "during: " << during << "; after" << (tear_down ? " a teardown: " : ": ")
              << gpu::LaunchCostUs() << "\n";
    EXPECT_THAT(profile.warnings(), testing::IsEmpty());
    EXPECT_EQ(RowNamed(kp::KeyAverages(profile), "Nothing").count, 10'100);
  }
}

}  // namespace
