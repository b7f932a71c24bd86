// The CUDA tracer, and the example's CUDA backend, on a real GPU.

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/examples/tinynet/spirals.h"
#include "keyway/tests/profiler_plugin/cupti/gpu_work.h"
#include "keyway/tests/testing/profiles.h"

namespace {

class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!gpu::IsPresent()) GTEST_SKIP() << "This machine has no NVIDIA GPU.";
    options.device = "cuda";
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
  ASSERT_THAT(profile.warnings(), testing::IsEmpty());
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

}  // namespace
