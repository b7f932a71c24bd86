// Helpers shared by keyway's benchmarks and those in peers/, so that all are measured in the same
// way.

#ifndef KEYWAY_BENCH_MEASURE_H_
#define KEYWAY_BENCH_MEASURE_H_

#include <malloc.h>
#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include "benchmark/benchmark.h"

namespace bench {

inline constexpr std::int64_t kMillion = 1'000'000;
inline constexpr std::size_t kManyOperators = 1000;

// The timed loop for calls. The arguments are hidden from the optimiser, so that it cannot hoist
// any work on them out of the loop.
template <class Tensor, class Call>
[[gnu::always_inline]] inline void Loop(benchmark::State& state, Tensor a, Tensor b, Call call) {
  benchmark::DoNotOptimize(&a);
  benchmark::DoNotOptimize(&b);
  for ([[maybe_unused]] auto iteration : state) {
    call(a, b);
    benchmark::ClobberMemory();
  }
}

template <class Function>
double Seconds(Function function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The process's resident memory, after malloc has returned its free memory to the system.
inline double ResidentBytes() {
  malloc_trim(0);
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * static_cast<double>(sysconf(_SC_PAGESIZE));
}

// The most resident memory that the process has had since the last call.
inline double PeakBytes() {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kibibytes;
  std::ofstream("/proc/self/clear_refs") << "5";
  return kibibytes * 1024;
}

// Runs `record`, which must call Loop, and then times `stop`. It also reports the memory per event,
// after recording and at the peak.
template <class Record, class Stop>
void MeasureProfile(benchmark::State& state, Record record, Stop stop) {
  const double before = ResidentBytes();
  PeakBytes();
  record();
  const auto events = static_cast<double>(state.iterations());
  state.counters["bytes_recording"] = (ResidentBytes() - before) / events;
  state.counters["stop_s"] = Seconds(stop);
  state.counters["bytes_peak"] = (PeakBytes() - before) / events;
}

// Times `write(path)`, for a temporary file whose name ends in `suffix`.
template <class Write>
double SecondsToWrite(const char* suffix, Write write) {
  const std::string path =
      std::filesystem::temp_directory_path() / ("bench-" + std::to_string(getpid()) + suffix);
  const double seconds = Seconds([&] { write(path); });
  std::filesystem::remove(path);
  return seconds;
}

// 65,536 operators' indices, in a fixed random order.
inline std::vector<std::uint16_t> RandomOrder() {
  std::mt19937 random(1);
  std::vector<std::uint16_t> order(std::size_t{1} << 16);
  for (std::uint16_t& index : order) index = static_cast<std::uint16_t>(random() % kManyOperators);
  return order;
}

// Schemas for `count` operators of the namespace "many", whose names are new to this process.
struct NewOperators {
  explicit NewOperators(std::size_t count) {
    static int next = 0;
    for (std::size_t i = 0; i < count; ++i) {
      names.push_back("many::op" + std::to_string(next++));
      schemas.push_back(names.back() + "(Tensor a, Tensor b) -> ()");
    }
  }

  std::vector<std::string> names;
  std::vector<std::string> schemas;
};

}  // namespace bench

#endif  // KEYWAY_BENCH_MEASURE_H_
