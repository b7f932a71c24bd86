// Makes the ProfilerStep#N scopes. Session::Step() records only the moment at which a step ends, so
// the scopes are put into the tree of events afterwards.

#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_STEPS_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_STEPS_H_

#include <cstdint>

#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

// Where one step ends and the next begins, among a thread's results.
struct StepMark {
  Index next_index;  // The index of the first result after the mark.
  Index innermost;   // The event that is open there, or kNone. It is not async.
  std::int64_t ns;
  std::int64_t finished_step;
};

struct Interval {
  std::int64_t start_ns;
  std::int64_t end_ns;
};

// Appends the scope for one step, and returns it.
Result& AddStep(std::int64_t number, Interval time, Index track, Index parent, ProfileData& data);

// Appends a scope for each step of one thread, and makes it the parent of the events in it. The
// thread's results are the last in `data`. The first mark is the thread's beginning and the last
// one its end, so that there is one more mark than there are steps. The last step is left out if
// nothing is in it.
//
// A step's parent is the innermost event that is open at the step's end. A step cannot begin inside
// an event and end outside it, so in that case it begins when the event ends. Thus events nest
// properly wherever Step() is called.
void AddSteps(absl::Span<const StepMark> marks, Index track, ProfileData& data);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_STEPS_H_
