// Calls that do not run from start to end undisturbed: fibers, signal handlers and cancellation.

#include <pthread.h>
#include <sys/time.h>
#include <ucontext.h>

#include <atomic>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/dispatch_trace.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"

namespace {

using testing::ElementsAre;

class Fiber {
 public:
  explicit Fiber(Body body) : body_(std::move(body)) {
    getcontext(&own_);
    own_.uc_stack = {stack_.data(), 0, stack_.size()};
    own_.uc_link = &caller_;
    makecontext(&own_, [] { running->body_(); }, 0);
  }

  void Resume() {
    running = this;
    swapcontext(&caller_, &own_);
  }
  static void Yield() { swapcontext(&running->own_, &running->caller_); }

 private:
  static inline Fiber* running = nullptr;

  Body body_;
  std::vector<char> stack_ = std::vector<char>(1 << 17);
  ucontext_t own_{};
  ucontext_t caller_{};
};

void YieldInAKernel() { run(&Fiber::Yield); }

TEST(FiberTest, ManyThatYieldBeforeARedispatchAreNoEndlessLoop) {
  static keyway::Op<void(const Tensor&)> fetch{"fetch"};
  static int fetched = 0;
  keyway::Library lib;
  lib.Kernel(fetch, kAutograd, [](keyway::KeySet keys, const Tensor& t) {
    Fiber::Yield();
    fetch.Redispatch(keys.Below(kAutograd), t);
  });
  lib.Kernel(fetch, kCpu, [](const Tensor&) { Fiber::Yield(), ++fetched; });
  std::deque<Fiber> fibers;
  for (int i = 0; i < 300; ++i) fibers.emplace_back([] { fetch(Tensor({kCpu, kAutograd})); });
  for (int round = 0; round < 3; ++round) {
    for (Fiber& fiber : fibers) fiber.Resume();
  }
  EXPECT_EQ(fetched, 300);
}

TEST(FiberTest, NoOperatorGetsAnothersTimeInWhicheverOrderTheyEnd) {
  for (const bool first_ends_first : {true, false}) {
    kp::Session session;
    Fiber first(&YieldInAKernel);
    Fiber second(&YieldInAKernel);
    first.Resume();
    second.Resume();
    (first_ends_first ? first : second).Resume();
    (first_ends_first ? second : first).Resume();
    const kp::Profile profile = session.Stop();
    EXPECT_EQ(Outline(profile), "run~ run~");
    EXPECT_THAT(profile.warnings(), ElementsAre(Mentions("2 operator(s) overlapped", "fibers")));
  }
}

TEST(FiberTest, OperatorsThatDoNotYieldNestAsUsual) {
  kp::Session session;
  Fiber([] { run([] { leaf(); }); }).Resume();
  Fiber([] { leaf(); }).Resume();
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(Outline(profile), "run(leaf) leaf");
  EXPECT_THAT(profile.warnings(), ElementsAre());
}

TEST(FiberTest, OneThatMovesToAnotherThreadDisturbsNeither) {
  int lines = 0;
  const keyway::ScopedDispatchTrace trace("1,op=leaf", [&](std::string_view) { ++lines; });
  kp::Session session;
  Fiber fiber(&YieldInAKernel);
  std::thread([&] { fiber.Resume(); }).join();
  fiber.Resume();
  leaf();
  EXPECT_EQ(lines, 1);
  EXPECT_EQ(Outline(session.Stop()), "run~ leaf");
}

TEST(SignalHandlerTest, ItsEventsAreKeptOrCounted) {
  static std::atomic<std::size_t> handled;
  std::signal(SIGALRM, [](int) {
    run([] { kp::ReportAllocation(&handled, 1); });
    ++handled;
  });
  for (const std::size_t ring_bytes : {0, 4096}) {
    for (const bool record_shapes : {false, true}) {
      kp::Options options;
      options.profile_memory = true;
      options.ring_bytes = ring_bytes;
      options.record_shapes = record_shapes;
      kp::Session session(options);
      std::size_t made = handled = 0;
      itimerval timer{{0, 200}, {0, 200}};
      setitimer(ITIMER_REAL, &timer, nullptr);
      for (; handled < 300; made += 2) leaf(), kp::ReportFree(&handled, 1);
      timer = {};
      setitimer(ITIMER_REAL, &timer, nullptr);

      const kp::Profile profile = session.Stop();
      EXPECT_EQ(profile.events().size() + profile.dropped_events(), made + (2 * handled));
      EXPECT_THAT(profile.warnings(), testing::Contains(Mentions("signal handler")));
      for (const kp::KinetoEvent event : profile.events())
        ASSERT_TRUE(event.finished() && !event.is_async());
    }
  }
}

// Cancels a thread that calls operators in a scope, and says whether that is what ended it.
bool CancelABusyThread() {
  const auto work = [](void* /*argument*/) -> void* {
    pthread_cancel(pthread_self());
    const keyway::Scope scope("request");
    for (int i = 0; i < 10; ++i) leaf();
    run([] { pthread_testcancel(); });
    return nullptr;
  };
  pthread_t thread{};
  pthread_create(&thread, nullptr, work, nullptr);
  void* result = nullptr;
  pthread_join(thread, &result);
  return result == PTHREAD_CANCELED;
}

TEST(CancellationTest, PassesThroughTheDispatchTrace) {
  const keyway::ScopedDispatchTrace trace("1", [](std::string_view) { pthread_testcancel(); });
  EXPECT_TRUE(CancelABusyThread());
}

TEST(CancellationTest, PassesThroughCallbacks) {
  keyway::Callbacks callbacks;
  callbacks.start = [](const keyway::Event&, void*) -> std::uint64_t {
    return pthread_testcancel(), 0;
  };
  callbacks.end = [](const keyway::Event&, void*, std::uint64_t) { pthread_testcancel(); };
  const auto first = keyway::AddCallbacks(callbacks);
  EXPECT_TRUE(CancelABusyThread());
  const auto second = keyway::AddCallbacks(callbacks);
  EXPECT_TRUE(CancelABusyThread());
}

TEST(CancellationTest, EndsWhatWasOpen) {
  kp::Options options;
  options.with_stack = options.record_shapes = true;
  kp::Session session(options);
  EXPECT_TRUE(CancelABusyThread());
  EXPECT_THAT(Outline(session.Stop()), testing::MatchesRegex("request\\((leaf ){10}run\\)"));
}

}  // namespace
