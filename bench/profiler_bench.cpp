// The cost of recording events in each of the profiler's modes, and of stopping and exporting.

#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "benchmark/benchmark.h"
#include "keyway/bench/measure.h"
#include "keyway/bench/noop.h"
#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/scope.h"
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

// The lower bound for any profiler that times a call.
void TwoClockReads(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(ReadTicks(kp::internal::TickSource::kCycleCounter));
    benchmark::DoNotOptimize(ReadTicks(kp::internal::TickSource::kCycleCounter));
  }
}
BENCHMARK(TwoClockReads);

// Records into fresh memory, as a real session does. The time to stop includes building the
// summary.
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
  MeasureProfile(state, [&] { CallNoop(state); }, stop);
  // Kineto builds its events as it stops, so its exports do not include that either.
  state.counters["events_s"] = Seconds([&] { benchmark::DoNotOptimize(profile.events()); });
  const auto write = [&](const std::string& path) { kp::ExportChromeTrace(profile, path); };
  state.counters["export_s"] = SecondsToWrite(".json", write);
  state.counters["perfetto_s"] = SecondsToWrite(".pftrace", write);
  state.counters["null_s"] = Seconds([&] { kp::ExportChromeTrace(profile, "/dev/null"); });
}
BENCHMARK_CAPTURE(Record, plain, false)->Name("Record")->Iterations(kMillion);
BENCHMARK_CAPTURE(Record, plain, false)->Name("RecordTenMillion")->Iterations(10 * kMillion);
BENCHMARK_CAPTURE(Record, shapes, true)->Name("RecordShapes")->Iterations(kMillion);

// Times the recording of external events or scopes, whichever `raise` makes.
template <class Raise>
void RecordEvents(benchmark::State& state, Raise raise) {
  kp::Session session;
  for ([[maybe_unused]] auto iteration : state) raise();
  if (session.Stop().events().size() != static_cast<std::size_t>(state.iterations())) {
    state.SkipWithError("some events were lost");
  }
}

void RecordExternal(benchmark::State& state) {
  const keyway::Operator op = keyway::DeclareOperator("bench::external");
  RecordEvents(state, [op] { keyway::EndEvent(keyway::BeginOperator(op)); });
}
BENCHMARK(RecordExternal)->Iterations(kMillion);

void RecordScope(benchmark::State& state) {
  RecordEvents(state, [] { const keyway::Scope scope("load batch"); });
}
BENCHMARK(RecordScope)->Iterations(kMillion);

// Times Stop() and the summary after a million scopes, of which a thousand are open at a time, with
// a step after every thousand. Nested scopes end newest first, and overlapping ones oldest first.
void StopRequests(benchmark::State& state, bool overlapping) {
  constexpr int kOpen = 1000;
  for ([[maybe_unused]] auto iteration : state) {
    state.PauseTiming();
    kp::Session session;
    std::vector<std::optional<keyway::Scope>> requests(kOpen);
    for (int batch = 0; batch < kMillion / kOpen; ++batch) {
      for (auto& request : requests) request.emplace("request");
      if (!overlapping) {
        for (auto it = requests.rbegin(); it != requests.rend(); ++it) it->reset();
      }
      session.Step();
    }
    state.ResumeTiming();
    benchmark::DoNotOptimize(kp::KeyAverages(session.Stop()));
  }
}
BENCHMARK_CAPTURE(StopRequests, nested, false)->Name("StopNested")->Iterations(1);
BENCHMARK_CAPTURE(StopRequests, overlapping, true)->Name("StopOverlapping")->Iterations(1);

void Ring(benchmark::State& state) {
  kp::Options options;
  options.ring_bytes = std::size_t{1} << 20;
  const kp::Session session(options);
  CallNoop(state);
}
BENCHMARK(Ring);

void Statistics(benchmark::State& state) {
  const kp::Statistics statistics;
  CallNoop(state);
}
BENCHMARK(Statistics);

kp::Options StreamOptions() {
  kp::Options options;
  options.stream_to = std::filesystem::temp_directory_path() / "bench-%p.pftrace";
  return options;
}

// Returns how many events were dropped.
std::uint64_t StopStream(kp::Session& session) {
  const std::uint64_t dropped = session.Stop().dropped_events();
  std::filesystem::remove(std::filesystem::temp_directory_path() /
                          ("bench-" + std::to_string(getpid()) + ".pftrace"));
  return dropped;
}

// Times the calling thread while the stream's writer, on another core, is busy with the previous
// million events. Dropping an event is cheaper than recording it, so the run fails if any is
// dropped.
void Stream(benchmark::State& state) {
  kp::Session session(StreamOptions());
  const auto start = std::chrono::steady_clock::now();
  const Tensor tensor = MakeTensor({kCpu});
  for (int i = 0; i < kMillion; ++i) noop(tensor, tensor);
  std::this_thread::sleep_until(start + std::chrono::milliseconds(100));
  CallNoop(state);
  if (StopStream(session) != 0) state.SkipWithError("some events were lost");
}
BENCHMARK(Stream)->Iterations(kMillion);

// Streams for five seconds, with `each_ms` events in every millisecond.
template <class Raise>
void StreamPaced(benchmark::State& state, int each_ms, const Raise& raise) {
  for ([[maybe_unused]] auto iteration : state) {
    kp::Session session(StreamOptions());
    const auto start = std::chrono::steady_clock::now();
    for (int ms = 0; ms < 5000; ++ms) {
      for (int i = 0; i < each_ms; ++i) raise((ms * each_ms) + i);
      std::this_thread::sleep_until(start + std::chrono::milliseconds(ms + 1));
    }
    state.counters["lost_events"] = static_cast<double>(StopStream(session));
  }
}

void StreamCalls(benchmark::State& state) {
  StreamPaced(state, 5000, [tensor = MakeTensor({kCpu})](int /*id*/) { noop(tensor, tensor); });
}
BENCHMARK(StreamCalls)->Iterations(1);

void StreamArguments(benchmark::State& state) {
  StreamPaced(state, 2000, [](int id) { const keyway::Scope scope("request", {{"id", id}}); });
}
BENCHMARK(StreamArguments)->Iterations(1);

// Times the first 200 training steps, so that every run does the same work. The profiled case
// records FLOPs and memory, but no stacks.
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
