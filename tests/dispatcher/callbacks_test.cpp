#include "keyway/dispatcher/callbacks.h"

#include <atomic>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/dispatcher/thread_state.h"
#include "keyway/tests/testing/fixtures.h"

namespace {

using keyway::AddCallbacks;
using keyway::CallbackRegistration;
using keyway::Callbacks;
using keyway::Event;
using testing::ElementsAre;
using testing::IsEmpty;

keyway::Op<int(const Tensor&)> get{"cb::get.T(Tensor x) -> int"};

// Writes "+name" for each start and "-name" for each end.
struct Log {
  Callbacks callbacks() {
    Callbacks pair;
    pair.context = this;
    pair.start = [](const Event& event, void* context) -> std::uint64_t {
      Log& log = *static_cast<Log*>(context);
      log.lines.push_back("+" + std::string(event.name()));
      if (log.on_start) log.on_start(event);
      return std::hash<std::string_view>()(event.name());
    };
    pair.end = [](const Event& event, void* context, std::uint64_t state) {
      Log& log = *static_cast<Log*>(context);
      EXPECT_EQ(state, std::hash<std::string_view>()(event.name()));
      EXPECT_TRUE(event.args().empty());
      log.lines.push_back((event.failed() ? "!" : "-") + std::string(event.name()));
      if (log.on_end) log.on_end(event);
    };
    return pair;
  }

  std::vector<std::string> lines;
  std::function<void(const Event&)> on_start;
  std::function<void(const Event&)> on_end;
};

// One pair takes a shorter path than several, so each test runs both ways.
class CallbacksTest : public testing::TestWithParam<bool> {
 protected:
  CallbacksTest() {
    lib.Kernel(get, kCpu, [](const Tensor& t) {
      return t.value >= 0 ? t.value : throw keyway::Error("negative");
    });
    lib.Kernel(get, kAutograd, [](keyway::KeySet keys, const Tensor& t) {
      return get.Redispatch(keys.Below(kAutograd), t);
    });
    if (GetParam()) other = AddCallbacks({});
  }

  keyway::Library lib;
  CallbackRegistration other;
  Log log;
};
INSTANTIATE_TEST_SUITE_P(AloneAndNot, CallbacksTest, testing::Bool());

TEST_P(CallbacksTest, SeeACallOnceWithItsKeysAndArguments) {
  const Tensor tensor({kCpu, kAutograd}, 5);
  log.on_start = [&](const Event& event) {
    EXPECT_EQ(event.op()->overload(), "T");
    EXPECT_EQ(event.keys(), tensor.keys);
    EXPECT_EQ(event.key(), kAutograd);
    EXPECT_EQ(&event.args()[0].As<Tensor>(), &tensor);
    EXPECT_EQ(event.args().addresses()[0], &tensor);
  };
  {
    const auto registration = AddCallbacks(log.callbacks());
    EXPECT_EQ(get(tensor), 5);
  }
  get(tensor);
  EXPECT_THAT(log.lines, ElementsAre("+cb::get", "-cb::get"));
}

TEST_P(CallbacksTest, EndPairsWithStartWhenTheKernelThrows) {
  const auto registration = AddCallbacks(log.callbacks());
  EXPECT_EQ(ErrorOf([] {
              const keyway::Scope scope("outer");
              get(Cpu(-1));
            }),
            "negative");
  EXPECT_THAT(log.lines, ElementsAre("+outer", "+cb::get", "!cb::get", "-outer"));
}

TEST_P(CallbacksTest, ScopesKeepTheirNamesAndGraphsTheirIds) {
  log.on_end = [](const Event& event) {
    EXPECT_EQ(event.graph_id().value_or(0), event.kind() == Event::Kind::kGraph ? -3 : 0);
  };
  const auto registration = AddCallbacks(log.callbacks());
  for (const std::size_t size : {0, 118, 119, 127, 128, 5000}) {
    const std::string name(size, 'x');
    log.lines.clear();
    {
      const keyway::Scope scope{std::string(name)};
      const keyway::GraphScope graph(-3, std::string(name));
    }
    EXPECT_THAT(log.lines,
                ElementsAre("+" + name, "+graph_-3_" + name, "-graph_-3_" + name, "-" + name));
  }
}

TEST_P(CallbacksTest, AreFilteredByKind) {
  Callbacks pair = log.callbacks();
  pair.operators = pair.scopes = false;
  const auto registration = AddCallbacks(pair);
  const keyway::Scope scope("scope");
  get(Cpu());
  {
    const keyway::GraphScope graph(1, "g");
  }
  EXPECT_THAT(log.lines, ElementsAre("+graph_1_g", "-graph_1_g"));
}

TEST_P(CallbacksTest, RunOnlyWhileTheirOwnGateIsUp) {
  static std::uint64_t gates[2];
  Log logs[2];
  CallbackRegistration registrations[2];
  for (int i = 0; i < 2; ++i) {
    Callbacks pair = logs[i].callbacks();
    pair.gate = &gates[i];
    registrations[i] = AddCallbacks(pair);
    get(Cpu());
    EXPECT_THAT(logs[i].lines, IsEmpty());
    gates[i] = std::uint64_t{1} << 48;
    logs[i].on_start = [i](const Event&) { gates[i] = 0; };  // The end still comes.
    get(Cpu());
  }
  for (const Log& each : logs) EXPECT_THAT(each.lines, ElementsAre("+cb::get", "-cb::get"));
}

TEST_P(CallbacksTest, SamplingDoesNotLockOnToALoop) {
  Callbacks pair = log.callbacks();
  pair.sample_one_in = 10;
  const auto registration = AddCallbacks(pair);
  int seen[10] = {};
  log.on_start = [&](const Event& event) { ++seen[event.args()[0].As<Tensor>().value]; };
  for (int i = 0; i < 50'000; ++i) get(Cpu(i % 10));
  EXPECT_THAT(seen, testing::Each(testing::AllOf(testing::Gt(350), testing::Lt(650))));  // 7 sigma.
}

TEST_P(CallbacksTest, SamplingDoesNotFavourAThreadsFirstEvent) {
  Callbacks pair = log.callbacks();
  pair.sample_one_in = 20;
  const auto registration = AddCallbacks(pair);
  for (int i = 0; i < 400; ++i) std::thread([] { get(Cpu()); }).join();
  EXPECT_THAT(log.lines.size() / 2, testing::AllOf(testing::Gt(2U), testing::Lt(50U)));
}

TEST_P(CallbacksTest, ThreadCallbacksStayOnTheirThreadUnlessCarried) {
  const auto registration = keyway::AddThreadCallbacks(log.callbacks());
  std::thread([state = keyway::ThreadState::Capture()] {
    {
      const keyway::Scope scope("before");
    }
    const keyway::ScopedThreadState restore(state);
    get(Cpu());
  }).join();
  {
    const keyway::Scope scope("own");
  }
  EXPECT_THAT(log.lines, ElementsAre("+cb::get", "-cb::get", "+own", "-own"));
}

TEST_P(CallbacksTest, MayCallOperatorsAndThrow) {
  log.on_start = log.on_end = [](const Event&) {
    const keyway::Scope scope("inner");
    EXPECT_EQ(get(Cpu(1)), 1);
  };
  const auto registration = AddCallbacks(log.callbacks());
  EXPECT_EQ(get(Cpu(2)), 2);
  log.on_end = [](const Event&) { throw std::runtime_error("in the end"); };
  EXPECT_EQ(get(Cpu(3)), 3);
  log.on_start = log.on_end;
  EXPECT_EQ(get(Cpu(4)), 4);
  EXPECT_THAT(log.lines, ElementsAre("+cb::get", "-cb::get", "+cb::get", "-cb::get", "+cb::get"));
}

TEST_P(CallbacksTest, MayBeAddedAndRemovedFromInside) {
  Log next;
  CallbackRegistration registration = AddCallbacks(log.callbacks());
  log.on_start = [&](const Event&) { registration = AddCallbacks(next.callbacks()); };
  get(Cpu());
  EXPECT_THAT(next.lines, IsEmpty());
  get(Cpu());
  EXPECT_THAT(log.lines, ElementsAre("+cb::get"));
  EXPECT_THAT(next.lines, ElementsAre("+cb::get", "-cb::get"));
}

TEST_P(CallbacksTest, OnlyAnImmortalPairGetsItsEndAfterRemoval) {
  static Log immortal_log;
  immortal_log = {};
  Callbacks immortal = immortal_log.callbacks();
  immortal.is_immortal = true;
  Log next;
  for (const Callbacks& pair : {log.callbacks(), immortal}) {
    CallbackRegistration registration = AddCallbacks(pair);
    const keyway::Scope scope("open");
    const keyway::EventGuard event(keyway::BeginScope("external"));
    registration = {};
    registration = AddCallbacks(next.callbacks());  // It reuses the memory of the first.
    other = std::move(registration);
    if (!GetParam()) other = {};
  }
  EXPECT_THAT(log.lines, ElementsAre("+open", "+external"));
  EXPECT_THAT(immortal_log.lines, ElementsAre("+open", "+external", "-external", "-open"));
  other = {};
}

TEST_P(CallbacksTest, ACarriedPairStopsWhenItsThreadRemovesIt) {
  CallbackRegistration registration = keyway::AddThreadCallbacks(log.callbacks());
  const keyway::ThreadState state = keyway::ThreadState::Capture();
  registration = {};
  Log next;
  registration = keyway::AddThreadCallbacks(next.callbacks());
  std::thread([&state] {
    const keyway::ScopedThreadState restore(state);
    get(Cpu());
  }).join();
  EXPECT_THAT(log.lines, IsEmpty());
  EXPECT_THAT(next.lines, IsEmpty());
}

TEST_P(CallbacksTest, EveryPairCanFollowWork) {
  other = {};
  std::vector<int> taken(16);
  std::vector<CallbackRegistration> registrations;
  Callbacks pair;
  pair.operators = pair.scopes = pair.graphs = false;
  pair.hand_over = [](void*) noexcept -> std::uint64_t { return 3; };
  EXPECT_THAT(ErrorOf([&] { return AddCallbacks(pair); }), Mentions("Give both"));
  pair.take_over = [](void* count, std::uint64_t state, bool) noexcept {
    *static_cast<int*>(count) += static_cast<int>(state);
  };
  EXPECT_THAT(ErrorOf([&] { return keyway::AddThreadCallbacks(pair); }), Mentions("hand_over"));
  for (int& count : taken) {
    pair.context = &count;
    registrations.push_back(AddCallbacks(pair));
  }
  static_cast<void>(keyway::ScopedThreadState(keyway::ThreadState::Capture()));
  EXPECT_THAT(taken, testing::Each(6));
}

TEST_P(CallbacksTest, EndsRunInReverseUpToTheLimit) {
  other = {};
  std::vector<Log> logs(32);
  std::vector<int> order;
  std::vector<CallbackRegistration> registrations;
  for (int i = 0; i < 32; ++i) {
    logs[i].on_start = logs[i].on_end = [&order, i](const Event&) { order.push_back(i); };
    registrations.push_back(
        (i < 16 ? AddCallbacks : keyway::AddThreadCallbacks)(logs[i].callbacks()));
  }
  EXPECT_THAT(ErrorOf([] { return AddCallbacks({}); }), Mentions("16", "limit"));
  get(Cpu());
  ASSERT_EQ(order.size(), 64U);
  for (int i = 0; i < 64; ++i) EXPECT_EQ(order[i], i < 32 ? i : 63 - i);
}

TEST_P(CallbacksTest, ImmortalPairsStayPairedWhileTheyChangeUnderLoad) {
  static std::atomic<int> starts;
  static std::atomic<int> ends;
  starts = ends = 0;
  Callbacks pair;
  pair.start = [](const Event&, void*) -> std::uint64_t { return ++starts; };
  pair.end = [](const Event&, void*, std::uint64_t) { ++ends; };
  pair.is_immortal = true;
  std::atomic<bool> done{false};
  std::thread caller([&] {
    while (!done) {
      const keyway::Scope scope("busy");
      get(Cpu());
    }
  });
  for (int i = 0; i < 2000 || starts < 100; ++i) {
    const auto first = AddCallbacks(pair);
    const auto second = AddCallbacks(pair);
  }
  done = true;
  caller.join();
  EXPECT_EQ(starts, ends);
}

}  // namespace
