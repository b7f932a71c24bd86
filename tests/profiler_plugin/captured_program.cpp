// What capture_test runs. It never mentions the profiler. The argument names a scenario.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <string_view>
#include <thread>

#include "keyway/dispatcher/scope.h"
#include "keyway/tests/testing/operators.h"

namespace {

struct Static {
  Static() { const keyway::Scope scope("constructor"); }
  ~Static() { const keyway::Scope scope("destructor"); }
} const kStatic;

// Before keyway's own start-up, as a host program's handler would be.
void InstallHandler(int /*argc*/, char** argv, char** /*environment*/) {
  if (argv[1] == nullptr || std::string_view(argv[1]) != "handled") return;
  std::signal(SIGSEGV, [](int) { _exit(write(STDERR_FILENO, "previous\n", 9) == 9 ? 7 : 1); });
}
[[gnu::section(".preinit_array"), gnu::used]] const auto kInstallHandler = &InstallHandler;

volatile int* volatile nowhere = nullptr;

[[gnu::noinline]] int Overflow(int depth) {
  volatile char frame[1024] = {};
  return depth < 0 ? 0 : Overflow(depth + 1) + frame[depth % 1024];
}

[[gnu::noinline]] void CrashingKernel(std::string_view how) {
  if (how == "abort") std::abort();
  *nowhere = how == "overflow" ? Overflow(0) : 0;
  std::puts("not reached");
}

void Crash(std::string_view how) {
  std::promise<void> stuck;
  std::thread([&] {
    const keyway::Scope scope("waiting\x1b");
    stuck.set_value();
    while (true) pause();
  }).detach();
  stuck.get_future().wait();
  const keyway::GraphScope graph(5, "step");
  run([how] {
    for (int i = 0; i < 100'000; ++i) leaf();  // Overwrites the starts of what is in flight.
    CrashingKernel(how);
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view scenario = argc > 1 ? argv[1] : "";
  run([] { leaf(); });
  if (scenario == "signal") {
    std::raise(SIGUSR2);
    while (access(argv[2], F_OK) != 0) usleep(1000);
    leaf();
  } else if (scenario == "fork") {
    if (fork() == 0) return leaf(), 0;
    wait(nullptr);
  } else if (scenario == "chdir") {
    return chdir("/");
  } else if (!scenario.empty()) {
    Crash(scenario);
  }
}
