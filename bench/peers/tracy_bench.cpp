// A Tracy zone around a plain call, with no viewer connected. Only bench/compare builds this.

#include <tracy/Tracy.hpp>

#include "benchmark/benchmark.h"
#include "keyway/bench/measure.h"

namespace bench {

void (*noop_pointer)(const int&, const int&) = [](const int&, const int&) {};

static void Record(benchmark::State& state) {
  Loop(state, 0, 0, [](const int& a, const int& b) {
    ZoneScopedN("bench::noop");
    noop_pointer(a, b);
  });
}
BENCHMARK(Record)->Iterations(kMillion);

}  // namespace bench
