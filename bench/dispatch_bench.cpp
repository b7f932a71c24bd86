// The cost of calling and of registering operators. peers/torch_bench.cpp has the same cases for
// c10.

#include <cstddef>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "benchmark/benchmark.h"
#include "keyway/bench/measure.h"
#include "keyway/bench/noop.h"
#include "keyway/dispatcher/c_api.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/library.h"

namespace bench {
namespace {

void CallNoop(benchmark::State& state, keyway::KeySet keys) {
  Loop(state, MakeTensor(keys), MakeTensor(keys),
       [](const Tensor& a, const Tensor& b) { noop(a, b); });
}

void FunctionPointer(benchmark::State& state) {
  Loop(state, MakeTensor({kCpu}), MakeTensor({kCpu}),
       [](const Tensor& a, const Tensor& b) { noop_pointer(a, b); });
}
BENCHMARK(FunctionPointer);
BENCHMARK(FunctionPointer)->Name("FunctionPointerOnTwoThreads")->Threads(2);

void Call(benchmark::State& state) { CallNoop(state, {kCpu}); }
BENCHMARK(Call);
BENCHMARK(Call)->Name("CallOnTwoThreads")->Threads(2);

void CallIntoC(benchmark::State& state) {
  const keyway_kernel kernel = {[](void*, keyway_call*, const keyway_value*,
                                   std::size_t) -> keyway_status { return KEYWAY_OK; },
                                nullptr, nullptr};
  keyway_library* library = nullptr;
  const keyway_operator* op = nullptr;
  if (keyway_library_new("bench", &library) != KEYWAY_OK ||
      keyway_find_operator("bench::noop", &op) != KEYWAY_OK ||
      keyway_add_kernel(library, op, keyway::KeySet(kCpu).bits(), kernel, KEYWAY_OVERRIDE) !=
          KEYWAY_OK)
    state.SkipWithError(keyway_last_error());
  CallNoop(state, {kCpu});
  keyway_library_free(library);
}
BENCHMARK(CallIntoC);

void Layer(benchmark::State& state) { CallNoop(state, {kCpu, kLayer}); }
BENCHMARK(Layer);

void PerBackendLayer(benchmark::State& state) {
  Loop(state, MakeTensor({kCpu, kLayer}), MakeTensor({kCpu, kLayer}),
       [](const Tensor& a, const Tensor& b) { per_backend(a, b); });
}
BENCHMARK(PerBackendLayer);

void CallBoxed(benchmark::State& state) {
  // shared_ptr skips atomic instructions until the process has started a second thread, but c10's
  // reference counts are always atomic. Start a thread to make the comparison fair.
  std::thread([] {}).join();
  const keyway::Operator op = first;
  keyway::ResultRoom room;
  Loop(state, MakeTensor({kCpu}), MakeTensor({kCpu}),
       [&](const Tensor& a, const Tensor& b) { op.CallBoxed({a, b}, &room); });
}
BENCHMARK(CallBoxed);

// The baseline for CallBoxed: a typed call, which still pays for the kernel and for destroying the
// result.
void CallReturningTensor(benchmark::State& state) {
  std::thread([] {}).join();
  Loop(state, MakeTensor({kCpu}), MakeTensor({kCpu}),
       [](const Tensor& a, const Tensor& b) { first(a, b); });
}
BENCHMARK(CallReturningTensor);

void Fallback(benchmark::State& state) {
  const keyway::IncludeKeys boxed{kBoxed};
  CallNoop(state, {kCpu});
}
BENCHMARK(Fallback);

void Callback(benchmark::State& state) {
  keyway::Callbacks pair;
  pair.start = [](const keyway::Event&, void*) { return std::uint64_t{0}; };
  pair.end = [](const keyway::Event&, void*, std::uint64_t) {};
  const auto registration = keyway::AddCallbacks(pair);
  CallNoop(state, {kCpu});
}
BENCHMARK(Callback);

void ManyOperators(benchmark::State& state) {
  const NewOperators many(kManyOperators);
  keyway::Library lib;
  std::vector<NoopOp> ops;
  ops.reserve(kManyOperators);
  for (const std::string& schema : many.schemas) {
    RegisterThreeKernels(lib, ops.emplace_back(schema.c_str()));
  }
  const std::vector<std::uint16_t> order = RandomOrder();
  std::uint16_t next = 0;
  Loop(state, MakeTensor({kCpu}), MakeTensor({kCpu}),
       [&](const Tensor& a, const Tensor& b) { ops[order[next++]](a, b); });
}
BENCHMARK(ManyOperators);

void Register(benchmark::State& state) {
  const NewOperators many(state.range(0));
  keyway::Library lib;
  for ([[maybe_unused]] auto iteration : state) {
    for (const std::string& schema : many.schemas) {
      RegisterThreeKernels(lib, NoopOp(schema.c_str()));
    }
  }
}
BENCHMARK(Register)->Arg(4000)->Arg(40'000)->Iterations(1);

}  // namespace
}  // namespace bench
