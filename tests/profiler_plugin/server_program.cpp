// A small server for the tests of KEYWAY_PROFILE: `server_program REQUESTS [hang|fork|leak]`. Each
// request is handed to a worker, and takes a few milliseconds.

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "keyway/dispatcher/scope.h"
#include "keyway/dispatcher/thread_state.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/tests/testing/operators.h"

int main(int argc, char** argv) {
  const int requests = std::stoi(argv[1]);
  const std::string_view then = argc > 2 ? argv[2] : "";
  // An outermost scope is a step.
  const auto serving = then == "leak" ? nullptr : std::make_unique<keyway::Scope>("serving");
  static auto& kept = *new std::vector<std::string>;
  for (int id = 0; id < requests; ++id) {
    const keyway::Scope request("request", {{"id", id}});
    keyway::profiler::ReportCounter("served", id);
    if (then == "leak")
      keyway::profiler::ReportAllocation(kept.emplace_back(1 << 20, 'x').data(), 1 << 20);
    std::thread([state = keyway::ThreadState::Capture()] {
      const keyway::ScopedThreadState restore(state);
      run([] {
        usleep(4000);
        leaf();
      });
    }).join();
  }
  if (then == "fork") {
    if (fork() == 0) return leaf(), leaf(), 0;
    wait(nullptr);
  } else if (then == "hang") {
    const keyway::GraphScope stuck(7, "stuck");
    std::puts("hanging");
    std::fflush(stdout);
    pause();
  }
}
