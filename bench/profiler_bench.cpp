#include <cstddef>
#include <optional>
#include <string>

#include "benchmark/benchmark.h"
#include "keyway/bench/measure.h"
#include "keyway/bench/noop.h"
#include "keyway/examples/tinynet/spirals.h"
#include "keyway/profiler_plugin/profiler.h"
#include "keyway/profiler_plugin/recorder/clock.h"

namespace bench {
namespace {

namespace kp = keyway::profiler;

void CallNoop(benchmark::State& state) {
  Loop(state, MakeTensor({kCpu}), MakeTensor({kCpu}),
       [](const Tensor& a, const Tensor& b) { noop(a, b); });
}

// The floor for anything that times a call.
void TwoClockReads(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(ReadTicks(kp::internal::TickSource::kCycleCounter));
    benchmark::DoNotOptimize(ReadTicks(kp::internal::TickSource::kCycleCounter));
  }
}
BENCHMARK(TwoClockReads);

// Into fresh memory, as a real session does. Its stop includes the summary.
void Record(benchmark::State& state, bool shapes) {
  kp::Options options;
  options.record_shapes = shapes;
  kp::Session session(options);
  kp::Profile profile;
  const auto stop = [&] {
    profile = session.Stop();
    if (kp::KeyAverages(profile).rows().at(0).count != state.iterations()) {
      state.SkipWithError("some events were lost");
    }
  };
  MeasureProfile(
      state, [&] { CallNoop(state); }, stop,
      [&](const std::string& path) { kp::ExportChromeTrace(profile, path); });
}
BENCHMARK_CAPTURE(Record, plain, false)->Name("Record")->Iterations(kMillion);
BENCHMARK_CAPTURE(Record, plain, false)->Name("RecordTenMillion")->Iterations(10 * kMillion);
BENCHMARK_CAPTURE(Record, shapes, true)->Name("RecordShapes")->Iterations(kMillion);

void Ring(benchmark::State& state) {
  kp::Options options;
  options.ring_bytes = std::size_t{1} << 20;
  const kp::Session session(options);
  CallNoop(state);
}
BENCHMARK(Ring);

// The same first 200 steps each time, with all that the example records but stacks.
void TrainingStep(benchmark::State& state, bool profiled) {
  tinynet::SpiralModel model({tinynet::kCpu});
  kp::Options options;
  options.with_flops = options.profile_memory = true;
  const auto session = profiled ? std::make_optional<kp::Session>(options) : std::nullopt;
  for ([[maybe_unused]] auto iteration : state) model.TrainStep();
}
BENCHMARK_CAPTURE(TrainingStep, off, false)->Name("TrainingStep")->Iterations(200);
BENCHMARK_CAPTURE(TrainingStep, on, true)->Name("TrainingStepProfiled")->Iterations(200);

}  // namespace
}  // namespace bench
