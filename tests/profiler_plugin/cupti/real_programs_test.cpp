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

TEST_F(CuptiTest, SaysWhenGraphsFromTheDeviceMayBeMissing) {
  const auto warnings_with = [](Call call, bool for_device_launch) {
    kp::Session session = Cuda();
    fake_cupti::Instantiate(for_device_launch);
    fake_cupti::Launch(call, {{"k"}});
    return session.Stop().warnings();
  };
  EXPECT_THAT(warnings_with(Call::kGraphLaunch, false), IsEmpty());
  // CUDA has begun by now, so the next sessions cannot know of every graph.
  EXPECT_THAT(warnings_with(Call::kGraphLaunch, false), ElementsAre(Mentions("from the device")));
  EXPECT_THAT(warnings_with(Call::kLaunchKernel, false), IsEmpty());
  fake_cupti::Reset();
  EXPECT_THAT(warnings_with(Call::kGraphLaunch, true), ElementsAre(Mentions("from the device")));
}

TEST_F(CuptiTest, StoppingBreaksNoCaptureAndMissesNoWork) {
  for (const bool began_earlier : {false, true}) {
    for (const bool is_recapture : {false, true}) {
      fake_cupti::Reset();
      if (began_earlier) fake_cupti::BeginCapture(is_recapture);
      kp::Session session = Cuda();
      LaunchOne("k");
      if (!began_earlier) std::thread(&fake_cupti::BeginCapture, is_recapture).join();
      const kp::Profile profile = session.Stop();
      EXPECT_TRUE(fake_cupti::EndCapture()) << began_earlier << is_recapture;
      EXPECT_EQ(Outline(profile), "cudaLaunchKernel k");
      EXPECT_THAT(profile.warnings(), IsEmpty());
      EXPECT_THAT(fake_cupti::Violations(), IsEmpty());
    }
  }
}

TEST_F(CuptiTest, TheDevicesAreSynchronisedOnceEveryCaptureIsKnownToHaveEnded) {
  kp::Session session = Cuda();
  fake_cupti::BeginCapture();
  EXPECT_TRUE(fake_cupti::EndCapture());
  session.Stop();
  EXPECT_GT(CountsSoFar().synchronizations, 0);
}

TEST_F(CuptiTest, WhatIsLaunchedDuringTheStopIsNeitherKeptNorMissed) {
  ResetWith(&Behaviour::goes_on_launching, true);
  LaunchOne("before the session");
  kp::Session session = Cuda();
  LaunchOne("k");
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(Outline(profile), "cudaLaunchKernel k");
  EXPECT_THAT(profile.warnings(), IsEmpty());
}

TEST_F(CuptiTest, NothingIsTornDownDuringACapture) {
  kp::Options options;
  options.device_options.tear_down = true;
  kp::Session session = Cuda(options);
  fake_cupti::BeginCapture();
  EXPECT_THAT(session.Stop().warnings(), ElementsAre(Mentions("not torn down")));
  EXPECT_EQ(CountsSoFar().finalizations, 0);
}

TEST_F(CuptiTest, RunningWorkIsLeftOutIfTheStopMayNotWait) {
  kp::Options options;
  options.device_options.wait_at_stop = false;
  kp::Session session = Cuda(options);
  LaunchOne("k");
  EXPECT_EQ(Outline(session.Stop()), "cudaLaunchKernel");
}

// The fake counts any later call as a violation. The operator's id would be popped after the stop.
TEST_F(CuptiTest, NothingIsCalledAfterATeardown) {
  kp::Options options;
  options.device_options.tear_down = true;
  kp::Session session = Cuda(options);
  run([&] {
    LaunchOne("k");
    EXPECT_EQ(Outline(session.Stop()), "run+(cudaLaunchKernel k)");
  });
  EXPECT_EQ(CountsSoFar().finalizations, 1);
}

TEST_F(CuptiTest, AFailedWaitOrFlushIsReportedAndTearsNothingDown) {
  kp::Options options;
  options.device_options.tear_down = true;
  EXPECT_THAT(Cuda().Stop().warnings(), IsEmpty());
  EXPECT_EQ(CountsSoFar().finalizations, 0);

  ResetWith(&Behaviour::wait_error, 700);
  kp::Session session = Cuda(options);
  LaunchOne("k");
  EXPECT_THAT(session.Stop().warnings(),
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
