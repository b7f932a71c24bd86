// The CUDA tracer against the fake library, with what real programs and machines do to it.

#include <unistd.h>

#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/tests/profiler_plugin/cupti/fake_cupti.h"
#include "keyway/tests/profiler_plugin/cupti/fixture.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/traces.h"

namespace {

using fake_cupti::Behaviour;
using fake_cupti::CountsSoFar;
using testing::ElementsAre;

template <class T, class Value>
void ResetWith(T Behaviour::* field, Value value) {
  Behaviour behaviour;
  behaviour.*field = value;
  fake_cupti::Reset(behaviour);
}

TEST_F(CuptiTest, AValidIdWinsOverAnyTime) {
  for (const std::int64_t error_ns : {-100'000, 100'000}) {
    ResetWith(&Behaviour::clock_error_ns, error_ns);
    kp::Session session = Cuda();
    for (int i = 0; i < 300; ++i) {
      const keyway::Scope scope(std::to_string(i));
      LaunchOne(std::to_string(i));
    }
    int count = 0;
    for (const kp::KinetoEvent event : session.Stop().events()) {
      if (event.device() && event.parent() && event.parent()->name() == event.name()) ++count;
    }
    EXPECT_EQ(count, 300) << error_ns;
  }
}

// The async scope leaves a stale id behind, so these calls can be placed only by the shared clock.
TEST_F(CuptiTest, AStaleIdLosesToTheTime) {
  kp::Session session = Cuda();
  keyway::EventToken request;
  run([&] { request = keyway::BeginScope("request"); });
  LaunchOne("after");
  keyway::EndEvent(request);
  EXPECT_EQ(Outline(session.Stop()), "run request~ cudaLaunchKernel after");
}

TEST_F(CuptiTest, TheDeviceRunsOnAcrossAWarmUpWhoseWorkIsLeftOut) {
  kp::Options options;
  options.schedule = kp::Schedule{/*wait=*/1, /*warmup=*/2, /*active=*/1, /*repeat=*/1};
  kp::Session session = Cuda(options);
  for (int step = 0; step < 5; ++step) {
    run([step] { LaunchOne("k" + std::to_string(step)); });
    if (step == 2) fake_cupti::Launch(Call::kNone, {{"early"}});
    session.Step();
  }
  EXPECT_EQ(Outline(session.Stop()), "ProfilerStep#3(run(cudaLaunchKernel k3))");
  EXPECT_EQ(CountsSoFar().subscriptions, 1);
}

TEST_F(CuptiTest, AnOldLibrarysLaterSessionsWarnOfGraphs) {
  const auto warnings_with = [](Call call, std::uint32_t version) {
    ResetWith(&Behaviour::version, version);
    kp::Session session = Cuda();
    fake_cupti::Launch(call, {{"k"}});
    return session.Stop().warnings();
  };
  EXPECT_THAT(warnings_with(Call::kLaunchKernel, 130001), IsEmpty());
  EXPECT_THAT(warnings_with(Call::kGraphLaunch, 130001), ElementsAre(Mentions("13.1 Update 1")));
  EXPECT_THAT(warnings_with(Call::kGraphLaunch, 130101), IsEmpty());
}

TEST_F(CuptiTest, StoppingBreaksNoCaptureThatBeganInTheSession) {
  kp::Session session = Cuda();
  std::thread(&fake_cupti::BeginCapture).join();
  EXPECT_THAT(session.Stop().warnings(), ElementsAre(Mentions("capturing a CUDA graph")));
  EXPECT_TRUE(fake_cupti::EndCapture());

  session = Cuda();
  LaunchOne("k");
  fake_cupti::BeginCapture();
  EXPECT_TRUE(fake_cupti::EndCapture());
  EXPECT_EQ(Outline(session.Stop()), "cudaLaunchKernel k");
}

TEST_F(CuptiTest, ACaptureThatBeganEarlierNeedsTheOptOut) {
  for (const bool waits : {true, false}) {
    kp::Options options;
    options.device_options.wait_at_stop = waits;
    fake_cupti::BeginCapture();
    Cuda(options).Stop();
    EXPECT_EQ(fake_cupti::EndCapture(), !waits);
  }
}

TEST_F(CuptiTest, AFailedWaitOrFlushIsReportedAndTearsNothingDown) {
  kp::Options options;
  options.device_options.tear_down = true;
  EXPECT_THAT(Cuda().Stop().warnings(), IsEmpty());
  EXPECT_EQ(CountsSoFar().finalizations, 0);
  EXPECT_THAT(Cuda(options).Stop().warnings(), IsEmpty());
  EXPECT_EQ(CountsSoFar().finalizations, 1);

  ResetWith(&Behaviour::wait_error, 700);
  EXPECT_THAT(Cuda(options).Stop().warnings(),
              ElementsAre(Mentions("is missing", "CUDA error 700"), Mentions("not torn down")));
  EXPECT_EQ(CountsSoFar().finalizations, 0);
  ResetWith(&Behaviour::flush_error, 7);
  EXPECT_THAT(Cuda().Stop().warnings(), ElementsAre(Mentions("is missing", "FlushAll")));
}

// Each record takes a buffer here, as each thread does in CUPTI.
TEST_F(CuptiTest, TakesItsBuffersBackWhileItRuns) {
  ResetWith(&Behaviour::hoards_buffers, true);
  kp::Session session = Cuda();
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 2000; ++i) fake_cupti::Launch(Call::kLaunchKernel, {});
    const int flushes = CountsSoFar().flushes_while_tracing;
    for (int i = 0; i < 40; ++i) fake_cupti::Launch(Call::kLaunchKernel, {});
    while (CountsSoFar().flushes_while_tracing == flushes) usleep(1000);
  }
  EXPECT_EQ(session.Stop().events().size(), 3U * 2040);
}

TEST_F(CuptiTest, BoundsItsBuffersWithoutRefusingAnOldLibrary) {
  for (const std::uint32_t version : {26, 27}) {
    Behaviour greedy;
    greedy.version = version;
    greedy.hoards_buffers = true;
    fake_cupti::Reset(greedy);
    kp::Session session = Cuda();
    fake_cupti::Launch(Call::kNone, std::vector<Work>(3200, {"k"}));
    const kp::Profile profile = session.Stop();
    EXPECT_EQ(profile.events().size(), 3136U);
    EXPECT_EQ(profile.dropped_events(), 64U);
    EXPECT_THAT(fake_cupti::Violations(), IsEmpty());
  }
}

TEST_F(CuptiTest, NoisyCallsAreSwitchedOffAtTheSourceOrElseLeftOut) {
  for (const bool can_filter : {true, false}) {
    ResetWith(&Behaviour::can_filter_calls, can_filter);
    kp::Session session = Cuda();
    for (const Call call : {Call::kGetDevice, Call::kGetContext, Call::kDriverLaunch})
      fake_cupti::Launch(call, {});
    EXPECT_EQ(Outline(session.Stop()), "cuLaunchKernel");
    EXPECT_EQ(CountsSoFar().call_records, can_filter ? 1 : 3);
  }
}

// Six such blocks fit an H100's multiprocessor. Seven would, but for what the driver reserves.
TEST_F(CuptiTest, OccupancyCountsTheReservedSharedMemory) {
  kp::Session session = Cuda();
  Work work{"k"};
  work.grid = 100'000;
  work.shared_bytes = 32 << 10;
  fake_cupti::Launch(Call::kLaunchKernel, {work});
  kp::ExportChromeTrace(session.Stop(), TempPath("occupancy.json"));
  EXPECT_THAT(ReadFile(TempPath("occupancy.json")), Mentions(R"("est. achieved occupancy %": 38)"));
}

}  // namespace
