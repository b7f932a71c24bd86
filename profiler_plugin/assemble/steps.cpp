#include "keyway/profiler_plugin/assemble/steps.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"

namespace keyway::profiler::internal {

Result& AddStep(std::int64_t number, Interval time, Index track, Index parent, ProfileData& data) {
  Result& step = data.results.emplace_back();
  step.start_ns = time.start_ns;
  step.end_ns = time.end_ns;
  step.correlation_id = data.results.size();
  step.name = data.strings.Add(absl::StrCat(kStepPrefix, number));
  step.track = track;
  step.parent = parent;
  step.Set(ScopePayload{});
  return step;
}

void AddSteps(absl::Span<const StepMark> marks, Index track, ProfileData& data) {
  auto& results = data.results;
  const Index first_step = marks.back().next_index;
  // An event's parent as it was recorded, whether or not a step has been put in between.
  const auto recorded_parent = [&](Index index) {
    const Index parent = results[index].parent;
    return parent != kNone && parent >= first_step ? results[parent].parent : parent;
  };

  for (std::size_t i = 1; i < marks.size(); ++i) {
    const StepMark& begin = marks[i - 1];
    const StepMark& end = marks[i];
    const bool is_last = i + 1 == marks.size();
    // The innermost event that is open at both marks.
    Index spanning = end.innermost;
    while (spanning != kNone && spanning >= begin.next_index) spanning = recorded_parent(spanning);
    // Events that began in the last step and are still open go inside it, not around it.
    const Index parent = is_last ? spanning : end.innermost;

    std::int64_t start_ns = begin.ns;
    for (Index ended = begin.innermost; ended != spanning && ended != kNone;
         ended = recorded_parent(ended)) {
      start_ns = results[ended].end_ns;
    }
    if (parent != kNone) start_ns = std::max(start_ns, results[parent].start_ns);

    const auto index = static_cast<Index>(results.size());
    bool is_empty = true;
    for (Index child = begin.next_index; child < end.next_index; ++child) {
      if (results[child].is_async || results[child].parent != parent) continue;
      results[child].parent = index;
      is_empty = false;
    }
    if (is_last && is_empty) return;

    AddStep(end.finished_step, {std::min(start_ns, end.ns), end.ns}, track, parent, data);
  }
}

}  // namespace keyway::profiler::internal
