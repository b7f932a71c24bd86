// Hard use, with every event accounted for. CI runs this under the sanitizers too.

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <future>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/base/config.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/dispatch_trace.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/shell.h"

namespace {

#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

std::uint64_t Accounted(const kp::Profile& profile) {
  return profile.events().size() + profile.dropped_events();
}

// Two threads that call operators until Finish, which returns how many events they made.
class Load {
 public:
  Load() {
    for (std::thread& thread : threads_) {
      thread = std::thread([this] {
        for (; !done_; made_ += 3) {
          const keyway::Scope scope("busy");
          run([] { leaf(); });
        }
      });
    }
  }
  std::uint64_t made() const { return made_; }
  std::uint64_t Finish() {
    done_ = true;
    for (std::thread& thread : threads_) thread.join();
    return made_;
  }

 private:
  std::atomic<bool> done_{false};
  std::atomic<std::uint64_t> made_{0};
  std::thread threads_[2];
};

kp::Session Capped() {
  kp::Options options;
  options.max_bytes = 100'000;
  return kp::Session(options);
}

TEST(StressTest, AThousandSessionsUnderBusyThreads) {
  kp::Session whole = Capped();
  Load load;
  constexpr std::uint64_t kInFlight = 6;
  for (int cycle = 0; cycle < 1000; ++cycle) {
    const std::uint64_t most_from = load.made();
    kp::Session session = Capped();
    const std::uint64_t least_from = load.made();
    if (cycle % 8 == 0) std::this_thread::yield();
    const std::uint64_t least = load.made() - least_from;
    const kp::Profile profile = session.Stop();
    EXPECT_GE(Accounted(profile) + kInFlight, least);
    EXPECT_LE(Accounted(profile), load.made() - most_from + kInFlight);
    for (const kp::KinetoEvent event : profile.events()) {
      if (!event.parent()) continue;
      ASSERT_EQ(event.parent()->name(), event.name() == "leaf" ? "run" : "busy");
      ASSERT_LE(event.end_ns(), event.parent()->end_ns());
    }
  }
  const std::uint64_t made = load.Finish();
  EXPECT_EQ(Accounted(whole.Stop()), made);
}

TEST(StressTest, AnOperatorBlockedAcrossStopAndRestart) {
  kp::Session session;
  std::promise<void> entered;
  std::promise<void> release;
  std::thread blocked([&] {
    run([&] { entered.set_value(), release.get_future().wait(), leaf(); });
    leaf();
  });
  entered.get_future().wait();
  EXPECT_EQ(Outline(session.Stop()), "run+");
  for (int i = 0; i < 20; ++i) EXPECT_EQ(Outline(kp::Session().Stop()), "");
  session = kp::Session();
  release.set_value();
  blocked.join();
  EXPECT_EQ(Outline(session.Stop()), "leaf leaf");
}

TEST(StressTest, KernelsCallbacksAndTracesChangeUnderLoad) {
  kp::Session session = Capped();
  Load load;
  for (int i = 0; i < 300; ++i) {
    keyway::Library lib;
    lib.Default(leaf, [] {}, keyway::kOverride);
    const keyway::Key layer = lib.NewLayerAbove(kAutograd, "Plugin");
    lib.Fallback(layer, [](keyway::BoxedCall& call) { call.Redispatch(); });
    lib.IncludeEverywhere(layer);
    const auto callbacks = keyway::AddCallbacks({});
    const keyway::ScopedDispatchTrace trace(i % 10 == 0 ? "2" : "0", [](std::string_view) {});
  }
  const std::uint64_t made = load.Finish();
  EXPECT_EQ(Accounted(session.Stop()), made);
}

TEST(StressTest, ForkDuringASession) {
  kp::Session session = Capped();
  Load load;
  // A sanitizer's own allocator may be locked by another thread at the moment of a fork.
  const std::uint64_t made_before = kSanitized ? load.Finish() : 0;
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      keyway::Library lib;
      lib.Fallthrough(kLogging);
      const std::uint64_t inherited = Accounted(session.Snapshot());
      kp::Session own;
      leaf();
      const kp::Profile profile = own.Stop();
      _exit(Outline(profile) == "leaf" && profile.events()[0].thread_id() == getpid() &&
                    Accounted(session.Stop()) == inherited + 1
                ? 0
                : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  const std::uint64_t made = kSanitized ? made_before : load.Finish();
  EXPECT_EQ(Accounted(session.Stop()), made);
}

TEST(StressTest, ForkWhileAnotherThreadIsInsideTheSession) {
  static std::promise<void> inside;
  static std::promise<void> forked;
  kp::SetFlopFormula(leaf, [](const std::vector<kp::Input>&) -> std::uint64_t {
    inside.set_value();
    forked.get_future().wait();
    return 1;
  });
  kp::Options options;
  options.with_flops = true;
  options.schedule = kp::Schedule{};
  kp::Session session(options);
  leaf();
  std::thread stepper([&] { session.Step(); });
  inside.get_future().wait();
  kp::SetFlopFormula(leaf, nullptr);

  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    session.Step();
    run([] {});
    _exit(Outline(session.Stop()) == "run" ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  forked.set_value();
  stepper.join();
  EXPECT_EQ(EventNamed(session.Stop(), "leaf").flops(), 1U);
}

TEST(StressTest, OperatorsInThreadExitDestructors) {
  struct Local {
    ~Local() { leaf(); }
  };
  kp::Session session;
  leaf();  // The recorder's key comes first, so its destructor runs before this one's.
  pthread_key_t key{};
  pthread_key_create(&key, [](void*) { run([] {}); });
  std::thread([key] {
    thread_local const Local local;
    pthread_setspecific(key, &local);
  }).join();
  pthread_key_delete(key);
  EXPECT_EQ(Outline(session.Stop()), "leaf leaf run");
}

TEST(StressDeathTest, OperatorsInStaticDestructors) {
  struct Static {
    ~Static() {
      leaf();
      _exit(Outline(session.Stop()) == "leaf" ? 42 : 1);
    }
    kp::Session session;
  };
  const auto exit_normally = [] {
    static Static last;
    std::exit(0);
  };
  EXPECT_EXIT(exit_normally(), testing::ExitedWithCode(42), "");
}

void Nest(int depth) {
  static keyway::Op<void(int)> op{"nest"};
  static keyway::Library* const kLibrary = new keyway::Library;
  if (depth == 10'000) kLibrary->Default<&Nest>(op);
  if (depth > 0) op(depth - 1);
}

TEST(StressTest, TenThousandLevelsOfNesting) {
  kp::Session session;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::size_t{kSanitized ? 64 : 8} << 20);
  pthread_t thread{};
  ASSERT_EQ(
      pthread_create(
          &thread, &attributes, [](void*) -> void* { return Nest(10'000), nullptr; }, nullptr),
      0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);

  const kp::Profile profile = session.Stop();
  const kp::FunctionEvent row = kp::KeyAverages(profile).rows().at(0);
  EXPECT_EQ(row.count, 10'000);
  EXPECT_EQ(row.total_cpu_percent, 100);
  EXPECT_EQ(profile.events()[9999].parent(), profile.events()[9998]);
  kp::ExportChromeTrace(profile, TempPath("deep.json"));
  EXPECT_THAT(ErrorOf([&] { kp::ExportChromeTrace(profile, "/dev/full"); }), Mentions("No space"));
}

TEST(StressTest, ARingsMemoryStaysFlat) {
  kp::Options options;
  options.ring_bytes = 1 << 16;
  kp::Session session(options);
  const auto round = [](int threads) {
    for (int i = 0; i < threads; ++i) {
      std::thread([] {
        for (int j = 0; j < 200; ++j) leaf();
      }).join();
    }
  };
  const int threads = kSanitized ? 500 : 10'000;
  round(100);
  const std::int64_t before = ResidentBytes();
  round(threads);
  if (!kSanitized) {  // They hold on to freed memory.
    EXPECT_LT(ResidentBytes() - before, 1 << 20);
  }
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(profile.events().size(), 16U * 200);
  EXPECT_EQ(Accounted(profile), (100U + threads) * 200);
}

}  // namespace
