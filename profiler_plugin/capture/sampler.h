// Makes the account of a running process, in fixed memory. A few hundred times a second it looks at
// which events statistics mode has open on the thread that drives the work, and at that thread's
// stack. It sends no signal.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_SAMPLER_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_SAMPLER_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/accountant.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/support/helper_thread.h"

namespace keyway::profiler::internal {

inline std::atomic<std::unique_ptr<StackSampler> (*)()> make_stack_sampler{nullptr};

// Null if no language has set one yet.
inline std::unique_ptr<StackSampler> NewStackSampler() {
  const auto make = make_stack_sampler.load();
  return make != nullptr ? make() : nullptr;
}

// A Statistics must exist for as long as this does. A forked child's account starts afresh.
class Sampler {
 public:
  // With `judges_growth`, the account says whether the process's memory keeps growing. Throws
  // std::system_error if no thread can be started.
  explicit Sampler(bool judges_growth);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler();

  // Both are safe on any thread. The second counts the samples that fell in a compilation.
  std::int64_t steady_steps() const { return steady_steps_; }
  std::int64_t compiling_samples() const { return compiling_samples_; }

  // Stops sampling. Call it once.
  Account Finish(Accountant::Span span = Accountant::Span::kWholeRun);

 private:
  class State;
  State& OwnState();

  const bool judges_growth_;
  std::unique_ptr<State> state_;
  std::atomic<std::int64_t> steady_steps_{0};
  std::atomic<std::int64_t> compiling_samples_{0};
  std::atomic<bool> is_stopping_{false};
  support::Bell bell_;
  support::HelperThread thread_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_SAMPLER_H_
