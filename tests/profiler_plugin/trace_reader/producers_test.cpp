// What the reader makes of each producer's conventions, and of damage.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/device_time.h"
#include "keyway/tests/profiler_plugin/trace_reader/lanes.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using testing::ElementsAre;
using testing::IsEmpty;

kp::SummaryOptions Options(bool torch_compatible, int frames) {
  kp::SummaryOptions options;
  options.torch_compatible = torch_compatible;
  options.group_by_stack = frames;
  return options;
}

TEST(MergedRanksTest, LaunchesStayWithinTheirRankWithOrWithoutLabels) {
  const auto rank = [](std::string_view pid, std::string_view op, int start, int duration) {
    return absl::StrReplaceAll(
        absl::StrCat(OpSlice(op, start, 9), ",",
                     Slice("cuda_runtime", "cudaLaunchKernel", start + 1, 1, R"("correlation":5)"),
                     ",", Slice("kernel", "k", 50, duration, R"("correlation":5,"stream":7)")),
        {{R"("pid":9)", absl::StrCat(R"("pid":)", pid)}});
  };
  const kp::Summary labelled =
      Summarize({rank(R"("[TP03] 9")", "a", 0, 4), rank(R"("[TP01] 9")", "b", 2, 6)});
  EXPECT_THAT(labelled.warnings(), IsEmpty());
  const kp::Summary plain = Summarize({rank("8", "a", 0, 4), rank("9", "b", 2, 6)});
  EXPECT_THAT(plain.warnings(),
              ElementsAre(Mentions("2 kernel(s) fit launches of several processes")));
  for (const kp::Summary& summary : {labelled, plain}) {
    EXPECT_EQ(RowNamed(summary, "a").self_device_us, 4);
    EXPECT_EQ(RowNamed(summary, "b").self_device_us, 6);
  }
}

TEST(PythonTest, FramesBecomeStacksAndFollowPyTorchOnRequest) {
  const std::vector<std::string> events = {
      Slice("python_function", "main", 0, 200),
      Slice("python_function", "__enter__", 5, 6),
      Slice("user_annotation", "block", 10, 100),
      Slice("python_function", "helper", 20, 50),
      OpSlice("mm", 30, 10, R"("Sequence number":3,"Fwd thread id":0)"),
      OpSlice("MmBackward0", 120, 30, R"("Sequence number":3,"Fwd thread id":1)"),
      OpSlice("mm", 125, 20),
      Slice("user_annotation", "gloo:all_reduce", 0, 500, "", 2)};
  const kp::Summary own = Summarize(events, Options(false, 5));
  EXPECT_EQ(RowNamed(own, "block").self_cpu_us, 90);
  EXPECT_THAT(RowNamed(own, "block").stack, ElementsAre("main"));
  EXPECT_THAT(RowNamed(own, "mm").stack, ElementsAre("helper", "main"));
  EXPECT_EQ(RowNamed(own, "mm").count, 1);
  EXPECT_THAT(kp::FormatFoldedStacks(ReadText(TraceOf(events))),
              Mentions("main;block;helper;mm 10000\n"));

  const kp::Summary torch = Summarize(events, Options(true, 5));
  EXPECT_EQ(RowNamed(torch, "block").self_cpu_us, 50);
  EXPECT_THAT(RowNamed(torch, "MmBackward0").stack, ElementsAre("helper", "main"));
  EXPECT_EQ(RowNamed(torch, "mm").count, 2);
  EXPECT_EQ(RowNamed(torch, "gloo:all_reduce").cpu_total_us, 500);
  EXPECT_EQ(torch.self_cpu_us(), 50 + 10 + 30);
}

TEST(ProducerTest, LegacyPyTorchsNestedRangesCountOnce) {
  const std::string cpu = R"("CPU functions")";
  const std::string cuda = R"("CUDA functions")";
  const kp::Summary summary =
      Summarize({On(cpu, 1, "linear", 0, 20), On(cpu, 1, "mm", 0, 12), On(cuda, 1, "linear", 5, 90),
                 On(cuda, 1, "mm", 8, 70), Flow("cpu_to_cuda", "linear", 0, cpu, 0, cuda, 5),
                 Flow("cpu_to_cuda", "mm", 1, cpu, 0, cuda, 8)});
  EXPECT_EQ(summary.self_cpu_us(), 20);
  EXPECT_EQ(summary.self_device_us(), 90);
  EXPECT_EQ(RowNamed(summary, "mm").self_device_us, 70);
  EXPECT_EQ(RowNamed(summary, "linear").self_device_us, 20);
  EXPECT_EQ(RowNamed(summary, "linear").device_total_us, 90);
}

TEST(ProducerTest, TorchNpu) {
  const kp::Summary summary =
      Summarize({On("1", 1, "add", 0, 9, R"(,"cat":"cpu_op")"), On("2", 1, "AscendCL@add", 1, 5),
                 On("3", 1, "Add", 20, 7), On("4", 1, "Free", 27, 90),
                 Flow("async_npu", "torch_to_npu", 1, "1", 0, "3", 20), Named(1, "Python"),
                 Named(2, "CANN"), Named(3, "Ascend Hardware"), Named(4, "Overlap Analysis")});
  EXPECT_EQ(summary.self_cpu_us(), 9);
  EXPECT_EQ(RowNamed(summary, "add").self_device_us, 7);
  EXPECT_THAT(kp::FormatTable(summary), Mentions("Self NPU time total: 7.000us"));
}

TEST(ProducerTest, JaxOnAGpuAndOnATpu) {
  const std::string id = R"(,"args":{"correlation_id":"8"})";
  const kp::Summary gpu = Summarize(
      {Named(1, "/device:GPU:2"), Named(1, "Stream #9(Compute)", 1), Named(1, "XLA Ops", 2),
       Named(7, "/host:CPU"), On("7", 1, "step", 0, 9), On("7", 1, "cuLaunchKernel", 1, 2, id),
       On("1", 1, "fusion", 5, 30, id), On("1", 2, "fusion", 5, 30)});
  EXPECT_EQ(gpu.self_cpu_us(), 9);
  EXPECT_EQ(gpu.self_device_us(), 30);
  EXPECT_EQ(RowNamed(gpu, "step").self_device_us, 30);
  const kp::Summary tpu =
      Summarize({Named(1, "/device:TPU:0"), Named(1, "XLA Ops", 1), Named(1, "XLA Modules", 2),
                 On("1", 1, "while", 0, 50), On("1", 1, "dot", 5, 40), On("1", 2, "jit", 0, 50)});
  EXPECT_THAT(kp::FormatTable(tpu),
              Mentions("Self CPU time total: 0.000us", "Self TPU time total: 50.000us"));
}

TEST(ProducerTest, TensorFlow) {
  const kp::Summary summary = Summarize(
      {Named(1, "/job:localhost/task:0/gpu:0 Compute"), Named(2, "/gpu:0/stream:all Compute"),
       Named(3, "/gpu:0/stream:12 Compute"), Named(4, "/gpu:0/memcpy Compute"),
       On("1", 0, "Conv", 0, 3), On("2", 0, "Conv", 5, 40), On("3", 0, "Conv", 5, 40),
       On("3", 0, "MEMCPYHtoD", 50, 2), On("4", 0, "MEMCPYHtoD", 50, 2)});
  EXPECT_EQ(summary.self_cpu_us(), 3);
  EXPECT_EQ(summary.self_device_us(), 42);
}

TEST(ProducerTest, AKinetoVendorNamesTheColumnsAndItsOwnCategoriesAreNotCpuTime) {
  const std::string label =
      R"({"ph":"M","name":"process_labels","pid":0,"args":{"labels":"XPU 0"}})";
  const kp::Summary summary = Summarize(
      {OpSlice("mm", 0, 9), absl::StrReplaceAll(Launch("gemm", 1, 5), {{"cuda_", "xpu_"}}), label,
       On("0", 3, "metrics", 0, 70, R"(,"cat":"new_kind")")});
  EXPECT_THAT(kp::FormatTable(summary),
              Mentions("Self CPU time total: 9.000us", "Self XPU time total: 5.000us"));
}

TEST(ProducerTest, AnUnknownCategoryIsDeviceWorkOnlyIfItLooksLikeKinetos) {
  const std::string work =
      On("0", 3, "gemm", 20, 70, R"(,"cat":"hpu_op","args":{"stream":3,"correlation":4})");
  EXPECT_EQ(RowNamed(Summarize({OpSlice("mm", 0, 9),
                                Slice("hpu_runtime", "launch", 1, 1, R"("correlation":4)"), work}),
                     "mm")
                .self_device_us,
            70);
  EXPECT_THAT(Summarize({OpSlice("mm", 0, 9), On("4", 1, "other", 0, 5)}).warnings(),
              ElementsAre(Mentions("1 slice(s) in processes that are not known")));
  const std::string tab =
      R"({"ph":"M","name":"process_labels","pid":4,"args":{"labels":"Issue 14"}})";
  EXPECT_EQ(Summarize({tab, On("4", 1, "paint", 0, 5)}).self_cpu_us(), 5);
}

TEST(ProducerTest, NsysAndRocprof) {
  const auto on = [](const char* thread, const char* name, int start, int duration) {
    return absl::StrCat(R"({"ph":"X","pid":"Device 0","tid":")", thread, R"(","name":")", name,
                        R"(","ts":)", start, R"(,"dur":)", duration, "}");
  };
  const kp::Summary nsys = Summarize(
      {on("Stream 7", "gemm", 5, 40), on("NVTX Kernel Thread 5", "forward", 5, 40),
       on("NVTX Thread 5", "forward", 0, 9), on("CUDA API Thread 5", "cudaLaunchKernel", 1, 2)});
  EXPECT_EQ(nsys.self_cpu_us(), 9);
  EXPECT_EQ(nsys.self_device_us(), 40);
  EXPECT_THAT(nsys.warnings(), IsEmpty());
  const kp::Summary rocprof =
      Summarize({Named(2, "CPU HIP API"), Named(6, "GPU0"), Named(1, "COPY"),
                 On(R"("2")", 5, "hipLaunchKernel", 0, 10), On(R"("6")", 1, "gemm", 20, 40),
                 On("1", 0, "hcMemcpy", 70, 3)});
  EXPECT_EQ(rocprof.self_cpu_us(), 10);
  EXPECT_EQ(rocprof.self_device_us(), 43);
  EXPECT_THAT(rocprof.warnings(), IsEmpty());
}

TEST(ProducerTest, RocprofV3sOwnTables) {
  const auto record = [](int kind, int id, int start_us, int duration_us, std::string_view more) {
    return absl::StrCat(R"({"kind":)", kind, R"(,"operation":1,"thread_id":7,)", more,
                        R"("correlation_id":{"internal":)", id, R"(},"start_timestamp":)",
                        1000 * start_us, R"(,"end_timestamp":)", 1000 * (start_us + duration_us),
                        "}");
  };
  const auto kernel = [&](int id, int name) {
    return record(0, id, 20 * id, 15,
                  absl::StrCat(R"("dispatch_info":{"agent_id":{"handle":52},"kernel_id":)", name,
                               R"(,"queue_id":{"handle":4}},)"));
  };
  const auto file = [](const std::string& records) {
    return R"({"rocprofiler-sdk-tool":[{"metadata":{"pid":7},"counters":[],
      "agents":[{"id":{"handle":50},"type":1},{"id":{"handle":51},"type":2},
                {"id":{"handle":52},"type":2}],
      "strings":{"marker_api":[{"key":1,"value":"forward"}],"buffer_records":[{"operations":[]},
        {"operations":["","hipLaunchKernel"]},{"operations":["","roctxRangePushA"]},
        {"operations":["","MEMORY_COPY_DEVICE_TO_HOST"]}]},
      "kernel_symbols":[{"kernel_id":3,"formatted_kernel_name":"gemm"},
                        {"kernel_id":4,"formatted_kernel_name":"__amd_rocclr_copyBuffer"}],
      "callback_records":{"counter_collection":[{}]},"buffer_records":{)" +
           records + "}}]}";
  };
  const std::string kernels = R"("kernel_dispatch":[)" + kernel(2, 3) + "]";
  const std::string whole = file(absl::StrCat(
      kernels, R"(,"hip_api":[)", record(1, 2, 3, 2, ""), R"(],"marker_api":[)",
      record(2, 1, 1, 9, ""), R"(],"memory_copy":[)",
      record(3, 2, 60, 5, R"("src_agent_id":{"handle":52},"dst_agent_id":{"handle":50},)"), "]"));
  const kp::Profile profile = ReadText(whole);
  const kp::Summary summary = kp::KeyAverages(profile);
  EXPECT_THAT(summary.warnings(), IsEmpty());
  EXPECT_EQ(RowNamed(summary, "forward").self_cpu_us, 7);
  EXPECT_EQ(RowNamed(summary, "forward").self_device_us, 20);
  EXPECT_EQ(RowNamed(summary, "gemm").self_device_us, 15);
  const std::vector<kp::DeviceTime> devices = kp::DeviceTimes(profile);
  ASSERT_EQ(devices.size(), 1U);
  EXPECT_EQ(devices[0].device, 1);
  EXPECT_EQ(devices[0].compute_us, 15);

  const kp::Profile alone = ReadText(file(R"("kernel_dispatch":[)" + kernel(2, 4) + "]"));
  EXPECT_THAT(alone.warnings(), IsEmpty());
  EXPECT_EQ(kp::DeviceTimes(alone).at(0).memory_us, 15);
  EXPECT_THAT(
      kp::KeyAverages(ReadText(file(R"("kernel_dispatch":[)" + kernel(2, 9) + "]"))).warnings(),
      ElementsAre(Mentions("Skipped", "1 event")));
  EXPECT_THAT([] { ReadText(R"({"rocprofiler-sdk-tool":[{"buffer_records":{},"strings":{}}]})"); },
              testing::ThrowsMessage<keyway::Error>(Mentions("as rocprofv3 wrote it")));
  for (std::size_t size = 0; size < whole.size(); size += 7)
    EXPECT_THROW(ReadText(whole.substr(0, size)), keyway::Error) << size;
}

TEST(ProducerTest, ACallOnThreadZeroIsInsideTheOperatorThatItNames) {
  const std::vector<std::string> events = {
      OpSlice("aten::empty", 0, 100, R"("External id":1)"),
      Slice("xpu_runtime", "urUSMDeviceAlloc", 10, 30, R"("External id":1,"correlation":5)", 0)};
  for (const bool is_torch : {false, true}) {
    const kp::Summary summary = Summarize(events, Options(is_torch, 0));
    EXPECT_EQ(summary.self_cpu_us(), 100);
    EXPECT_EQ(RowNamed(summary, "aten::empty").self_cpu_us, 70);
  }
}

TEST(ProducerTest, WindowsPathsInStacksKeepTheirBackslashes) {
  // The second path's backslashes all pass for escapes.
  for (const std::string frame :
       {R"(C:\work\new\model.py(3): main)", R"(torch\nn\functional.py(9): relu)"}) {
    const kp::Summary summary = Summarize(
        {OpSlice("aten::mm", 5, 10, R"("Call stack":")" + frame + "\"")}, Options(false, 5));
    EXPECT_THAT(RowNamed(summary, "aten::mm").stack, ElementsAre(frame));
    EXPECT_THAT(summary.warnings(), IsEmpty());
  }
}

TEST(DoubtTest, EachGetsAWarning) {
  const auto warnings = [](const std::vector<std::string>& events) {
    return Summarize(events).warnings();
  };
  const auto kernel = [](int start, int duration) {
    return Slice("kernel", "k", start, duration, R"("stream":7)");
  };
  EXPECT_THAT(warnings({OpSlice("mm", 0, 9), Launch("gemm", 1, 5)}), IsEmpty());
  EXPECT_THAT(warnings({On("1", 1, "Frontend", 0, 9)}),
              ElementsAre(Mentions("every slice is counted as CPU time")));
  EXPECT_THAT(warnings({Launch("gemm", 1, 5),
                        Slice("cuda_runtime", "cudaLaunchKernel", 5, 1, R"("correlation":77)")}),
              ElementsAre(Mentions("1 of 2 launch(es) have no kernel")));
  EXPECT_THAT(warnings({kernel(0, 10), kernel(9, 10)}),
              ElementsAre(AllOf(Mentions("2 of 2 kernel(s) and copies have no launch"),
                                Not(Mentions("cover")))));
  EXPECT_THAT(warnings({kernel(0, 900), kernel(10, 5), kernel(20, 5)}),
              ElementsAre(Mentions("1 kernel(s) cover later ones")));
}

TEST(OverlapTest, SharedTimeIsCountedOnce) {
  const std::vector<std::string> events = {OpSlice("outer", 0, 100), OpSlice("a", 10, 50),
                                           OpSlice("a", 40, 50), OpSlice("late", 95, 10)};
  const kp::Summary summary = Summarize(events);
  EXPECT_EQ(summary.self_cpu_us(), 105);
  EXPECT_EQ(RowNamed(summary, "a").cpu_total_us, 80);
  EXPECT_EQ(RowNamed(summary, "outer").self_cpu_us, 15);
  EXPECT_EQ(kp::FormatFoldedStacks(ReadText(TraceOf(events))),
            "late 10000\nouter 15000\nouter;a 80000\n");
}

TEST(OverlapTest, AsyncHalvesPairByEitherKindOfId) {
  const auto half = [](char phase, const char* name, int pid, int ts, const char* id) {
    return absl::StrCat(R"({"cat":"net","ph":")", std::string(1, phase), R"(","name":")", name,
                        R"(","tid":1,"pid":)", pid, R"(,"ts":)", ts, R"(,"id2":)", id, "}");
  };
  const kp::Summary summary = Summarize(
      {half('b', "a", 1, 0, R"({"local":"0x1"})"), half('b', "b", 1, 1, R"({"local":"0x2"})"),
       half('b', "c", 1, 2, R"({"global":"0x1"})"), half('e', "a", 1, 10, R"({"local":"0x1"})"),
       half('e', "b", 1, 21, R"({"local":"0x2"})"), half('e', "c", 2, 32, R"({"global":"0x1"})")});
  EXPECT_EQ(RowNamed(summary, "a").cpu_total_us, 10);
  EXPECT_EQ(RowNamed(summary, "b").cpu_total_us, 20);
  EXPECT_EQ(RowNamed(summary, "c").cpu_total_us, 30);
  EXPECT_EQ(summary.self_cpu_us(), 0);
}

TEST(OverlapTest, AsyncHalvesWithOneIdPairByName) {
  const kp::Summary summary =
      Summarize({R"({"ph":"b","name":"a","id":1,"ts":0},{"ph":"b","name":"b","id":1,"ts":5},
      {"ph":"e","name":"a","id":1,"ts":10},{"ph":"e","name":"b","id":1,"ts":100})"});
  EXPECT_EQ(RowNamed(summary, "a").cpu_total_us, 10);
}

TEST(InputsTest, OldShapesAreReadAndFlopsAreWorkedOutIfTheyWereAskedFor) {
  const std::string trace =
      TraceOf({OpSlice("aten::mm", 0, 1, R"("Input dims":[[5,3],[3,2]])"),
               OpSlice("aten::conv2d", 2, 1, R"("Input Dims":[[1,1,4,4],[1,1,2,2]])")});
  EXPECT_EQ(EventNamed(ReadText(trace), "aten::mm").flops(), 0U);
  const kp::Profile profile = ReadText(trace.substr(0, trace.size() - 1) + R"(,"with_flops":1})");
  EXPECT_EQ(EventNamed(profile, "aten::mm").flops(), 60U);
  EXPECT_THAT(profile.warnings(), ElementsAre(Mentions("1 operator(s) lack the inputs")));
}

TEST(DamageTest, OneEventCostsOnlyItselfWhereverItIs) {
  kp::ReadOptions lenient;
  lenient.skip_broken_events = true;
  for (const std::string& damaged :
       {OpSlice("two\nlines", 0, 1), OpSlice("\xFF", 0, 1), OpSlice("x", 0, 1, R"("v":NaN)"),
        OpSlice("x", 0, 1, R"("v":-inf)"), OpSlice(R"(a"b)", 0, 1), OpSlice(R"(a"b"c)", 0, 1),
        OpSlice("x", 0, 1, R"("v":[{)"), OpSlice("x", 0, 1, R"("v":)"),
        OpSlice("x", 0, 1).substr(1), OpSlice("x", 0, 1, R"("v":{)")}) {
    for (const int place : {0, 1500, 3000}) {
      std::vector<std::string> events(3000, OpSlice("sound", 0, 0));
      events.insert(events.begin() + place, damaged);
      const kp::Profile profile =
          kp::ReadChromeTrace(WriteTempFile("damaged.json", TraceOf(events)), lenient);
      EXPECT_EQ(profile.events().size(), 3000U) << damaged << place;
      EXPECT_THAT(profile.warnings(), ElementsAre(Mentions("Skipped as damaged: 1 event(s)")))
          << damaged << place;
    }
  }
  EXPECT_EQ(Outline(ReadText(
                TraceOf({OpSlice("two\nlines", 0, 1), OpSlice("\xFF", 0, 1), OpSlice("a", 0, 1)}))),
            "a");
}

TEST(DamageTest, ReadingGoesOnWhateverTheNextEventsFirstKeyIs) {
  const auto event = [](const char* name) {
    return R"({"tts":1,)" + OpSlice(name, 0, 0).substr(1);
  };
  EXPECT_EQ(Outline(ReadText(R"({"traceName":"C:\Users","traceEvents":[)" + event("two\nlines") +
                             "," + event("a") + event("b") + ",," + event("c") + "]}")),
            "a b c");
}

TEST(DamageTest, WhatTheFormatAllowsIsRead) {
  const std::string event = OpSlice("a", 0, 1);
  for (const std::string& text : {"[" + event, "[" + event + ",\n", "[" + event + ",]",
                                  R"({"traceEvents":[)" + event + ",\n],}"}) {
    EXPECT_EQ(Outline(ReadText(text)), "a") << text;
    EXPECT_THAT(ReadText(text).warnings(), IsEmpty());
  }
  EXPECT_THAT(ReadText("[" + event + "," + event.substr(0, 30)).warnings(),
              ElementsAre(Mentions("damaged: 1")));
}

}  // namespace
