#include "keyway/tests/profiler_plugin/cupti/fake_cupti.h"
#include "keyway/tests/testing/operators.h"

int main() {
  run([] { fake_cupti::Launch(fake_cupti::Call::kLaunchKernel, {{"k"}}); });
}
