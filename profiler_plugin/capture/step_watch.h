#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_STEP_WATCH_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_STEP_WATCH_H_

#include <memory>

#include "keyway/dispatcher/callbacks.h"

namespace keyway::profiler::internal {

// Marks steps for as long as the result lives: at the ends of PyTorch's ProfilerSteps and of an
// optimizer's scopes, and at the starts of outermost scopes in a program that has no StackSampler.
// Callers share one watch. They must call it one at a time.
std::shared_ptr<CallbackRegistration> WatchForSteps();

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_STEP_WATCH_H_
