// What a device's work is, whose it is, and how many FLOPs it stands for.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/device_time.h"
#include "keyway/tests/profiler_plugin/trace_reader/lanes.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// The only device's compute, communication and copies, which must survive either format.
std::vector<double> TimesOf(const std::vector<std::string>& events) {
  const auto times = [](const kp::Profile& profile) {
    const kp::DeviceTime time = kp::DeviceTimes(profile).at(0);
    return std::vector{time.compute_us, time.communication_us, time.memory_us};
  };
  const kp::Profile profile = ReadText(TraceOf(events));
  for (const char* name : {"again.json", "again.pftrace"}) {
    kp::ExportChromeTrace(profile, TempPath(name));
    EXPECT_EQ(times(kp::ReadChromeTrace(TempPath(name), {false, nullptr})), times(profile)) << name;
  }
  return times(profile);
}

TEST(DeviceWorkTest, ANameDecidesIfNothingElseDoes) {
  for (const char* name :
       {"ncclDevKernel_AllReduce_Sum_f32(ncclDevComm*)",
        "void vllm::cross_device_reduce_1stage<half, 2>()",
        "void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel<1>()",
        "void deep_ep::internode::dispatch<2>()", "void dpsk::ep::internode::combine<2>()",
        "void (anonymous namespace)::multimem_all_reduce_kernel<half>()"})
    EXPECT_THAT(TimesOf({Launch(name, 1, 5)}), ElementsAre(0, 5, 0)) << name;
  for (const char* name :
       {"void reduce_kernel<AllReduceOp>()", "triton_poi_fused_all_reduce_wait_tensor_3",
        "dispatch_kernel", "void at::native::copy_kernel()", "all_gather_gemm"})
    EXPECT_THAT(TimesOf({Launch(name, 1, 5)}), ElementsAre(5, 0, 0)) << name;
}

TEST(DeviceWorkTest, ArgumentsAndThenTheOperatorComeBeforeTheName) {
  EXPECT_THAT(
      TimesOf({Slice("kernel", "gemm", 0, 5, R"("stream":7,"Collective name":"allreduce")")}),
      ElementsAre(0, 5, 0));
  EXPECT_THAT(TimesOf({OpSlice("_C_custom_ar::all_reduce", 0, 9), Launch("k", 1, 5)}),
              ElementsAre(0, 5, 0));
  EXPECT_THAT(
      TimesOf({OpSlice("symm_mem::fused_all_gather_matmul", 0, 9), Launch("all_gather_k", 1, 5)}),
      ElementsAre(5, 0, 0));
}

TEST(DeviceWorkTest, ATpusCategoriesSayWhatItDoes) {
  const auto op = [](const char* category, int start, int duration) {
    return On("1", 3, "fusion.1", start, duration,
              absl::StrCat(R"(,"args":{"hlo_category":")", category, "\"}"));
  };
  EXPECT_THAT(TimesOf({Named(1, "/device:TPU:0"), Named(1, "XLA Ops", 3), op("loop fusion", 0, 20),
                       op("all-reduce", 20, 81), op("copy-done", 110, 30), op("infeed", 150, 500)}),
              ElementsAre(20, 81, 30));
}

TEST(DeviceWorkTest, MtiasWaitsAndQueueAreNobodysTime) {
  const auto work = [](const char* name, int start, int duration, const char* args) {
    return On("3", 1, name, start, duration,
              absl::StrCat(R"(,"cat":"mtia_ccp_events","args":{"stream":1)", args, "}"));
  };
  const std::vector<std::string> events = {
      R"({"ph":"M","name":"process_labels","pid":3,"args":{"labels":"MTIA 3"}})",
      Named(3, "Stream 1 Submission Queue", 2),
      OpSlice("aten::mm", 0, 15),
      On("3", 2, "synchronize", 20, 50, R"(,"cat":"mtia_runtime")"),
      work("event_wait", 20, 50, R"(,"wait_on_stream":2)"),
      work("dma_request", 70, 30, R"(,"direction":"HOST_TO_DEVICE")"),
      work("matmul", 100, 20, "")};
  EXPECT_THAT(TimesOf(events), ElementsAre(20, 0, 30));
  EXPECT_EQ(Summarize(events).self_cpu_us(), 15);
}

// An operator on `thread` that launches a kernel. `link` is its forward thread, or 0 if it is
// forward.
std::string Node(std::string_view name, int thread, int sequence, int link, int start,
                 int kernel_us) {
  const std::string id = absl::StrCat(R"("correlation":)", start);
  return absl::StrCat(
      Slice("cpu_op", name, start, 5,
            absl::StrCat(R"("Sequence number":)", sequence, R"(,"Fwd thread id":)", link), thread),
      ",", Slice("cuda_runtime", "cudaLaunchKernel", start + 1, 1, id, thread), ",",
      Slice("kernel", "k", 1000 + (100 * start), kernel_us, id + R"(,"stream":7)"));
}

TEST(BackwardTest, ItsDeviceTimeCountsOnceForWhatWaited) {
  const std::vector<std::string> events = {Slice("user_annotation", "ProfilerStep#1", 0, 200),
                                           Node("aten::mm", 1, 1, 0, 5, 10),
                                           Slice("user_annotation", "backward", 50, 100),
                                           Node("MmBackward0", 2, 1, 1, 60, 40),
                                           Node("torch::autograd::AccumulateGrad", 2, -1, 0, 70, 3),
                                           Node("a callback", 2, -1, 0, 80, 7),
                                           Node("after the pass", 2, -1, 0, 170, 2),
                                           Slice("user_annotation", "loader", 40, 120, "", 3)};
  const kp::Summary summary = Summarize(events);
  EXPECT_EQ(RowNamed(summary, "backward").device_total_us, 50);
  EXPECT_EQ(RowNamed(summary, "backward").self_device_us, 0);
  EXPECT_EQ(RowNamed(summary, "backward").self_cpu_us, 100);
  EXPECT_EQ(RowNamed(summary, "ProfilerStep*").device_total_us, 60);
  EXPECT_EQ(RowNamed(summary, "loader").device_total_us, 0);
  EXPECT_EQ(summary.self_device_us(), 62);

  kp::SummaryOptions torch;
  torch.torch_compatible = true;
  EXPECT_EQ(RowNamed(Summarize(events, torch), "backward").device_total_us, 0);
}

TEST(BackwardTest, AThreadThatIsOnlyBusyMeanwhileHasNotWaited) {
  const kp::Summary summary = Summarize(
      {Node("aten::mm", 1, 1, 0, 5, 10), Node("MmBackward0", 2, 1, 1, 60, 40),
       Slice("user_annotation", "loader", 40, 120, "", 3), Node("aten::to", 3, 9, 0, 45, 2)});
  EXPECT_EQ(RowNamed(summary, "loader").device_total_us, 2);
}

// Under checkpointing, autograd's thread runs forward events too, and numbers them for itself.
TEST(BackwardTest, ANumberThatTwoThreadsUseLeadsToTheRightOne) {
  const auto arrow = [](int id, int from_thread, int from, int to) {
    const std::string both = absl::StrCat(R"({"cat":"fwdbwd","name":"fwdbwd","pid":9,"id":)", id);
    return absl::StrCat(both, R"(,"ph":"s","tid":)", from_thread, R"(,"ts":)", from, "},", both,
                        R"(,"ph":"f","tid":2,"ts":)", to, "}");
  };
  const kp::Profile profile = ReadText(
      TraceOf({Slice("user_annotation", "model", 0, 20), Node("aten::mm", 1, 4, 0, 5, 1),
               Slice("user_annotation", "again", 30, 10, "", 2), Node("aten::add", 2, 4, 0, 32, 1),
               Node("AddBackward0", 2, 4, 2, 50, 1), Node("MmBackward0", 2, 4, 1, 60, 1),
               arrow(1, 1, 5, 60), arrow(2, 2, 32, 50)}));
  kp::ExportChromeTrace(profile, TempPath("threads.json"));
  kp::SummaryOptions options;
  options.group_by_module = true;
  for (const kp::Profile& each : {profile, kp::ReadChromeTrace(TempPath("threads.json"))}) {
    const kp::Summary summary = kp::KeyAverages(each, options);
    EXPECT_EQ(RowNamed(summary, "MmBackward0").module, "model");
    EXPECT_EQ(RowNamed(summary, "AddBackward0").module, "again");
  }
}

TEST(BackwardTest, AScopeOfTheSameNameOnAutogradsThreadIsNotCountedAgain) {
  const kp::Summary summary = Summarize(
      {Node("aten::mm", 1, 1, 0, 5, 10), Slice("user_annotation", "layer", 50, 100),
       Slice("cpu_op", "Backward", 55, 30, R"("Sequence number":1,"Fwd thread id":1)", 2),
       Slice("user_annotation", "layer", 58, 20, "", 2), Node("aten::add", 2, -1, 0, 60, 40)});
  EXPECT_EQ(RowNamed(summary, "layer").device_total_us, 40);
  EXPECT_EQ(RowNamed(summary, "layer").cpu_total_us, 120);
}

kp::Summary WithFlops(const std::vector<std::string>& events) {
  const std::string trace = TraceOf(events);
  return kp::KeyAverages(ReadText(trace.substr(0, trace.size() - 1) + R"(,"with_flops":1})"));
}

TEST(FlopsTest, AnOperatorInsideItselfCountsOnceAndHasARate) {
  const std::string shapes = R"("Input Dims":[[5,3],[3,2]])";
  const kp::Summary summary =
      WithFlops({OpSlice("aten::mm", 0, 30, shapes), OpSlice("aten::mm", 5, 20, shapes)});
  EXPECT_EQ(RowNamed(summary, "aten::mm").flops, 60U);
  EXPECT_DOUBLE_EQ(RowNamed(summary, "aten::mm").flops_per_second, 2e6);
  EXPECT_THAT(summary.warnings(), IsEmpty());
  const kp::Summary gpu = WithFlops({OpSlice("aten::mm", 0, 30, shapes), Launch("gemm", 1, 3)});
  EXPECT_DOUBLE_EQ(RowNamed(gpu, "aten::mm").flops_per_second, 2e7);
}

TEST(FlopsTest, LargeOperatorsWithoutAFormulaAreNamed) {
  const kp::Summary summary = WithFlops(
      {OpSlice("aten::mm", 0, 50, R"("Input Dims":[[5,3],[3,2]])"), OpSlice("aten::copy_", 1, 40),
       OpSlice("aten::linear", 0, 70), OpSlice("aten::lstm", 70, 25), OpSlice("aten::add", 95, 5)});
  EXPECT_THAT(summary.warnings(), ElementsAre(testing::EndsWith("FLOPs: aten::lstm (25%).")));

  const std::string none = R"({"with_flops":1,)" + TraceOf({OpSlice("aten::lstm", 0, 9)}).substr(1);
  kp::ExportChromeTrace(ReadText(none), TempPath("no_flops.pftrace"));
  EXPECT_THAT(kp::KeyAverages(kp::ReadChromeTrace(TempPath("no_flops.pftrace"))).warnings(),
              ElementsAre(Mentions("aten::lstm (100%)")));
}

Outcome Tool(const std::string& words) {
  return Shell("profiler_plugin/cli/keyway-trace " + words);
}

TEST(OrdinaryFilesTest, ALogFoldersLatestTracesAreFound) {
  ASSERT_TRUE(Succeeds("mkdir -p " + TempPath("logs") + "/{plugins/profile/2026_0{1,2},.hidden} " +
                       TempPath("ranks") + "/{0,1}"));
  for (const char* name :
       {"logs/plugins/profile/2026_01/a.trace.json", "logs/.hidden/a.trace.json"})
    WriteTempFile(name, TraceOf({OpSlice("old", 0, 1)}));
  WriteTempFile("logs/plugins/profile/2026_02/a.trace.json", TraceOf({OpSlice("new", 0, 1)}));
  WriteTempFile("logs/plugins/profile/2026_02/a.xplane.pb", "\n\x05");
  for (const char* name : {"logs/config.json", "logs/plugins/config.json"})
    WriteTempFile(name, "{}");
  const Outcome logs = Tool("summary " + TempPath("logs"));
  EXPECT_THAT(logs.out + logs.err,
              AllOf(Mentions("new", "an earlier run"), Not(Mentions(" old "))));

  WriteTempFile("ranks/0/trace.json", TraceOf({OpSlice("first", 0, 1)}));
  WriteTempFile("ranks/1/out.json", TraceOf({OpSlice("second", 0, 1)}));
  EXPECT_THAT(Tool("summary " + TempPath("ranks")).out, Mentions("first", "second"));
  WriteTempFile("ranks/1/config.json", "{}");
  EXPECT_THAT(Tool("summary " + TempPath("ranks/1")).out,
              Mentions("second", "config.json, are left out"));
  // A rank that crashed must not go missing in silence.
  WriteTempFile("ranks/1/out.json", "");
  EXPECT_THAT(Tool("summary " + TempPath("ranks")).out, Mentions("first", "2 file(s)", "left out"));
}

TEST(OrdinaryFilesTest, OtherFormatsAreRefusedWithHowToConvertThem) {
  for (const auto& [name, advice] : {std::pair("a.xplane.pb", ".trace.json.gz"),
                                     {"a.sqlite", "nsys2json"},
                                     {"a.json.zst", "zstd -d"},
                                     {"a.nsys-rep", "nsys export"},
                                     {"a.perfetto-trace", "traceconv"},
                                     {"a.pftrace", "traceconv"}}) {
    const Outcome outcome = Tool("summary " + WriteTempFile(name, "\n" + std::string(100, '\x12')));
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, Mentions(name, advice));
  }
}

}  // namespace
