// recorded MODE COUNT: makes that many calls of two operators in turn under a profiler, for
// callgrind to count. Only the modes that end in "summary" go on to stop the session.

#include <cstdlib>
#include <string_view>

#include "keyway/bench/noop.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/profiler_plugin/statistics.h"
#include "keyway/profiler_plugin/summary.h"

namespace kp = keyway::profiler;

[[gnu::noinline]] void Call(const bench::Tensor& a, const bench::Tensor& b, long count) {
  for (long i = 0; i < count; i += 2) {
    bench::noop(a, b);
    bench::per_backend(a, b);
  }
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string_view mode = argv[1];
  const long count = std::strtol(argv[2], nullptr, 10);
  const bench::Tensor a = bench::MakeTensor({bench::kCpu});
  const bench::Tensor b = bench::MakeTensor({bench::kCpu});
  if (mode == "statistics") {
    const kp::Statistics statistics;
    Call(a, b, count);
    return 0;
  }
  kp::Options options;
  options.record_shapes = mode.substr(0, 6) == "shapes";
  kp::Session session(options);
  Call(a, b, count);
  if (mode.find("summary") == std::string_view::npos) return 0;
  return kp::KeyAverages(session.Stop()).rows().at(0).count == count / 2 ? 0 : 1;
}
