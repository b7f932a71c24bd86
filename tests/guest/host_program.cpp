// A program with the habits of a server. It never mentions the profiler. The argument names a
// scenario.

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <string_view>
#include <thread>

#include "keyway/dispatcher/scope.h"
#include "keyway/tests/testing/operators.h"

namespace {

void Mark(const char* name) { const keyway::Scope scope(name); }

void WaitFor(const char* path) {
  while (access(path, F_OK) != 0) usleep(1000);
}

template <class Function>
void InChild(Function function) {
  if (fork() == 0) std::exit((function(), 0));
  wait(nullptr);
}

[[noreturn]] void WorkUntilSignalled(int signal, bool allocates) {
  Mark("serving");
  std::thread([signal] {
    usleep(2000 + (getpid() % 3000));
    kill(getpid(), signal);
  }).detach();
  while (true) {
    leaf();
    // Too large for malloc's cache of each thread, so that it takes its lock.
    void* volatile memory = allocates ? std::malloc(100'000) : nullptr;
    std::free(memory);
  }
}

void ForkTwice() {
  const keyway::Scope scope("parent");
  InChild([] {
    Mark("child");
    InChild([] { Mark("grandchild"); });
  });
}

void BecomeDaemon() {
  Mark("launcher");
  const pid_t launcher = getpid();
  if (daemon(1, 1) != 0) std::abort();
  Mark("daemon");
  std::raise(SIGUSR2);
  WaitFor("daemon.1.json");
  // The file's name stays the launcher's until that process has been reaped, not just until it
  // exits.
  while (kill(launcher, 0) == 0) usleep(1000);
}

void LeaveMain() {
  std::thread([] {
    usleep(300'000);
    Mark("worker");
  }).detach();
  pthread_exit(nullptr);
}

void ShareStdout() {
  std::puts("before");
  std::fflush(stdout);
  Mark("shared");
}

// Crashes.

char* guarded_page = nullptr;

void Fault() {
  mprotect(guarded_page, 1, PROT_NONE);
  *static_cast<volatile char*>(guarded_page) = 1;
}

// Before keyway's own start-up, as a runtime's handler would be. It repairs faults in its own page.
void InstallHandler(int /*argc*/, char** argv, char** /*environment*/) {
  guarded_page =
      static_cast<char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (std::string_view(argv[1]).find("recover") != 0) return;
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int signal, siginfo_t* info, void* /*context*/) {
    if (info->si_addr != guarded_page) std::signal(signal, SIG_DFL);
    mprotect(guarded_page, 1, PROT_WRITE);
  };
  sigaction(SIGSEGV, &action, nullptr);
}
[[gnu::section(".preinit_array"), gnu::used]] const auto kInstallHandler = &InstallHandler;

volatile int* volatile nowhere = nullptr;

void Crash() {
  run([] { *nowhere = 0; });
}

void FillStderr() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_NONBLOCK) != 0) std::abort();
  while (write(ends[1], "x", 1) == 1) {
  }
  fcntl(ends[1], F_SETFL, 0);
  dup2(ends[1], STDERR_FILENO);
}

void StartIdleThreads(int count) {
  static std::atomic<int> started{0};
  for (int i = 0; i < count; ++i) {
    std::thread([] {
      Mark("idle");
      ++started;
      while (true) pause();
    }).detach();
  }
  while (started < count) usleep(1000);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::map<std::string, void (*)()> scenarios = {
      {"interrupt", [] { WorkUntilSignalled(SIGINT, false); }},
      {"terminate", [] { WorkUntilSignalled(SIGTERM, false); }},
      {"terminate_in_malloc", [] { WorkUntilSignalled(SIGTERM, true); }},
      {"exit_in_handler",
       [] {
         std::signal(SIGTERM, [](int) { std::exit(5); });
         WorkUntilSignalled(SIGTERM, false);
       }},
      {"survive", [] { std::raise(SIGINT), Mark("survived"); }},
      {"fork_twice", &ForkTwice},
      {"daemon", &BecomeDaemon},
      {"leave_main", &LeaveMain},
      {"share_stdout", &ShareStdout},
      {"busy",
       [] {
         for (int i = 0; i < 100'000; ++i) leaf();
       }},
      {"recover", [] { Fault(), Fault(); }},
      {"recover_then_crash", [] { Fault(), Fault(), Crash(); }},
      {"full_pipe", [] { FillStderr(), Crash(); }},
      {"many_threads", [] { StartIdleThreads(2000), Crash(); }},
      {"trap", [] { run([] { std::raise(SIGTRAP); }); }},
  };
  scenarios.at(argv[1])();
}
