// A pair of RecordFunction callbacks that do nothing. Their cost is the lower bound for any
// profiler of PyTorch.

#include <ATen/record_function.h>

#include <cstdint>
#include <memory>

extern "C" std::uint64_t AddEmptyHook(bool needs_inputs) {
  const auto start = [](const at::RecordFunction&) {
    return std::unique_ptr<at::ObserverContext>();
  };
  const auto end = [](const at::RecordFunction&, at::ObserverContext*) {};
  return at::addGlobalCallback(at::RecordFunctionCallback(start, end).needsInputs(needs_inputs));
}

extern "C" void RemoveEmptyHook(std::uint64_t handle) { at::removeCallback(handle); }
