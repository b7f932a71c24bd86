// Dispatch, recording and the probes, with no test framework, so that it is quick to cross-compile.

#include <chrono>
#include <cstddef>
#include <iostream>
#include <thread>

#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/profiler.h"

namespace {

constexpr auto kCpu = keyway::Key::Backend(0, "CPU");
constexpr auto kLayer = keyway::Key::Layer(31, "Layer");
constexpr auto kBoxed = keyway::Key::Layer(0, "Boxed");
keyway::Op<int(int)> op{"arm::op(int x) -> int"};

}  // namespace

int main() {
  namespace kp = keyway::profiler;
  keyway::Library lib;
  lib.Default(op, [](int x) { return -x; });
  lib.Kernel(op, kCpu, [](int x) { return x + 1; });
  lib.Kernel(op, kLayer,
             [](keyway::KeySet keys, int x) { return 2 * op.Redispatch(keys.Below(kLayer), x); });
  lib.Fallback(kBoxed, [](keyway::BoxedCall& call) { call.SetArg(0, 10), call.Redispatch(); });
  std::cout << op(1) << " " << op.Redispatch({kCpu}, 1) << " " << op.Redispatch({kCpu, kLayer}, 1)
            << " ";

  kp::Options options;
  options.record_shapes = true;
  options.ring_bytes = std::size_t{1} << 16;
  kp::Session session(options);
  std::thread([] {
    const keyway::IncludeKeys keys{kCpu, kBoxed, kLayer};
    const keyway::GraphScope graph(2, "g");
    for (int i = 0; i < 9998; ++i) op(i);
    std::cout << op(1) << " ";
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }).join();
  const kp::Profile profile = session.Stop();
  const kp::KinetoEvent graph = profile.events()[0];
  std::cout << profile.events().size() + profile.dropped_events() << " " << graph.name() << " "
            << graph.children().back().scalar_inputs()[0] << " "
            << (graph.duration_ns() > 49'000'000) << "\n";
}
