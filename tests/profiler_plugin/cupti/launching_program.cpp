// Launches a kernel. With an argument, it runs steps that each wait for the device. With "compiles"
// or "profiles", it does that too while an explanation is first recording the device.

#include <unistd.h>

#include <iostream>
#include <string_view>

#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/tests/profiler_plugin/cupti/fake_cupti.h"
#include "keyway/tests/testing/operators.h"

namespace {

using fake_cupti::Call;

void Step() {
  const keyway::Scope scope("model");
  run([] {
    fake_cupti::Launch(Call::kLaunchKernel, {{"gemm", 8'000'000}});
    fake_cupti::Wait(8'000'000);
  });
}

void StepUntil(int windows) {
  for (int step = 0; step < 3000 && fake_cupti::CountsSoFar().subscriptions < windows; ++step)
    Step();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 1) return run([] { fake_cupti::Launch(Call::kLaunchKernel, {{"k"}}); }), 0;
  const std::string_view mode = argv[1];
  if (mode != "steps") StepUntil(1);
  if (mode == "compiles") {
    {
      const keyway::Scope scope("[compile] model");
      fake_cupti::Launch(Call::kLaunchKernel, {{"autotune", 900'000'000}});
      usleep(1'000'000);
    }
    StepUntil(2);
  }
  if (mode == "profiles") {
    keyway::profiler::Options options;
    options.device = "cuda";
    keyway::profiler::Session session(options);
    Step();
    std::cout << session.Stop().warnings().size() << " warnings\n";
  }
  for (int step = 0; step < 100; ++step) Step();
}
