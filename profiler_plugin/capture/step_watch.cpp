#include "keyway/profiler_plugin/capture/step_watch.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/capture/sampler.h"
#include "keyway/profiler_plugin/explain/moment.h"
#include "keyway/profiler_plugin/explain/step_picker.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/session/step_marks.h"

namespace keyway::profiler {
namespace internal {
namespace {

StepPicker outermost_calls(StepPicker::kStart);
StepPicker optimizers(StepPicker::kEnd);

std::uint64_t HashOf(std::string_view text) { return std::hash<std::string_view>()(text) | 1; }

std::atomic<const void* (*)()> find_optimizer{nullptr};

std::uint64_t OptimizerOf(std::string_view name) {
  const auto find = find_optimizer.load();
  const void* const optimizer = find != nullptr ? find() : nullptr;
  return optimizer != nullptr ? reinterpret_cast<std::uintptr_t>(optimizer) : HashOf(name);
}

thread_local int open_scopes = 0;

}  // namespace

std::shared_ptr<CallbackRegistration> WatchForSteps() {
  static auto* const kLatest = new std::weak_ptr<CallbackRegistration>;
  if (std::shared_ptr<CallbackRegistration> running = kLatest->lock()) return running;
  Callbacks callbacks;
  callbacks.operators = callbacks.reads_inputs = callbacks.may_block = false;
  callbacks.is_immortal = true;
  callbacks.start = [](const Event& event, void* /*context*/) -> std::uint64_t {
    if (open_scopes++ == 0 && make_stack_sampler == nullptr)
      MarkSteps(StepSource::kOutermostCall, outermost_calls.Note(HashOf(event.name())));
    return 0;
  };
  callbacks.end = [](const Event& event, void* /*context*/, std::uint64_t /*state*/) {
    open_scopes = std::max(open_scopes - 1, 0);
    if (IsStep(event.name())) MarkSteps(StepSource::kProgram, 1);
    if (IsOptimizerStep(event.name()))
      MarkSteps(StepSource::kOptimizer, optimizers.Note(OptimizerOf(event.name())));
  };
  auto watch = std::make_shared<CallbackRegistration>(AddCallbacks(callbacks));
  *kLatest = watch;
  return watch;
}

}  // namespace internal

void SetOptimizerFinder(const void* (*find)()) noexcept { internal::find_optimizer = find; }

void NoteOutermostCall(const void* module) noexcept {
  internal::MarkSteps(internal::StepSource::kOutermostCall,
                      internal::outermost_calls.Note(reinterpret_cast<std::uintptr_t>(module)));
}

}  // namespace keyway::profiler
