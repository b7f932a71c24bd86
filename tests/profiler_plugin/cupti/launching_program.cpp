// Launches a kernel. With an argument, it runs a second of steps that each wait for the device.

#include "keyway/dispatcher/scope.h"
#include "keyway/tests/profiler_plugin/cupti/fake_cupti.h"
#include "keyway/tests/testing/operators.h"

int main(int argc, char** /*argv*/) {
  using fake_cupti::Call;
  if (argc == 1) run([] { fake_cupti::Launch(Call::kLaunchKernel, {{"k"}}); });
  for (int step = 0; argc > 1 && step < 100; ++step) {
    const keyway::Scope scope("model");
    run([] {
      fake_cupti::Launch(Call::kLaunchKernel, {{"gemm", 8'000'000}});
      fake_cupti::Wait(8'000'000);
    });
  }
}
