// What has been removed is freed, and never used again, whatever other threads are doing.

#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <vector>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/dispatcher/thread_state.h"
#include "keyway/tests/testing/fixtures.h"

namespace {

using keyway::Callbacks;
using keyway::Event;
using keyway::Library;
using Unary = keyway::Op<int(const Tensor&)>;

// Runs `work` over and over on several threads, while this one runs `change` a thousand times.
void Race(const std::function<void()>& work, const std::function<void()>& change) {
  std::atomic<bool> done{false};
  std::atomic<int> calls{0};
  std::vector<std::thread> workers(3);
  for (std::thread& worker : workers) {
    worker = std::thread([&] {
      for (; !done; ++calls) work();
    });
  }
  for (int i = 0; i < 1000 || calls < 3000; ++i) change();
  done = true;
  for (std::thread& worker : workers) worker.join();
}

TEST(KernelRemovalTest, StateOutlivesItsLibraryUntilTheOutermostCallHasLeft) {
  static Unary op{"removal::nested"};
  // The deepest of these has more calls open than a thread has slots for.
  for (const int depth : {0, 3, 40}) {
    const auto state = std::make_shared<int>();
    Library lib;
    lib.Kernel(op, kCpu, [&lib, state](const Tensor& t) {
      t.value > 0 ? static_cast<void>(op(Cpu(t.value - 1))) : static_cast<void>(lib = {});
      return static_cast<int>(state.use_count());
    });
    EXPECT_EQ(op(Cpu(depth)), 2);
    EXPECT_EQ(state.use_count(), 1);
  }
}

TEST(KernelRemovalTest, StateIsDestroyedByTheLastCallEvenIfThatThrows) {
  static Unary op{"removal::blocked"};
  const auto state = std::make_shared<int>();
  std::promise<void> entered;
  std::promise<void> removed;
  Library lib;
  lib.Fallback(kCpu, [&, state](keyway::BoxedCall&) {
    entered.set_value();
    removed.get_future().wait();
    throw keyway::Error("late");
  });
  std::thread caller([] { EXPECT_EQ(ErrorOf([] { op(Cpu()); }), "late"); });
  entered.get_future().wait();
  lib = {};
  EXPECT_EQ(state.use_count(), 2);
  removed.set_value();
  caller.join();
  EXPECT_EQ(state.use_count(), 1);
}

TEST(KernelRemovalTest, CallsNeverFailOrSeeDestroyedOrForeignStateWhileKernelsChange) {
  static Unary ops[] = {Unary("removal::zero"), Unary("removal::one")};
  using Hidden = keyway::HiddenKernel<int(const Tensor&)>;
  Library base;
  base.Kernel(ops[0], kCpu, [](const Tensor&) { return 0; });
  base.Kernel(ops[1], kCpu, [](const Tensor&) { return 1; });
  base.Fallthrough(kAutograd);
  const auto owners = std::make_shared<int>();
  Race(
      [] {
        for (const int i : {0, 1}) EXPECT_EQ(ops[i](Tensor({kCpu, kAutograd})), i);
      },
      [&] {
        Library lib;
        for (const int i : {0, 1}) {
          lib.Kernel(ops[i], {kAutograd, kCpu},
                     [owners, own = std::make_shared<int>(i)](Hidden hidden, const Tensor& t) {
                       return hidden(t) == *own ? *own : -1;
                     });
        }
        lib.Fallback(kLogging, [owners](keyway::BoxedCall& call) { call.Redispatch(); });
        lib.IncludeEverywhere(kLogging);
        std::this_thread::yield();
      });
  EXPECT_EQ(owners.use_count(), 1);
}

TEST(KernelRemovalTest, AKernelThatHasDeclinedIsNotRunAgainWhenWhatItHidesGoes) {
  static Unary op{"removal::declined"};
  Library base;
  base.Default(op, [](const Tensor& t) { return t.value; });
  base.Kernel(
      op, kCpu,
      [](keyway::HiddenKernel<int(const Tensor&)> hidden, const Tensor& t) {
        return hidden(Cpu(t.value + 1));
      },
      keyway::kOverride);
  Race([] { EXPECT_EQ(op(Cpu(0)), 1); },
       [zero = 0] {
         Library lib;
         lib.Kernel(op, kCpu, [zero](const Tensor& t) { return t.value + zero; });
         std::this_thread::yield();
       });
}

// Every hook of this pair writes to its context, which a sanitizer sees if that has been freed.
struct Watcher {
  static std::uint64_t Touch(void* context) noexcept {
    Watcher& self = *static_cast<Watcher*>(context);
    EXPECT_FALSE(self.is_removed);
    return ++self.touches;
  }

  Callbacks callbacks() {
    Callbacks pair;
    pair.context = this;
    pair.start = [](const Event&, void* self) { return Touch(self); };
    pair.end = [](const Event&, void* self, std::uint64_t) { Touch(self); };
    pair.hand_over = &Touch;
    pair.take_over = [](void* self, std::uint64_t, bool) noexcept { Touch(self); };
    return pair;
  }

  bool is_removed = false;
  std::atomic<std::uint64_t> touches{0};
};

TEST(CallbackRemovalTest, AContextIsNeverTouchedAfterItsRegistrationHasGone) {
  static Unary op{"removal::watched"};
  Library lib;
  lib.Kernel(op, kCpu, [](const Tensor&) { return 0; });
  std::uint64_t touches = 0;
  for (const bool is_alone : {true, false}) {
    const auto other = is_alone ? keyway::CallbackRegistration() : keyway::AddCallbacks({});
    Race(
        [] {
          const keyway::ScopedThreadState state(keyway::ThreadState::Capture());
          const keyway::Scope scope("scope");
          const keyway::EventGuard event(keyway::BeginScope("external"));
          op(Cpu());
          std::this_thread::yield();
        },
        [&] {
          const auto watcher = std::make_unique<Watcher>();
          {
            const auto registration = keyway::AddCallbacks(watcher->callbacks());
            std::this_thread::yield();
          }
          watcher->is_removed = true;
          touches += watcher->touches;
        });
  }
  EXPECT_GT(touches, 0U);
}

TEST(CallbackRemovalTest, RemovalWaitsForARunningCallbackButNotInAForkedChild) {
  static std::atomic<int> stage;
  Callbacks pair;
  pair.start = [](const Event&, void*) -> std::uint64_t {
    for (stage = 1; stage != 2;) std::this_thread::yield();
    usleep(20'000);
    return stage = 3;
  };
  keyway::CallbackRegistration registration = keyway::AddCallbacks(pair);
  std::thread worker([] { const keyway::Scope scope("slow"); });
  while (stage != 1) std::this_thread::yield();
  if (fork() == 0) {
    registration = {};
    _exit(7);
  }
  int status = 0;
  wait(&status);
  EXPECT_EQ(WEXITSTATUS(status), 7);
  stage = 2;
  registration = {};
  EXPECT_EQ(stage, 3);
  worker.join();
}

TEST(RemovalTest, MemoryStaysFlat) {
  static Unary op{"removal::flat"};
  const auto churn = [] {
    for (char& request : std::vector<char>(5000)) {
      Callbacks pair;
      pair.context = &request;
      const auto for_thread = keyway::AddThreadCallbacks(pair);
      const auto for_process = keyway::AddCallbacks(pair);
      Library lib;
      lib.Kernel(op, kCpu, [&request](const Tensor&) { return int{request}; });
      op(Cpu());
    }
  };
  keyway::Library names;
  names.Keys({kCpu});
  names.Def(op);
  const std::size_t before = mallinfo2().uordblks;
  churn();
  EXPECT_LT(mallinfo2().uordblks, before + 20'000);
}

}  // namespace
