// long_stream FILE COUNT: streams that many events, four million a second, in requests and steps.

#include <chrono>
#include <cstdlib>
#include <thread>

#include "keyway/bench/noop.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/session.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const bench::Tensor tensor = bench::MakeTensor({bench::kCpu});
  keyway::profiler::Options options;
  options.stream_to = argv[1];
  keyway::profiler::Session session(options);
  const auto start = std::chrono::steady_clock::now();
  {
    const keyway::Scope run("run");
    for (long id = 0; id < std::strtol(argv[2], nullptr, 10) / 100; ++id) {
      if (id > 0 && id % 400 == 0) {
        session.Step();
        std::this_thread::sleep_until(start + std::chrono::microseconds(25 * id));
      }
      const keyway::Scope request("request", {{"id", id}});
      for (int i = 1; i < 100; ++i) bench::noop(tensor, tensor);
    }
  }
  return session.Stop().dropped_events() == 0 ? 0 : 1;
}
