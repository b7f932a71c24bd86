#include "keyway/profiler_plugin/session.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <future>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/tests/testing/allocations.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"

namespace {

using keyway::Scope;
using testing::ElementsAre;
using testing::IsEmpty;

kp::Options With(bool kp::Options::* option) {
  kp::Options options;
  options.*option = true;
  return options;
}

std::int64_t UnixNs() { return std::chrono::system_clock::now().time_since_epoch().count(); }

TEST(KeyNameTest, AnEventKeepsTheNameOfItsKeyWhenThatIsGivenOutAgain) {
  static keyway::Op<void(const Tensor&)> op{"session::renamed"};
  keyway::profiler::Session session;
  std::vector<std::string> names;
  for (int i = 0; i < 10; ++i) {
    keyway::Library plugin;
    const keyway::Key key = plugin.NewBackend(names.emplace_back("Device" + std::to_string(i)));
    plugin.Kernel(op, key, [](const Tensor&) {});
    op(Tensor({key}));
  }
  const keyway::profiler::Profile profile = session.Stop();
  for (std::size_t i = 0; i < names.size(); ++i)
    EXPECT_EQ(profile.events()[i].dispatch_key(), names[i]);
}

TEST(SessionTest, RecordsOneTreeThatViewsReadThrough) {
  static keyway::Op<void(const Tensor&)> op{"s::op.T"};
  keyway::Library lib;
  lib.Kernel(op, kCpu, [](const Tensor&) { leaf(); });
  leaf();
  kp::Session session;
  {
    const Scope scope(std::string("load batch"));
    const keyway::GraphScope graph(3, "inductor_wrapper_call");
    op(Cpu());
    EXPECT_EQ(ErrorOf([] { run([] { throw keyway::Error("thrown"); }); }), "thrown");
  }
  leaf();
  auto first = std::make_unique<kp::Profile>(session.Stop());
  const kp::KinetoEvent event = EventNamed(*first, "s::op");
  const kp::Profile profile = std::move(*first);
  first.reset();

  EXPECT_EQ(Outline(profile), "load batch(graph_3_inductor_wrapper_call(s::op(leaf) run)) leaf");
  EXPECT_EQ(event.kind(), kp::EventKind::kOperator);
  EXPECT_EQ(event.overload(), "T");
  EXPECT_EQ(event.dispatch_key(), "CPU");
  EXPECT_EQ(event.thread_id(), syscall(SYS_gettid));
  EXPECT_EQ(event.parent()->kind(), kp::EventKind::kGraph);
  EXPECT_EQ(event.children()[0].graph_id(), 3);
  EXPECT_EQ(profile.events()[0].graph_id(), std::nullopt);
  EXPECT_NE(event.correlation_id(), event.children()[0].correlation_id());
  EXPECT_THAT(event.inputs(), IsEmpty());
  EXPECT_EQ(event.name().data(), EventNamed(profile, "s::op").name().data());
  EXPECT_THAT(ErrorOf([&] { session.Stop(); }), Mentions("has stopped"));
}

TEST(SessionTest, TimesAreTheSystemClocks) {
  kp::Session session;
  std::int64_t inside[2] = {};
  const std::int64_t before = UnixNs();
  run([&] {
    inside[0] = UnixNs();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    inside[1] = UnixNs();
  });
  const std::int64_t after = UnixNs();
  const kp::Profile profile = session.Stop();
  constexpr std::int64_t kSlack = 200'000;
  const auto between = [](std::int64_t low, std::int64_t high) {
    return testing::AllOf(testing::Ge(low - kSlack), testing::Le(high + kSlack));
  };
  EXPECT_THAT(profile.events()[0].start_ns(), between(before, inside[0]));
  EXPECT_THAT(profile.events()[0].end_ns(), between(inside[1], after));
}

TEST(SessionTest, RecordsInputsAndFlopsWithoutKeepingATensor) {
  using Tensors = std::vector<Tensor>;
  static keyway::Op<void(const Tensor&, const Tensors&, std::optional<Tensor>, std::int64_t, double,
                         bool, const std::vector<int>&, const char*, const Body&)>
      op{"s::inputs"};
  keyway::Library lib;
  lib.Default(op, [](auto&&...) {});
  kp::SetFlopFormula(op, [](const std::vector<kp::Input>& in) {
    return static_cast<std::uint64_t>(in[0].sizes.at(1) * static_cast<std::int64_t>(-in[3].number));
  });
  kp::Session session(With(&kp::Options::with_flops));
  for (const std::size_t count : {2, 2, 900}) {  // The first call, the usual way, and a long list.
    op(Cpu(0, {2, 1LL << 40}), Tensors(count, Cpu(0, {4})), {}, -3, 0.5, true, {1, 2}, "mean", {});
  }
  op(Cpu(), {}, {}, 0, 0, false, {}, nullptr, {});
  EXPECT_EQ(Tensor::alive, 0);
  const kp::Profile profile = session.Stop();

  for (const kp::KinetoEvent event :
       {profile.events()[0], profile.events()[1], profile.events()[2]}) {
    EXPECT_THAT(event.dtypes(), ElementsAre("float", "TensorList", "", "Scalar", "Scalar", "Scalar",
                                            "ScalarList", "String", "Body"));
    EXPECT_THAT(event.scalar_inputs(),
                ElementsAre("", "", "", "-3", "0.5", "True", "[1, 2]", "mean", ""));
    EXPECT_THAT(event.shapes()[0], ElementsAre(2, 1LL << 40));
    EXPECT_THAT(event.inputs()[1].elements.back().sizes, ElementsAre(4));
    EXPECT_EQ(event.flops(), 3ULL << 40);
  }
  EXPECT_EQ(profile.events()[2].inputs()[1].elements.size(), 900U);
  EXPECT_THAT(profile.warnings(), ElementsAre(Mentions("s::inputs", "threw")));
}

TEST(SessionTest, ChargesMemoryToTheOpenEvent) {
  kp::Session plain;
  kp::Session session(With(&kp::Options::profile_memory));
  run([] {
    kp::ReportAllocation(&run, 100);
    const Scope scope("inner");
    kp::ReportAllocation(&leaf, 30);
    kp::ReportAllocation(nullptr, 7, 1);
  });
  kp::ReportFree(&run, 100);
  const kp::Profile profile = session.Stop();
  const kp::Summary summary = kp::KeyAverages(profile);
  EXPECT_EQ(RowNamed(summary, "run").self_cpu_memory_bytes, 100);
  EXPECT_EQ(RowNamed(summary, "run").cpu_memory_bytes, 130);
  EXPECT_EQ(RowNamed(summary, "run").device_memory_bytes, 7);
  EXPECT_EQ(RowNamed(summary, "[memory]").cpu_memory_bytes, -100);
  EXPECT_EQ(profile.events()[4].device(), 1);
  EXPECT_EQ(Outline(plain.Stop()), "run(inner)");
}

TEST(SessionTest, LinksBackwardToForwardAcrossThreads) {
  EXPECT_EQ(kp::MarkForward(), kp::kNoSequence);
  kp::Session session;
  std::int64_t number = 0;
  run([&] { leaf(), number = kp::MarkForward(); });
  std::thread([number] {
    const Scope scope("Backward");
    kp::MarkBackward(number);
  }).join();
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(EventNamed(profile, "run").sequence_number(), number);
  EXPECT_EQ(EventNamed(profile, "leaf").sequence_number(), std::nullopt);
  EXPECT_EQ(EventNamed(profile, "Backward").sequence_number(), number);
  EXPECT_EQ(EventNamed(profile, "Backward").forward_thread_id(), syscall(SYS_gettid));
}

[[gnu::noinline]] int CallsLeaf() { return leaf(), std::rand(); }

TEST(SessionTest, RecordsTheCallersStack) {
  kp::Session session(With(&kp::Options::with_stack));
  CallsLeaf();
  EXPECT_THAT(session.Stop().events()[0].stack().at(0), Mentions("CallsLeaf"));
}

TEST(SessionTest, AStepDoesNotHideTheStackFromAFlameGraph) {
  kp::Session session(With(&kp::Options::with_stack));
  CallsLeaf();
  session.Step();
  EXPECT_THAT(kp::FormatFoldedStacks(session.Stop()),
              testing::ContainsRegex("ProfilerStep\\*;.*CallsLeaf[^;]*;leaf "));
}

TEST(SessionTest, ALoopCanRunOverATemporary) {
  kp::Session session;
  run([] { leaf(); });
  std::string names;
  for (const kp::FunctionEvent& row : kp::KeyAverages(session.Snapshot()).rows()) names += row.name;
  for (const kp::KinetoEvent event : session.Stop().events()) names += event.name();
  EXPECT_EQ(names, "runleafrunleaf");
}

TEST(SessionTest, SeesThreadsThatAlreadyRunAndKeepsWhatIsUnfinished) {
  std::promise<void> started;
  std::promise<void> outer_began;
  std::promise<void> entered;
  std::promise<void> stopped;
  std::thread worker([&] {
    run([&] {  // Before the session, and so not in it.
      outer_began.set_value();
      started.get_future().wait();
      run([&] {
        leaf();
        entered.set_value();
        stopped.get_future().wait();
      });
      leaf();
    });
  });
  outer_began.get_future().wait();
  kp::Session session;
  started.set_value();
  entered.get_future().wait();
  const kp::Profile profile = std::async(std::launch::async, [&] { return session.Stop(); }).get();
  kp::Session next;
  stopped.set_value();
  worker.join();
  EXPECT_EQ(Outline(profile), "run+(leaf)");
  EXPECT_THAT(kp::FormatTable(kp::KeyAverages(profile)), Mentions("Unfinished events: "));
  EXPECT_EQ(Outline(next.Stop()), "leaf");
}

TEST(SessionTest, CanKeepToItsOwnThread) {
  kp::Options options;
  options.all_threads = false;
  kp::Session session(options);
  run([] { std::thread([] { leaf(), leaf(); }).join(); });
  EXPECT_EQ(Outline(session.Stop()), "run");
}

TEST(SessionTest, OverlappingSessionsEachGetTheirEvents) {
  kp::Session first;
  std::optional<kp::Session> second;
  kp::Profile profile;
  run([&] {
    second.emplace();
    run([&] { leaf(), profile = first.Stop(), leaf(); });
  });
  EXPECT_EQ(Outline(profile), "run+(run+(leaf))");
  EXPECT_EQ(Outline(second->Stop()), "run(leaf leaf)");

  const std::vector<kp::Session> eight(8);
  EXPECT_THAT(ErrorOf([] { return kp::Session(); }), Mentions("8 profiler sessions"));
}

TEST(SessionTest, AScopeThatEndsOutOfOrderStandsAlone) {
  kp::Session session;
  std::unique_ptr<Scope> scope;
  run([&] { scope = std::make_unique<Scope>("outlives"), leaf(); });
  scope = std::make_unique<Scope>("ends inside");
  run([&] { scope.reset(); });
  scope = std::make_unique<Scope>("moves");
  std::thread([&] { scope.reset(); }).join();
  leaf();
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(Outline(profile), "run(leaf) outlives~ ends inside~ run moves~ leaf");
  EXPECT_LE(EventNamed(profile, "moves").end_ns(), profile.events()[6].start_ns());
}

TEST(SessionTest, StepsNestWhereverTheyAreMarked) {
  kp::Session session;
  leaf();
  session.Step();
  run([&] { leaf(), session.Step(), leaf(); });
  leaf();
  session.Step();
  leaf();
  EXPECT_EQ(Outline(session.Stop()),
            "ProfilerStep#0(leaf) run(ProfilerStep#1(leaf) leaf) ProfilerStep#2(leaf) "
            "ProfilerStep#3(leaf)");
}

TEST(SessionTest, FollowsASchedule) {
  std::vector<std::string> outlines;
  kp::Options options;
  options.schedule =
      kp::Schedule{/*wait=*/1, /*warmup=*/1, /*active=*/2, /*repeat=*/2, /*skip_first=*/1};
  options.on_profile = [&](const kp::Profile& profile) { outlines.push_back(Outline(profile)); };
  kp::Session session(options);
  for (int step = 0; step < 14; ++step) {
    {
      const Scope scope(std::to_string(step));
    }
    session.Step();
  }
  const std::string last = Outline(session.Stop());
  EXPECT_THAT(outlines, ElementsAre("ProfilerStep#3(3) ProfilerStep#4(4)",
                                    "ProfilerStep#7(7) ProfilerStep#8(8)"));
  EXPECT_EQ(last, outlines.back());

  options.schedule->active = 0;
  EXPECT_THAT(ErrorOf([&] { return kp::Session(options); }), Mentions("active step"));
}

TEST(SessionTest, KeepsEveryCycleThatNoHandlerTakes) {
  kp::Options options;
  options.schedule = kp::Schedule{/*wait=*/1, /*warmup=*/0, /*active=*/1};
  options.record_shapes = true;
  kp::Session session(options);
  for (int step = 0; step < 5; ++step) {
    run([] { leaf(); });
    session.Step();
  }
  leaf();
  const std::string expected = "ProfilerStep#1(run(leaf)) ProfilerStep#3(run(leaf)) leaf";
  EXPECT_EQ(Outline(session.Snapshot()), expected);
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(Outline(profile), expected);
  std::set<std::uint64_t> ids;
  for (const kp::KinetoEvent event : profile.events()) {
    EXPECT_TRUE(ids.insert(event.correlation_id()).second);
    EXPECT_EQ(event.dtypes().size(), event.name() == "run" ? 1U : 0U);
  }
}

TEST(SessionTest, DropsAndCountsTheCyclesThatPassTheCap) {
  kp::Options options;
  options.schedule.emplace();
  options.max_bytes = 1 << 16;
  kp::Session session(options);
  for (int step = 0; step < 100; ++step) {
    for (int i = 0; i < 99; ++i) leaf();
    session.Step();
  }
  const kp::Profile profile = session.Stop();
  EXPECT_THAT(profile.events().size(),
              testing::AllOf(testing::Gt(1000U), testing::Lt(65536U / 24)));
  EXPECT_EQ(profile.events().size() + profile.dropped_events(), 10'000U);
  EXPECT_THAT(profile.warnings(), testing::ElementsAre(Mentions("cycle(s)", "max_bytes")));
}

TEST(SessionTest, AScheduleThatNeverBecameActiveSaysSo) {
  kp::Options options;
  options.schedule = kp::Schedule{/*wait=*/1, /*warmup=*/1};
  kp::Session session(options);
  session.Step();
  EXPECT_THAT(session.Stop().warnings(),
              testing::ElementsAre(Mentions("after 1 step(s)", "Step()")));
}

TEST(SessionTest, FollowsAScheduleOfAnyShape) {
  using kp::StepAction;
  std::vector<std::string> outlines;
  kp::Options options;
  options.custom_schedule = [](std::int64_t step) {
    return std::vector{StepAction::kWarmUp, StepAction::kSkip,   StepAction::kRecord,
                       StepAction::kRecord, StepAction::kWarmUp, StepAction::kRecordAndFinish,
                       StepAction::kRecord}
        .at(step);
  };
  options.on_profile = [&](const kp::Profile& profile) { outlines.push_back(Outline(profile)); };
  kp::Session session(options);
  for (int step = 0; step < 6; ++step) leaf(), session.Step();
  session.Stop();
  EXPECT_THAT(outlines,
              ElementsAre("ProfilerStep#2(leaf) ProfilerStep#3(leaf)", "ProfilerStep#5(leaf)"));

  options.schedule.emplace();
  EXPECT_THAT(ErrorOf([&] { return kp::Session(options); }), Mentions("not both"));
}

TEST(SessionTest, AScheduleGoesOnAfterItsCallbackThrows) {
  kp::Options options;
  options.schedule.emplace();
  int calls = 0;
  options.on_profile = [&](const kp::Profile&) {
    if (++calls == 1) throw keyway::Error("disk full");
  };
  kp::Session session(options);
  EXPECT_EQ(ErrorOf([&] { session.Step(); }), "disk full");
  for (int i = 0; i < 3; ++i) session.Step();
  EXPECT_EQ(calls, 3);
}

TEST(SessionTest, AStepKeepsTheChildrenOfAnAsyncScope) {
  kp::Session session;
  auto scope = std::make_unique<Scope>("a");
  session.Step();
  leaf();
  run([&] { scope.reset(); });
  session.Step();
  EXPECT_THAT(Outline(session.Stop()), Mentions("ProfilerStep#1(leaf run)"));
}

TEST(SessionTest, PastTheCapDropsAndCountsButEndsWhatBegan) {
  for (const std::size_t cap : {0, 100, 1024, 5000}) {
    kp::Options options;
    options.max_bytes = cap;
    kp::Session session(options);
    run([] {
      for (int i = 0; i < 999; ++i) leaf();
    });
    const kp::Profile profile = session.Stop();
    EXPECT_EQ(profile.events().size() + profile.dropped_events(), 1000U);
    // An event takes 8 bytes, and a few at the end of each chunk go unused.
    EXPECT_LE(profile.events().size(), cap / 8);
    EXPECT_GE(profile.events().size() + 8, cap / 9);
    for (const kp::KinetoEvent event : profile.events()) EXPECT_TRUE(event.finished());
    EXPECT_THAT(kp::FormatTable(kp::KeyAverages(profile)),
                Mentions("Dropped events: " + std::to_string(profile.dropped_events())));
  }
}

TEST(SessionTest, ARecordedCallAllocatesNothing) {
  static keyway::Op<void(const Tensor&)> op{"s::quiet"};
  keyway::Library lib;
  lib.Default(op, [](const Tensor&) {});
  const Tensor tensor = Cpu(0, {2, 3});
  const kp::Session plain;
  const kp::Session shapes(With(&kp::Options::record_shapes));
  for (int i = 0; i < 100'000; ++i) op(tensor);  // Into a large chunk.
  EXPECT_EQ(WarmAllocations([&] {
              const Scope scope("a scope whose name is not short");
              op(tensor);
            }),
            0U);
}

}  // namespace
