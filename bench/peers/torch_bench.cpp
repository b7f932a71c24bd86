// The cases of dispatch_bench.cpp and profiler_bench.cpp, on PyTorch's dispatcher and profiler.
// Only bench/compare builds this.

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <ATen/record_function.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/profiler_kineto.h>
#include <torch/library.h>

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "benchmark/benchmark.h"
#include "keyway/bench/measure.h"

namespace bench {
namespace {

using at::Tensor;
using NoopOp = c10::TypedOperatorHandle<void(const Tensor&, const Tensor&)>;
constexpr auto kBoxed = c10::DispatchKey::TESTING_ONLY_GenericMode;

NoopOp Find(const std::string& name) {
  return c10::Dispatcher::singleton()
      .findSchemaOrThrow(name.c_str(), "")
      .typed<void(const Tensor&, const Tensor&)>();
}

void Noop(const Tensor& /*a*/, const Tensor& /*b*/) {}

void Autograd(c10::DispatchKeySet keys, const Tensor& a, const Tensor& b) {
  static const NoopOp kOp = Find("bench::noop");
  kOp.redispatch(keys & c10::after_autograd_keyset, a, b);
}

void AutogradCpu(c10::DispatchKeySet keys, const Tensor& a, const Tensor& b) {
  static const NoopOp kOp = Find("bench::per_backend");
  kOp.redispatch(keys & c10::after_autograd_keyset, a, b);
}

Tensor First(const Tensor& a, const Tensor& /*b*/) { return a; }

void PassThrough(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                 torch::jit::Stack* stack) {
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kBoxed), stack);
}

TORCH_LIBRARY(bench, lib) {
  lib.def("noop(Tensor a, Tensor b) -> ()");
  lib.impl("noop", c10::DispatchKey::CPU, TORCH_FN(Noop));
  lib.impl("noop", c10::DispatchKey::Autograd, TORCH_FN(Autograd));
  lib.def("per_backend(Tensor a, Tensor b) -> ()");
  lib.impl("per_backend", c10::DispatchKey::CPU, TORCH_FN(Noop));
  lib.impl("per_backend", c10::DispatchKey::AutogradCPU, TORCH_FN(AutogradCpu));
  lib.def("first(Tensor a, Tensor b) -> Tensor");
  lib.impl("first", c10::DispatchKey::CPU, TORCH_FN(First));
}
TORCH_LIBRARY_IMPL(_, TESTING_ONLY_GenericMode, lib) {
  lib.fallback(torch::CppFunction::makeFromBoxedFunction<&PassThrough>());
}

// An inference tensor has no Autograd key, and so goes straight to the CPU kernel.
Tensor MakeTensor(bool layer = false) {
  const c10::InferenceMode inference(!layer);
  return at::empty({2, 3});
}

void CallNoop(benchmark::State& state, const Tensor& a, const Tensor& b) {
  const NoopOp op = Find("bench::noop");
  Loop(state, a, b, [&op](const Tensor& x, const Tensor& y) { op.call(x, y); });
}

void Call(benchmark::State& state) { CallNoop(state, MakeTensor(), MakeTensor()); }
BENCHMARK(Call);

void Layer(benchmark::State& state) { CallNoop(state, MakeTensor(true), MakeTensor(true)); }
BENCHMARK(Layer);

void PerBackendLayer(benchmark::State& state) {
  const NoopOp op = Find("bench::per_backend");
  Loop(state, MakeTensor(true), MakeTensor(true),
       [&op](const Tensor& a, const Tensor& b) { op.call(a, b); });
}
BENCHMARK(PerBackendLayer);

// The stack keeps its capacity, so this allocates nothing either.
void CallBoxed(benchmark::State& state) {
  const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow("bench::first", "");
  torch::jit::Stack stack;
  Loop(state, MakeTensor(), MakeTensor(), [&](const Tensor& a, const Tensor& b) {
    stack.emplace_back(a);
    stack.emplace_back(b);
    op.callBoxed(stack);
    stack.clear();
  });
}
BENCHMARK(CallBoxed);

void Fallback(benchmark::State& state) {
  const Tensor a = MakeTensor();
  const Tensor b = MakeTensor();
  const c10::impl::IncludeDispatchKeyGuard boxed(kBoxed);
  CallNoop(state, a, b);
}
BENCHMARK(Fallback);

void Callback(benchmark::State& state) {
  const auto handle = at::addGlobalCallback(at::RecordFunctionCallback(
      [](const at::RecordFunction&) { return std::unique_ptr<at::ObserverContext>(); },
      [](const at::RecordFunction&, at::ObserverContext*) {}));
  Call(state);
  at::removeCallback(handle);
}
BENCHMARK(Callback);

torch::Library NewLibrary() {
  return {torch::Library::FRAGMENT, "many", std::nullopt, __FILE__, __LINE__};
}

void RegisterAll(torch::Library& lib, const NewOperators& many) {
  using Key = c10::DispatchKey;
  for (std::size_t i = 0; i < many.names.size(); ++i) {
    lib.def(many.schemas[i].c_str());
    for (const Key key : {Key::CPU, Key::CUDA, Key::AutogradCPU}) {
      lib.impl(many.names[i].c_str(), key, TORCH_FN(Noop));
    }
  }
}

void ManyOperators(benchmark::State& state) {
  const NewOperators many(kManyOperators);
  torch::Library lib = NewLibrary();
  RegisterAll(lib, many);
  std::vector<NoopOp> ops;
  for (const std::string& name : many.names) ops.push_back(Find(name));
  const std::vector<std::uint16_t> order = RandomOrder();
  std::uint16_t next = 0;
  Loop(state, MakeTensor(), MakeTensor(),
       [&](const Tensor& a, const Tensor& b) { ops[order[next++]].call(a, b); });
}
BENCHMARK(ManyOperators);

void Register(benchmark::State& state) {
  const NewOperators many(state.range(0));
  torch::Library lib = NewLibrary();
  for ([[maybe_unused]] auto iteration : state) RegisterAll(lib, many);
}
BENCHMARK(Register)->Arg(4000)->Iterations(1);

void Record(benchmark::State& state, bool shapes) {
  namespace kineto = torch::autograd::profiler;
  using torch::profiler::impl::ActivityType;
  const Tensor a = MakeTensor();
  const Tensor b = MakeTensor();
  const kineto::ProfilerConfig config(kineto::ProfilerState::KINETO, shapes);
  const std::set<ActivityType> activities = {ActivityType::CPU};
  kineto::prepareProfiler(config, activities);
  kineto::enableProfiler(config, activities);
  std::unique_ptr<kineto::ProfilerResult> result;
  MeasureProfile(
      state, [&] { CallNoop(state, a, b); }, [&] { result = kineto::disableProfiler(); });
  state.counters["export_s"] =
      SecondsToWrite(".json", [&](const std::string& path) { result->save(path); });
  if (static_cast<std::int64_t>(result->events().size()) != state.iterations()) {
    state.SkipWithError("some events were lost");
  }
}
BENCHMARK_CAPTURE(Record, plain, false)->Name("Record")->Iterations(kMillion);
BENCHMARK_CAPTURE(Record, shapes, true)->Name("RecordShapes")->Iterations(kMillion);

}  // namespace
}  // namespace bench
