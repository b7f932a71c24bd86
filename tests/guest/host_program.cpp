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

char* program_path = nullptr;

void Execute(const char* scenario) { execl(program_path, program_path, scenario, nullptr); }

// Two children, one after the other and in another folder, while the parent has events.
void ExecuteTwice() {
  Mark("before");
  usleep(250'000);
  for (int i = 0; i < 2; ++i) InChild([] { chdir("/") == 0 ? Execute("mark") : std::abort(); });
  InChild([] { Execute("nothing"); });
  Mark("after");
}

void LaunchRanks() {
  setenv("WORLD_SIZE", "2", 1);
  for (const char* rank : {"0", "1"}) InChild([rank] { setenv("RANK", rank, 1), Execute("fork"); });
}

// The launcher serves for long enough to have written its stream and its metrics.
template <bool kLauncherCallsExit>
void ServeAsDaemon() {
  Mark("request");
  usleep(350'000);
  const pid_t launcher = getpid();
  if (fork() != 0) kLauncherCallsExit ? std::exit(0) : _exit(0);
  while (getppid() == launcher) usleep(1000);
  Mark("request");
  usleep(250'000);
  Mark("request");
}

// As a server does when it starts. Every low number then stands for the program's own file.
void CloseEverything() {
  Mark("before");
  for (int fd = 3; fd < 4096; ++fd) close(fd);
  const int ledger = open("ledger.txt", O_WRONLY | O_CREAT | O_APPEND, 0600);
  for (int fd = ledger + 1; fd < 600; ++fd) dup2(ledger, fd);
  for (int fd = ledger; fd < 600; fd += 20) {
    leaf();
    if (write(fd, "x", 1) != 1) std::abort();
    usleep(10'000);
  }
}

void SnapshotTwice() {
  for (const char* file : {"t.1.json", "t.2.json"}) {
    Mark(file);
    std::raise(SIGUSR2);
    WaitFor(file);
  }
  Mark("end");
}

void BecomeDaemon() {
  Mark("launcher");
  const pid_t launcher = getpid();
  if (daemon(1, 1) != 0) std::abort();
  Mark("daemon");
  std::raise(SIGUSR2);
  WaitFor("daemon.1.json");
  while (getppid() == launcher) usleep(1000);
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
      {"hang_up", [] { WorkUntilSignalled(SIGHUP, false); }},
      {"terminate", [] { WorkUntilSignalled(SIGTERM, false); }},
      {"terminate_in_malloc", [] { WorkUntilSignalled(SIGTERM, true); }},
      {"exit_in_handler",
       [] {
         std::signal(SIGTERM, [](int) { std::exit(5); });
         WorkUntilSignalled(SIGTERM, false);
       }},
      {"survive", [] { std::raise(SIGINT), Mark("survived"); }},
      {"fork_twice", &ForkTwice},
      {"nothing", [] {}},
      {"mark", [] { Mark("mark"); }},
      {"slow_mark", [] { Mark("mark"), usleep(500'000); }},
      {"fork", [] { Mark("parent"), InChild([] { Mark("child"); }); }},
      {"lose_child", [] { InChild([] { Mark("child"), _exit(0); }); }},
      {"execute_twice", &ExecuteTwice},
      {"replace_self", [] { Mark("before"), usleep(250'000), Execute("mark"); }},
      {"ranks", &LaunchRanks},
      {"serve", &ServeAsDaemon<false>},
      {"serve_after_exit", &ServeAsDaemon<true>},
      {"close_everything", &CloseEverything},
      {"snapshot_twice", &SnapshotTwice},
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
  program_path = argv[0];
  scenarios.at(argv[1])();
}
