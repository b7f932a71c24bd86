// What the self-tests and keyway._attach need.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/interest.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/torch/adapter.h"
#include "keyway/profiler_plugin/torch/allocations.h"
#include "keyway/profiler_plugin/torch/layout.h"
#include "keyway/python/native/bindings.h"
#include "keyway/python/native/interpreter_frames.h"
#include "keyway/python/native/module_names.h"
#include "keyway/python/native/python_stacks.h"
#include "keyway/python/native/stack_sampler.h"

namespace keyway::python {
namespace {

using Numbers = std::map<std::string, std::uintptr_t>;

// Returns fewer bytes, or none, if they cannot be read. The kernel copies them through a pipe, so a
// bad address is an error and not a crash.
nb::bytes Peek(std::uintptr_t address, std::size_t size) {
  std::array<char, 4096> bytes;
  std::array<int, 2> ends{};
  if (size > bytes.size() || pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return nb::bytes("");
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const bool is_written = write(ends[1], reinterpret_cast<const void*>(address), size) > 0;
  const ssize_t count = is_written ? read(ends[0], bytes.data(), size) : 0;
  for (const int end : ends) close(end);
  return nb::bytes(bytes.data(), count > 0 ? count : 0);
}

// Adds a hook for this thread alone, which passes `on_start` the address of each RecordFunction.
std::uint64_t Observe(std::uintptr_t add_callback, std::size_t scope_count, bool needs_inputs,
                      std::function<void(std::uintptr_t)> on_start) {
  static auto* const kOnStart = new std::function<void(std::uintptr_t)>;
  *kOnStart = std::move(on_start);
  const auto start = [](const pytorch::RecordFunction& event) {
    (*kOnStart)(reinterpret_cast<std::uintptr_t>(&event));
    return std::unique_ptr<pytorch::ObserverContext>();
  };
  return pytorch::CallAt<std::uint64_t(pytorch::Callback)>(
      add_callback, pytorch::Layout::MakeCallback(scope_count, start, nullptr, needs_inputs));
}

std::vector<std::string> CurrentFrames() {
  std::vector<std::string> texts;
  for (const StackFrame* frame = CurrentStack({}).frames; frame != nullptr; frame = frame->caller) {
    if (*frame->text != '\0') texts.emplace_back(frame->text);
  }
  return texts;
}

}  // namespace

void BindHooks(nb::module_& module) {
  module.def("peek", &Peek);
  module.def("observe", &Observe);
  module.def("current_frames", &CurrentFrames);
  module.def("set_frame_layout", &SetFrameLayout);
  module.def("set_stacks_readable", &SetStacksReadable);
  module.def("attach", [](const Numbers& numbers, const std::vector<std::string>& dtypes) {
    pytorch::Attach(pytorch::Layout::From(numbers, dtypes),
                    {&CurrentStack, &RestartStacks, &NoteThisThread});
  });
  module.def("offer_stacks_to_sampler", [] {
    NoteThisThread();
    profiler::SetStackSampler(&MakeStackSampler);
    profiler::SetCrashStackReader(&PrintCurrentStack);
  });
  module.def("watch_optimizers", [](std::uintptr_t code) {
    optimizer_step_code = code;
    profiler::SetOptimizerFinder(&CurrentOptimizer);
  });
  module.def("is_explaining", &profiler::IsExplaining);
  module.def("give_up_device", &profiler::GiveUpDevice, WithoutGil());
  module.def("watch_modules", [](std::uintptr_t code, bool is_exact) {
    frame_layout.module_code = code;
    SetModulesInStacks(has_exact_modules = is_exact);
  });
  module.def("on_module_call", [](nb::handle /*code*/, nb::handle /*offset*/) { OnModuleCall(); });
  module.def("is_capturing_memory", &profiler::IsCapturingMemory);
  module.def("hook_allocators", [] {
    // The capture points into the tree of stacks until the process ends.
    if (profiler::IsCapturingMemory()) KeepStacksForGood();
    const auto [cpu, cuda] = pytorch::HookAllocators([] { return CurrentStack({}).frames; },
                                                     profiler::IsCapturingMemory());
    return std::pair(cpu, cuda);
  });
  module.def("unhook_allocators", &pytorch::UnhookAllocators);
  module.def("add_earlier_block", &pytorch::AddEarlierBlock);
  module.def("make_all_blocks_earlier", &pytorch::MakeAllBlocksEarlier);
  module.def("size_of_block", &pytorch::SizeOfBlock);
  module.def("note_parameters", &NoteParametersOfModules);
  const nb::class_<EventToken> token_type(module, "EventToken");
  module.def("begin_scope", [](std::string_view name) {
    return BeginScope(name,
                      {nullptr, CurrentInterest().stacks ? CurrentStack({}).frames : nullptr});
  });
  module.def("end_event", [](const EventToken& token) { EndEvent(token); });
  module.def("wants_events", [] { return CurrentInterest().events; });
  module.def("wants_shapes", [] { return CurrentInterest().inputs; });
  module.def("wants_stacks", [] { return CurrentInterest().stacks; });
}

}  // namespace keyway::python
