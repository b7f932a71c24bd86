// The CUDA tracer against the fake library.

#include "keyway/tests/profiler_plugin/cupti/fake_cupti.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/config.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/tests/profiler_plugin/cupti/fixture.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

TEST_F(CuptiTest, LinksEachKindOfWorkToWhatLaunchedIt) {
  kp::Session session = Cuda();
  run([] {
    fake_cupti::Launch(Call::kGetDevice, {});
    fake_cupti::Launch(Call::kLaunchKernel, {{"_Z4gemmIfEvPT_", 5000}});
    const keyway::GraphScope graph(1, "g");
    fake_cupti::Launch(Call::kGraphLaunch, {{"node", 2000, Work::Kind::kKernel, 1, 9},
                                            {"", 300, Work::Kind::kCopy},
                                            {"", 200, Work::Kind::kPeerCopy},
                                            {"", 100, Work::Kind::kMemset}});
  });
  std::thread([] {
    const keyway::Scope scope("triton");
    fake_cupti::Launch(Call::kDriverLaunch, {{"", 400}});
  }).join();
  LaunchOne("outside");
  fake_cupti::Launch(Call::kNone, {{"orphan"}});
  const kp::Profile profile = session.Stop();

  EXPECT_EQ(DeviceTotalsOf(profile),
            (DeviceTotals{{"device\tvoid gemm<float>(float*)", 5000},
                          {"device\tnode", 2000},
                          {"device\tMemcpy HtoD (Pageable -> Device)", 300},
                          {"device\tMemcpy PtoP (Device -> Device)", 200},
                          {"device\tMemset (Device)", 100},
                          {"device\t(unnamed kernel)", 400},
                          {"device\toutside", 1000},
                          {"device\torphan", 1000},
                          {"operator\trun", 5000},
                          {"operator\tgraph_1_g", 2600},
                          {"operator\ttriton", 400},
                          {"unattributed\t-", 2000}}));
  const kp::KinetoEvent node = EventNamed(profile, "node");
  const kp::KinetoEvent launch = EventNamed(profile, "cudaGraphLaunch");
  EXPECT_EQ(node.device(), 1);
  EXPECT_EQ(node.stream(), 9);
  EXPECT_EQ(node.graph_id(), 1);
  EXPECT_EQ(node.correlation_id(), launch.correlation_id());
  EXPECT_EQ(node.linked_correlation_id(), launch.parent()->correlation_id());
  EXPECT_NEAR(static_cast<double>(node.start_ns() - launch.start_ns()), 0, 1e8);  // One clock.
  EXPECT_EQ(EventNamed(profile, "Memcpy HtoD (Pageable -> Device)").bytes(), 4096);
  EXPECT_THAT(Outline(profile), testing::Not(testing::HasSubstr("cudaGetDevice")));
  EXPECT_THAT(kp::FormatTable(kp::KeyAverages(profile)),
              Mentions("Self CUDA time total: 10.000us"));

  kp::ExportChromeTrace(profile, TempPath("gpu.json"));
  EXPECT_THAT(
      ReadFile(TempPath("gpu.json")),
      Mentions(R"("name": "Fake")", R"("numSms": 100)", "GPU 1", "stream 9",
               R"("cat": "cuda_driver")", R"({"ph": "s", "cat": "ac2g")", R"("grid": [200, 1, 1])",
               R"("shared memory": 48)", R"("warps per SM": 8, "est. achieved occupancy %": 13)",
               R"("graph id": 3)"));
  EXPECT_EQ(DeviceTotalsOf(kp::ReadChromeTrace(TempPath("gpu.json"))), DeviceTotalsOf(profile));
}

TEST_F(CuptiTest, WorkLaunchedDirectlyInAStepBelongsToIt) {
  kp::Session session = Cuda();
  {
    const keyway::Scope epoch("epoch");
    LaunchOne("k");
    session.Step();
  }
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(EventNamed(profile, "cudaLaunchKernel").parent()->name(), "ProfilerStep#0");
  EXPECT_EQ(EventNamed(profile, "k").parent()->name(), "ProfilerStep#0");
}

TEST_F(CuptiTest, DropsAndCountsBadRecords) {
  fake_cupti::Behaviour odd;
  odd.delivers_a_foreign_buffer = odd.ends_in_an_unfinished_record = true;
  fake_cupti::Reset(odd);
  kp::Session session = Cuda();
  fake_cupti::Launch(
      Call::kNone, {{"good"}, {"reversed", -5}, {"untimed", 1, Work::Kind::kKernel, 0, 7, false}});
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(Outline(profile), "good");
  EXPECT_EQ(profile.dropped_events(), 2U);
  EXPECT_THAT(profile.warnings(), testing::Contains(Mentions("is missing: up to ", " bytes")));
}

TEST_F(CuptiTest, WithoutTheDeviceTheCpuProfileIsWholeAndSaysWhy) {
  const auto check = [](const char* reason) {
    kp::Session session = Cuda();
    run([] { leaf(); });
    const kp::Profile profile = session.Stop();
    EXPECT_EQ(Outline(profile), "run(leaf)");
    EXPECT_THAT(kp::FormatTable(kp::KeyAverages(profile)), Mentions("No CUDA activity", reason));
  };
  {
    const kp::Session holder = Cuda();
    check("another session");
  }
  fake_cupti::Behaviour broken;
  broken.failing_kind = 5;
  fake_cupti::Reset(broken);
  check("cuptiActivityEnable");
  EXPECT_THAT(fake_cupti::Violations(), IsEmpty());
  for (const auto& [error, advice] : {std::pair(39, "another tool"),
                                      {15, "too old"},
                                      {35, "run as root"},
                                      {41, "confidential"},
                                      {43, "MIG"},
                                      {45, "WSL"},
                                      {999, "nvidia-smi"},
                                      {8, "gave error 8."}}) {
    broken.subscribe_error = error;
    fake_cupti::Reset(broken);
    check(advice);
  }
}

TEST_F(CuptiTest, SessionsRepeatAndMayStopInsideAnOperator) {
  kp::Session session = Cuda();
  run([&] {
    LaunchOne("first");
    EXPECT_EQ(Outline(session.Stop()), "run+(cudaLaunchKernel first)");
    session = Cuda();
    LaunchOne("second");  // Under the first session's id.
  });
  run([] { LaunchOne("third"); });
  EXPECT_EQ(Outline(session.Stop()), "cudaLaunchKernel second run(cudaLaunchKernel third)");
}

TEST_F(CuptiTest, AForkedChildMakesNoCuptiCall) {
#ifdef ABSL_HAVE_THREAD_SANITIZER
  GTEST_SKIP() << "ThreadSanitizer cannot start a thread in the child of a process with threads.";
#endif
  kp::Session session = Cuda();
  const pid_t child = fork();
  leaf();
  const kp::Profile profile = session.Stop();
  if (child == 0) {
    const bool both_say_so = profile.warnings().size() == 1 && Cuda().Stop().warnings().size() == 1;
    _exit(Outline(profile) == "leaf" && both_say_so ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(profile.warnings(), IsEmpty());
}

// Goes through a real trace's events again, with its device work as kernels of the same names.
class Replayer {
 public:
  explicit Replayer(const kp::Profile& source) {
    for (const kp::KinetoEvent event : source.events()) {
      if (event.kind() != kp::EventKind::kDeviceActivity) continue;
      work_[event.correlation_id()].push_back({std::string(event.name()), event.duration_ns(),
                                               Work::Kind::kKernel,
                                               static_cast<std::uint32_t>(*event.device() % 2),
                                               static_cast<std::uint32_t>(*event.stream())});
    }
    for (const kp::KinetoEvent event : source.events()) {
      if (!event.parent()) Replay(event);
    }
    for (const auto& [correlation, work] : work_) fake_cupti::Launch(Call::kNone, work);
  }

 private:
  void Replay(kp::KinetoEvent event) {
    const auto children = [&] {
      for (const kp::KinetoEvent child : event.children()) Replay(child);
    };
    if (event.kind() == kp::EventKind::kRuntimeCall) {
      const auto launched = work_.extract(event.correlation_id());
      if (launched) fake_cupti::Launch(Call::kGraphLaunch, launched.mapped());
      children();
    } else if (event.kind() != kp::EventKind::kDeviceActivity) {
      const keyway::Scope scope(event.name());
      children();
    }
  }

  std::map<std::uint64_t, std::vector<Work>> work_;
};

TEST_F(CuptiTest, ReplayedRealTracesGiveTheirTotals) {
  REQUIRE(!ReferencePath("").empty(), "KEYWAY_REFERENCE_DIR is not set.");
  ASSERT_FALSE(ReferenceTraces("gpu_traces").empty());
  for (const std::string& stem : ReferenceTraces("gpu_traces")) {
    const kp::Profile source = kp::ReadChromeTrace(stem + ".json.gz", {false, nullptr});
    kp::Session session = Cuda();
    const Replayer replayer(source);
    EXPECT_EQ(DeviceTotalsOf(session.Stop()), ReadDeviceTotals(stem + ".device.tsv")) << stem;
  }
}

}  // namespace
