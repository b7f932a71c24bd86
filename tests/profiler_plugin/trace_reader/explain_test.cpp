// The explanation of traces whose times are exact.

#include "keyway/profiler_plugin/explain.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/findings.h"
#include "keyway/profiler_plugin/explain/profile_accounts.h"
#include "keyway/support/text.h"
#include "keyway/tests/profiler_plugin/trace_reader/lanes.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::string StackOf(std::string_view frames) {
  return absl::StrCat(R"("Call stack":")", frames, "\"");
}

// Four steps of 10 ms, each of the events that `step` gives for its start.
template <class Step>
std::vector<std::string> FourSteps(Step step) {
  std::vector<std::string> events;
  for (int i = 0; i < 4; ++i) {
    events.push_back(ScopeSlice(absl::StrCat("ProfilerStep#", i), 10'000 * i, 10'000));
    for (const std::string& event : step(10'000 * i)) events.push_back(event);
  }
  return events;
}
using Events = std::vector<std::string>;

kp::Explanation ExplainEvents(const Events& events) {
  return kp::Explain(ReadText(TraceOf(events)));
}

std::vector<std::string> FindingsOf(const kp::Explanation& explanation) {
  std::vector<std::string> findings;
  findings.reserve(explanation.findings.size());
  for (const kp::Finding& each : explanation.findings)
    findings.push_back(absl::StrCat(each.kind, " ", each.percent, " ", each.location));
  return findings;
}

TEST(ExplainTest, PhasesPartitionTheWallTime) {
  const kp::Explanation explanation = ExplainEvents(FourSteps([](int at) {
    return Events{
        ScopeSlice("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", at, 500),
        OpSlice("aten::stack", at + 100, 200),
        OpSlice("aten::mm", at + 500, 3000),
        OpSlice("autograd::engine::evaluate_function: MmBackward0", at + 3500, 2000),
        OpSlice("autograd::engine::evaluate_function: TBackward0", at + 5600, 1900),
        OpSlice("c10d::allreduce_", at + 7500, 800),
        OpSlice("aten::item", at + 8300, 400),
        Slice("cuda_runtime", "cudaStreamSynchronize", at + 8400, 300),
        ScopeSlice("Optimizer.step#SGD.step", at + 8700, 1100)};
  }));
  EXPECT_THAT(explanation.phases, ElementsAre(0, 2000, 12'400, 16'000, 4400, 0, 3200, 1200, 800));
  EXPECT_EQ(explanation.wall_us, 40'000);
  EXPECT_EQ(explanation.steps, 4);
  EXPECT_EQ(explanation.median_step_us, 10'000);
  EXPECT_THAT(FindingsOf(explanation), IsEmpty());
}

TEST(ExplainTest, WithoutMarksAnOptimizerGivesTheStepsAndTheFirstIsSetUp) {
  Events events = {OpSlice("aten::normal_", 0, 10)};
  for (int at = 50'000; at < 53'000; at += 1000) {
    events.push_back(OpSlice("aten::mm", at, 900));
    events.push_back(ScopeSlice("Optimizer.step#SGD.step", at + 900, 100));
  }
  const kp::Explanation explanation = ExplainEvents(events);
  EXPECT_EQ(explanation.steps, 3);
  EXPECT_THAT(explanation.phases, ElementsAre(51'000, 0, 1800, 0, 200, 0, 0, 0, 0));
  EXPECT_THAT(FindingsOf(explanation), IsEmpty());
}

TEST(ExplainTest, OptimizersThatTakeTurnsMakeOneStepAndALaterLoopCountsToo) {
  Events events;
  const auto add = [&events](const char* name, const char* line) {
    events.push_back(
        Slice("user_annotation", name, 100 * static_cast<int>(events.size()), 90, StackOf(line)));
  };
  for (int i = 0; i < 20; ++i) {
    add("Optimizer.step#Adam.step", "gan.py(1): train");
    add("Optimizer.step#Adam.step", "gan.py(2): train");
  }
  EXPECT_EQ(ExplainEvents(events).steps, 20);
  for (int i = 0; i < 10; ++i) add("Optimizer.step#SGD.step", "gan.py(3): tune");
  EXPECT_EQ(ExplainEvents(events).steps, 30);
}

TEST(ExplainTest, ALongGapGoesToTheUsersInnermostFrame) {
  const kp::Explanation explanation = ExplainEvents(FourSteps([](int at) {
    return Events{Slice("python_function", "train.py(3): main", at, 10'000),
                  OpSlice("aten::mm", at, 6000),
                  Slice("python_function", "/home/me/metrics.py(17): accuracy", at + 6000, 4000),
                  Slice("python_function", "/usr/lib/python3.12/json/encoder.py(183): encode",
                        at + 7000, 2000)};
  }));
  EXPECT_THAT(FindingsOf(explanation), ElementsAre("python 40 metrics.py(17): accuracy"));
}

TEST(ExplainTest, OnlyTheUsersOwnCopiesAreNeedless) {
  const auto findings_with = [](const char* frames) {
    return FindingsOf(ExplainEvents(FourSteps([frames](int at) {
      return Events{OpSlice("aten::mm", at, 7000),
                    OpSlice("aten::to", at + 7000, 3000, StackOf(frames))};
    })));
  };
  EXPECT_THAT(findings_with("train.py(9): main"), ElementsAre("copies 30 train.py(9): main"));
  EXPECT_THAT(findings_with("env/site-packages/lib/a.py(1): f;train.py(9): main"), IsEmpty());
}

TEST(ExplainTest, TheHostsTimeCostsOnlyWhileTheDeviceIsIdle) {
  const auto explain_with = [](int kernel_us) {
    return ExplainEvents(FourSteps([kernel_us](int at) {
      return Events{OpSlice("aten::mm", at, 5000), Launch("gemm", at + 1, kernel_us)};
    }));
  };
  EXPECT_THAT(FindingsOf(explain_with(9900)), IsEmpty());
  EXPECT_THAT(FindingsOf(explain_with(2000)), ElementsAre("python 50 ", "idle_gpu 30 "));
  EXPECT_THAT(explain_with(2000).device, Mentions("busy for 20%", "gemm"));
  EXPECT_THAT(explain_with(2000).notes, ElementsAre(Mentions("no Python stacks")));
}

TEST(ExplainTest, OneLongWaitInAnItemIsTheDevicesTime) {
  const kp::Explanation explanation = ExplainEvents(FourSteps([](int at) {
    return Events{ScopeSlice("data", at, 2000), OpSlice("aten::mm", at + 2000, 1000),
                  Launch("gemm", at + 2001, 8000),
                  OpSlice("aten::item", at + 3000, 7000, StackOf("t.py(9): main")),
                  Slice("cuda_runtime", "cudaStreamSynchronize", at + 3001, 6998)};
  }));
  EXPECT_THAT(FindingsOf(explanation), ElementsAre(testing::StartsWith("dataloader")));
}

TEST(ExplainTest, ADeviceThatIsWaitedForIsNotIdleThoughTheTraceLacksItsWork) {
  const kp::Explanation explanation = ExplainEvents(FourSteps([](int at) {
    return Events{OpSlice("aten::mm", at, 500), Launch("gemm", at + 1, 100),
                  Slice("cuda_runtime", "cudaStreamSynchronize", at + 500, 9500)};
  }));
  EXPECT_THAT(FindingsOf(explanation), IsEmpty());
  EXPECT_THAT(explanation.notes, ElementsAre(Mentions("lacks some of its work")));
}

TEST(ExplainTest, ASmallScopeIsNotBlamedForBeingTheOnlyOne) {
  const kp::Explanation explanation = ExplainEvents(FourSteps([](int at) {
    return Events{OpSlice("aten::mm", at, 9900), Launch("gemm", at + 1, 2000),
                  ScopeSlice("Optimizer.step#SGD.step", at + 9900, 100)};
  }));
  EXPECT_THAT(FindingsOf(explanation), ElementsAre("idle_gpu 80 "));
}

TEST(ExplainTest, TheDriversStartIsSetUpUnlessItRecurs) {
  const auto slow_copy = [](int at) {
    return absl::StrCat(OpSlice("aten::to", at, 90'000), ",",
                        Slice("cuda_runtime", "cudaMalloc", at, 89'990), ",",
                        OpSlice("aten::mm", at + 90'000, 10'000));
  };
  const kp::Explanation once = ExplainEvents({slow_copy(0)});
  EXPECT_EQ(once.phases[static_cast<int>(kp::Phase::kSetup)], 89'990);
  EXPECT_THAT(FindingsOf(once), IsEmpty());
  const Events with_work = {Slice("kernel", "fill", 0, 1), slow_copy(1),
                            Slice("kernel", "gemm", 90'001, 10'000)};
  EXPECT_THAT(FindingsOf(ExplainEvents(with_work)), IsEmpty());
  Events events;
  for (int i = 0; i < 9; ++i) {
    events.insert(events.end(), {ScopeSlice(absl::StrCat("ProfilerStep#", i), 100'000 * i, 100'000),
                                 slow_copy(100'000 * i)});
  }
  EXPECT_THAT(FindingsOf(ExplainEvents(events)), ElementsAre(testing::StartsWith("copies 88")));
}

TEST(ExplainTest, WithoutOperatorsNoTimeIsSaidToBeBetweenThem) {
  const kp::Explanation explanation =
      ExplainEvents(FourSteps([](int at) { return Events{ScopeSlice("Execute", at, 9000)}; }));
  EXPECT_THAT(FindingsOf(explanation), IsEmpty());
  EXPECT_THAT(kp::FormatExplanation(explanation),
              Mentions("no operators", "Scopes of the whole run", "Execute"));
}

TEST(ExplainTest, ATraceOfTheDeviceAloneIsJudged) {
  const kp::Explanation explanation =
      ExplainEvents({Slice("kernel", "gemm", 0, 300), Slice("kernel", "ncclKernel", 800, 200)});
  EXPECT_EQ(explanation.wall_us, 1000);
  EXPECT_THAT(FindingsOf(explanation), ElementsAre("idle_gpu 50 ", "communication 20 "));
}

TEST(ExplainTest, TheTableHasTheKernelsIfOperatorsLaunchedLittle) {
  const auto screen_with = [](int graph_us) {
    return kp::FormatExplanation(
        ExplainEvents({OpSlice("aten::view", 0, 5), OpSlice("aten::mm", 10, 5),
                       Launch("gemm", 11, 100), Launch("captured", 200, graph_us)}));
  };
  EXPECT_THAT(screen_with(50), Mentions("Operators of", "aten::mm"));
  EXPECT_THAT(screen_with(50), Not(Mentions("aten::view")));
  EXPECT_THAT(screen_with(900), Mentions("Kernels and copies of", "\ncaptured", "90.0%"));
}

TEST(ExplainTest, TheHeadlineShowsWhatTheMedianHides) {
  const auto screen_with = [](int first_us) {
    return kp::FormatExplanation(ExplainEvents(
        {ScopeSlice("ProfilerStep#1", 0, first_us), ScopeSlice("ProfilerStep#2", first_us, 100)}));
  };
  EXPECT_THAT(screen_with(100), Mentions("2 steps of 100 us (median)"));
  EXPECT_THAT(screen_with(9900), Mentions("2 steps of 100 us (median; the mean is 5 ms)"));
}

TEST(ExplainTest, WhatHappensOnceIsNotSaidToBeInEachStep) {
  Events events = FourSteps([](int at) { return Events{OpSlice("aten::mm", at, 6000)}; });
  EXPECT_THAT(ExplainEvents(events).findings.at(0).evidence, Mentions("40% of each step"));
  events.push_back(OpSlice("aten::mm", 200'000, 1));
  EXPECT_THAT(ExplainEvents(events).findings.at(0).evidence, Mentions("88% of the time"));
}

TEST(ExplainTest, AClosuresForwardPassIsNotTheOptimizers) {
  const kp::Explanation explanation = ExplainEvents(FourSteps([](int at) {
    return Events{ScopeSlice("Optimizer.step#Adam.step", at, 10'000), OpSlice("aten::mm", at, 4000),
                  OpSlice("autograd::engine::evaluate_function: MmBackward0", at + 4000, 5000),
                  OpSlice("aten::add_", at + 9000, 1000)};
  }));
  EXPECT_THAT(explanation.phases, ElementsAre(0, 0, 16'000, 20'000, 4000, 0, 0, 0, 0));
}

TEST(ExplainTest, AStragglerHidesNoOtherFindingOfItsLine) {
  namespace internal = kp::internal;
  std::vector<internal::Account> ranks(2);
  const auto site = [](kp::Phase phase) {
    return internal::Site{phase, internal::Cause::kPlain, false, "t.py(9): train", ""};
  };
  for (internal::Account& rank : ranks) rank.steps = 10, rank.steady[site(kp::Phase::kData)] = 40;
  ranks[0].steady[site(kp::Phase::kForward)] = 40;
  ranks[0].steady[site(kp::Phase::kCommunication)] = 20;
  ranks[1].steady[site(kp::Phase::kForward)] = 60;
  kp::MemoryUse& memory = ranks[1].memory.emplace_back();
  memory.device = "CPU", memory.growth_line = "t.py(9): train";
  memory.peak = 999, memory.growth_per_step = 5;
  EXPECT_THAT(FindingsOf(internal::ExplainAccounts(ranks, {})),
              ElementsAre("dataloader 40 t.py(9): train", "straggler 20 t.py(9): train",
                          "leak 5 t.py(9): train"));
}

TEST(ExplainTest, ABusyDeviceInAFewStepsHidesNothingThatTheyLacked) {
  namespace internal = kp::internal;
  const internal::Account window = internal::AccountsOf(ReadText(TraceOf(FourSteps([](int at) {
    return Events{OpSlice("aten::mm", at, 10'000), Launch("gemm", at + 1, 9990)};
  }))))[0];
  internal::Account run;
  run.steps = 100;
  run.steady[{kp::Phase::kForward, internal::Cause::kPlain, true, "a.py(1): f", "aten::mm"}] = 1e6;
  run.steady[{kp::Phase::kOutside, internal::Cause::kComputes, true, "a.py(2): score", ""}] = 1e6;
  internal::AddDeviceUse(window, run);
  const kp::Explanation explanation = internal::ExplainAccounts({run}, {});
  EXPECT_THAT(FindingsOf(explanation), ElementsAre("python 50 a.py(2): score"));
  EXPECT_THAT(explanation.device, Mentions("busy for 50%"));
}

TEST(ExplainTest, AFewSamplesMakeNoFinding) {
  namespace internal = kp::internal;
  const auto explain_with = [](double us) {
    internal::Account run;
    run.is_sampled = true;
    run.steady[{kp::Phase::kForward, internal::Cause::kPlain, true, "a.py(1): f", "aten::mm"}] = us;
    run.steady[{kp::Phase::kOutside, internal::Cause::kComputes, true, "a.py(2): g", ""}] = us;
    return internal::ExplainAccounts(internal::DecodeAccounts(internal::EncodeAccounts({run})), {});
  };
  EXPECT_THAT(FindingsOf(explain_with(5000)), IsEmpty());
  EXPECT_THAT(explain_with(5000).notes, ElementsAre(Mentions("too short")));
  EXPECT_THAT(FindingsOf(explain_with(50'000)), ElementsAre("python 50 a.py(2): g"));
  EXPECT_THAT(explain_with(500'000).notes, IsEmpty());
}

TEST(ExplainTest, ADeviceIsNotIdleForTheSetUp) {
  Events events = {Launch("weights", 0, 10)};
  for (int at = 900'000; at < 940'000; at += 10'000) {
    events.insert(events.end(), {OpSlice("aten::mm", at, 9900), Launch("gemm", at + 1, 9900),
                                 ScopeSlice("Optimizer.step#SGD.step", at + 9900, 100)});
  }
  EXPECT_THAT(FindingsOf(ExplainEvents(events)), IsEmpty());
}

TEST(ExplainTest, OneShortScopeAtTheEndIsNoModelsCall) {
  const kp::Explanation explanation =
      ExplainEvents({OpSlice("aten::mm", 0, 100'000), ScopeSlice("save", 100'000, 100)});
  EXPECT_EQ(explanation.steady_phases, explanation.phases);
}

TEST(ExplainTest, TheRankThatWaitsLeastIsTheStraggler) {
  Events events;
  for (const int rank : {0, 1, 2}) {
    const int work_us = rank == 1 ? 8500 : 5000;
    const Events own = FourSteps([&](int at) {
      return Events{OpSlice("aten::mm", at, 5000, StackOf("t.py(1): f")),
                    OpSlice("aten::sort", at + 5000, work_us - 5000, StackOf("t.py(2): g")),
                    ScopeSlice("gloo:all_reduce", at + work_us, 10'000 - work_us, 2)};
    });
    events.push_back(
        absl::StrReplaceAll(absl::StrJoin(own, ","),
                            {{R"("pid":9)", absl::StrCat(R"("pid":"[rank )", rank, R"(] 9")")}}));
  }
  const kp::Explanation explanation = ExplainEvents(events);
  EXPECT_THAT(FindingsOf(explanation), ElementsAre("straggler 35 t.py(2): g", "communication 15 "));
  EXPECT_THAT(explanation.findings[0].evidence, Mentions("wait for rank 1"));
}

TEST(ExplainTest, TheScreenFitsWhateverTheNames) {
  const std::string name = "\\u001b[2J" + std::string(500, 'x');
  kp::Explanation explanation = ExplainEvents(FourSteps([&](int at) {
    Events events;
    for (int i = 0; i < 30; ++i)
      events.push_back(OpSlice(absl::StrCat("步", i, name), at + (30 * i), 25));
    events.push_back(OpSlice("last", at + 9990, 5, StackOf("a.py(1): " + name)));
    return events;
  }));
  ASSERT_EQ(explanation.findings.size(), 1U);
  for (const std::size_t count : {1, 30}) {
    explanation.findings.resize(count, explanation.findings[0]);
    explanation.notes.resize(count, name);
    const std::string screen = kp::FormatExplanation(explanation);
    EXPECT_LE(std::count(screen.begin(), screen.end(), '\n'), 45);
    EXPECT_EQ(screen.find('\x1b'), screen.npos);
    for (const std::string& line : Lines(screen))
      EXPECT_LE(keyway::support::DisplayWidth(line), 100U) << line;
  }
}

TEST(ExplainTest, RealTracesAreAccountedForInFull) {
  REQUIRE(!ReferencePath("").empty(), "KEYWAY_REFERENCE_DIR is not set.");
  ASSERT_THAT(ReferenceTraces("gpu_traces"), Not(IsEmpty()));
  double device_wait_us = 0;
  for (const std::string& stem : ReferenceTraces("gpu_traces")) {
    const kp::Explanation explanation = kp::Explain(kp::ReadChromeTrace(stem + ".json.gz"));
    EXPECT_GT(explanation.wall_us, 0) << stem;
    EXPECT_NEAR(explanation.wall_us, explanation.summary.wall_us(), 0.1 * explanation.wall_us)
        << stem;
    EXPECT_THAT(explanation.device, Mentions("is busy for")) << stem;
    device_wait_us += explanation.phases[static_cast<int>(kp::Phase::kDeviceWait)];
  }
  EXPECT_GT(device_wait_us, 0);
}

// The text is as keyway first wrote it. A later one must go on reading it.
TEST(ExplainTest, ASampledAccountInATraceIsUsed) {
  const kp::Explanation explanation = kp::Explain(ReadText(
      R"({"keywayAccount":"account\t0\t9\t0\t1\t5\t20.000\nsetup\t50.000\t0\t0\t0\t\t\nsteady\t60.000\t2\t0\t1\ta.py(1): f\taten::mm\n)"
      R"(steady\t40.000\t8\t3\t1\ta.py(2): g\t\nlater\tkind\n","traceEvents":[)" +
      OpSlice("aten::mm", 0, 1) + "]}"));
  EXPECT_EQ(explanation.wall_us, 150);
  EXPECT_THAT(FindingsOf(explanation), ElementsAre("python 40 a.py(2): g"));
}

}  // namespace
