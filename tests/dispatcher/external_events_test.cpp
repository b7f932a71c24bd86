#include "keyway/dispatcher/external_events.h"

#include <chrono>
#include <cstdint>
#include <future>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/interest.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/tests/testing/allocations.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"

namespace {

using keyway::BeginOperator;
using keyway::DeclareOperator;
using keyway::EndEvent;
using keyway::Event;
using keyway::EventToken;
using keyway::Interest;
using testing::ElementsAre;
using testing::IsEmpty;

int descriptions = 0;

void DescribeRows(const void* address, keyway::ArgWriter& out) {
  ++descriptions;
  out.Tensor("half", {*static_cast<const std::int64_t*>(address), 4});
}

keyway::Operator Gemm() {
  return DeclareOperator("rt::gemm", "out", {{"", "Tensor", &DescribeRows}, {"plan", "Plan"}});
}

void RunGemm(std::int64_t rows, const keyway::StackFrame* stack = nullptr) {
  const void* const inputs[] = {&rows, &descriptions};
  EndEvent(BeginOperator(Gemm(), {&inputs[0], stack}));
}

TEST(ExternalEventsTest, ADeclarationIsInternedApartFromTheDispatchersOperators) {
  EXPECT_EQ(Gemm(), Gemm());
  EXPECT_NE(Gemm(), DeclareOperator("rt::gemm", "out"));
  EXPECT_EQ(keyway::FindOperatorById(Gemm().id()), Gemm());
  EXPECT_EQ(Gemm().full_name(), "rt::gemm.out");
  EXPECT_EQ(keyway::FindOperator("rt::gemm.out"), std::nullopt);
  EXPECT_THAT(keyway::ListOperators(), testing::Not(testing::Contains(Gemm())));

  const keyway::Operator twin = DeclareOperator("leaf");
  EXPECT_NE(twin, keyway::GetOperator("leaf"));
  EXPECT_THAT(keyway::ValidateOperators(), IsEmpty());
  EXPECT_THAT(ErrorOf([&] { twin.CallBoxed({}); }), Mentions("external operator"));
  EXPECT_THAT(ErrorOf([&] { twin.Typed<void()>(); }), Mentions("external operator"));
  EXPECT_EQ(DeclareOperator("any text: 0/1").schema().name, "any text: 0/1");
  EXPECT_THAT(
      ErrorOf([] { DeclareOperator("wide", "", std::vector<keyway::ExternalParameter>(256)); }),
      Mentions("limit is 255"));
}

TEST(ExternalEventsTest, ACallbackForTheDispatchersOperatorsReadsThemToo) {
  static std::vector<std::string> seen;
  keyway::Callbacks callbacks;
  callbacks.start = [](const Event& event, void*) -> std::uint64_t {
    const keyway::Operator op = event.op().value();
    for (std::size_t i = 0; i < op.arg_count(); ++i) {
      // The program has a class called Tensor too, which this must not pass for.
      EXPECT_FALSE(event.args()[i].Is<Tensor>());
      seen.push_back(std::string(op.arg_name(i)) + ":" + std::string(op.arg_type(i)) + "=" +
                     event.args()[i].ToString());
    }
    return 7;
  };
  callbacks.end = [](const Event& event, void*, std::uint64_t state) {
    EXPECT_EQ(state, 7U);
    EXPECT_TRUE(event.args().empty());
    seen.push_back(std::string(event.op()->overload()) + (event.failed() ? " failed" : " done"));
  };
  const auto registration = keyway::AddCallbacks(callbacks);
  RunGemm(3);
  EndEvent(BeginOperator(Gemm()), true);
  EXPECT_THAT(seen, ElementsAre(":Tensor=half[3, 4]", "plan:Plan=Plan", "out done", ":Tensor=None",
                                "plan:Plan=None", "out failed"));
}

TEST(ExternalEventsTest, TheyAreOperatorsInAProfile) {
  kp::SetFlopFormula(Gemm(), [](const std::vector<kp::Input>& in) {
    return static_cast<std::uint64_t>(in.at(0).sizes.at(0));
  });
  static constexpr keyway::StackFrame kOuter{"a.py(1): main", nullptr};
  static constexpr keyway::StackFrame kInner{"a.py(9): f;g", &kOuter};
  kp::Options options;
  options.with_flops = options.with_stack = true;
  kp::Session session(options);
  const EventToken graph = keyway::BeginGraph(3, "compiled");
  run([] { RunGemm(5, &kInner); });
  EndEvent(graph);
  const kp::Profile profile = session.Stop();

  EXPECT_EQ(Outline(profile), "graph_3_compiled(run(rt::gemm))");
  const kp::KinetoEvent gemm = EventNamed(profile, "rt::gemm");
  EXPECT_EQ(gemm.kind(), kp::EventKind::kOperator);
  EXPECT_EQ(gemm.overload(), "out");
  EXPECT_EQ(gemm.dispatch_key(), "");
  EXPECT_EQ(gemm.graph_id(), 3);
  EXPECT_EQ(gemm.flops(), 5U);
  EXPECT_THAT(gemm.dtypes(), ElementsAre("half", "Plan"));
  EXPECT_THAT(gemm.stack(), ElementsAre("a.py(9): f;g", "a.py(1): main"));
  EXPECT_THAT(EventNamed(profile, "run").stack(), testing::Contains(Mentions("TestBody")));
}

TEST(ExternalEventsTest, InputsAreDescribedOnlyOnDemand) {
  descriptions = 0;
  RunGemm(1);
  kp::Session session;
  RunGemm(1);
  EXPECT_EQ(Outline(session.Stop()), "rt::gemm");
  EXPECT_EQ(descriptions, 0);
}

TEST(ExternalEventsTest, TheyEndInAnyOrderOnAnyThreadUnderAnyNumberOfSessions) {
  for (const std::size_t count : {1, 3}) {
    std::vector<kp::Session> sessions(count);
    const EventToken moved = BeginOperator(DeclareOperator("moved"));
    std::thread([&] { EndEvent(moved); }).join();
    const EventToken first = keyway::BeginScope(std::string("first"));
    const EventToken second = keyway::BeginScope(std::string(300, 's'));
    EndEvent(first);
    EndEvent(second);
    EndEvent(EventToken());
    for (kp::Session& session : sessions) {
      EXPECT_EQ(Outline(session.Stop()), "moved~ first~ " + std::string(300, 's'));
    }
  }
}

TEST(ExternalEventsTest, AHostGivesItsOwnSequenceNumbers) {
  kp::Session session;
  run([] { kp::MarkForwardAs(41); });
  {
    const keyway::Scope scope("backward");
    kp::MarkBackward(41);
  }
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(EventNamed(profile, "run").sequence_number(), 41);
  EXPECT_TRUE(EventNamed(profile, "backward").forward_thread_id());
}

TEST(ExternalEventsTest, OneSessionCostsNoAllocation) {
  const kp::Session session;
  const keyway::Operator op = Gemm();
  const auto raise = [op] {
    EndEvent(BeginOperator(op));
    EndEvent(keyway::BeginGraph(1, "repeated"));
  };
  for (int i = 0; i < 100'000; ++i) raise();  // Into a large chunk.
  EXPECT_EQ(WarmAllocations(raise), 0U);
}

TEST(InterestTest, FollowsSessionsAndThreadCallbacksAtOnce) {
  std::vector<Interest> told;
  const keyway::InterestWatch watch([&](Interest interest) { told.push_back(interest); });
  kp::Options options;
  {
    const kp::Session plain;
    options.record_shapes = true;
    const kp::Session shapes(options);
  }
  options = {};
  options.with_stack = true;
  kp::Session(options).Stop();
  std::thread([] { const auto own = keyway::AddThreadCallbacks({}); }).join();
  const Interest nothing;
  const Interest events{true, false, false};
  const Interest inputs{true, true, false};
  EXPECT_THAT(told, ElementsAre(nothing, events, inputs, events, nothing,
                                Interest{true, false, true}, nothing, inputs, nothing));
}

TEST(InterestTest, NoticesAGateThatGoesUp) {
  static std::uint64_t gate = 0;
  keyway::Callbacks gated;
  gated.gate = &gate;
  const auto registration = keyway::AddCallbacks(gated);
  std::promise<void> noticed;
  const keyway::InterestWatch watch([&](Interest interest) {
    if (interest.events) noticed.set_value();
  });
  EXPECT_EQ(keyway::CurrentInterest(), Interest());
  __atomic_store_n(&gate, 1, __ATOMIC_RELAXED);
  EXPECT_EQ(noticed.get_future().wait_for(std::chrono::seconds(30)), std::future_status::ready);
}

TEST(EventGuardTest, EndsItsEventAsFailedOnlyIfAnExceptionPassesThroughIt) {
  static std::vector<bool> failures;
  keyway::Callbacks callbacks;
  callbacks.end = [](const Event& event, void*, std::uint64_t) {
    failures.push_back(event.failed());
  };
  const auto registration = keyway::AddCallbacks(callbacks);
  struct Cleaner {
    ~Cleaner() { const keyway::EventGuard during_unwinding(BeginOperator(Gemm())); }
  };
  ErrorOf([] {
    const keyway::EventGuard event(BeginOperator(Gemm()));
    const Cleaner cleaner;
    throw keyway::Error("kernel");
  });
  EXPECT_THAT(failures, ElementsAre(false, true));
}

// Last, since it fills the process's table of names.
TEST(RepeatedScopeTest, NamesAreRightBeforeAndAfterTheTableFills) {
  static std::uint32_t last_id = 0;
  keyway::Callbacks callbacks;
  callbacks.end = [](const Event& event, void*, std::uint64_t) { last_id = event.scope_id(); };
  const auto registration = keyway::AddCallbacks(callbacks);
  kp::Session session;
  std::vector<std::string> expected;
  for (int i = 0; i < 3000; ++i) {
    const std::string name = "n" + std::to_string(i / 2);
    for (int repeat = 0; repeat < 3; ++repeat) {
      const keyway::Scope scope(name);
      const keyway::GraphScope graph(i % 2, name);
      expected.insert(expected.end(), {name, "graph_" + std::to_string(i % 2) + "_" + name});
    }
    if (i == 0) {
      EXPECT_EQ(keyway::FindScopeById(last_id).value().name, "n0");
    }
  }
  EXPECT_EQ(last_id, 0U);
  std::vector<std::string> names;
  for (const kp::KinetoEvent event : session.Stop().events()) names.emplace_back(event.name());
  EXPECT_EQ(names, expected);
}

}  // namespace
