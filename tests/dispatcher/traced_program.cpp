// What dispatch_trace_test runs, built with -c opt. The argument names a scenario.

#include <cerrno>
#include <cstdio>
#include <string_view>
#include <thread>
#include <vector>

#include "keyway/dispatcher/library.h"

#if !defined(NDEBUG) || !defined(__OPTIMIZE__)
#error "This program is meant to show that the trace works in an optimised build."
#endif

struct Tensor {
  keyway::KeySet keys;
};

template <>
struct keyway::ArgTraits<Tensor> {
  static constexpr const char* kName = "Tensor";
  static KeySet Keys(const Tensor& t) { return t.keys; }
};

namespace {

constexpr auto kCpu = keyway::Key::Backend(0, "CPU");
constexpr auto kAutograd = keyway::Key::Layer(0, "Autograd");
keyway::Op<int(const Tensor&)> add{"nn::add(Tensor self) -> int"};
keyway::Op<int(const Tensor&)> relu{"nn::relu"};

int Cpu(const Tensor& /*tensor*/) { return 1; }

int AddAutograd(keyway::KeySet keys, const Tensor& t) {
  return add.Redispatch(keys.Below(kAutograd), t) + 1;
}

[[gnu::noinline]] int TrainStep() { return add({{kCpu, kAutograd}}) + 1; }

}  // namespace

KEYWAY_LIBRARY(nn, lib) {
  lib.Kernel<&Cpu>(add, kCpu);
  lib.Kernel<&Cpu>(relu, kCpu);
  lib.Kernel<&AddAutograd>(add, kAutograd);
}

int main(int argc, char** argv) {
  const std::string_view scenario = argc > 1 ? argv[1] : "";
  if (scenario == "threads") {
    std::vector<std::thread> threads(4);
    for (std::thread& thread : threads) {
      thread = std::thread([] {
        for (int i = 0; i < 500; ++i) TrainStep();
      });
    }
    for (std::thread& thread : threads) thread.join();
  } else {
    errno = 0;
    TrainStep();
    keyway::Operator(relu).CallBoxed({Tensor{{kCpu}}});
  }
  return std::puts(errno == 0 ? "finished" : "errno was changed") < 0 ? 1 : 0;
}
