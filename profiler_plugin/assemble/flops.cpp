// Keeps the formulas given to SetFlopFormula, and applies them to a profile.

#include "keyway/profiler_plugin/assemble/flops.h"

#include <cstdint>
#include <map>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/settings_lock.h"

namespace keyway::profiler {
namespace internal {
namespace {

// The formulas, by operator name and overload. The dispatcher never frees those strings.
auto& Formulas() ABSL_EXCLUSIVE_LOCKS_REQUIRED(support::SettingsMutex()) {
  static absl::NoDestructor<std::map<std::pair<std::string_view, std::string_view>, FlopFormula>>
      formulas;
  return *formulas;
}

FlopFormula FindFormula(std::string_view name, std::string_view overload) {
  const auto lock = support::LockSettings();
  const auto found = Formulas().find({name, overload});
  return found == Formulas().end() ? nullptr : found->second;
}

// One operator's formula, and its result for each set of inputs seen so far.
struct FlopCounter {
  FlopFormula formula = nullptr;
  bool has_failed = false;
  support::HashMap<Id, std::uint64_t> by_inputs;
};

}  // namespace

void CountFlops(ProfileData& data) {
  support::HashMap<std::pair<Id, Id>, FlopCounter> counters;
  for (Result& result : data.results) {
    auto* const op = result.As<OperatorPayload>();
    if (op == nullptr) continue;
    const Id overload = data.dispatches[op->dispatch].overload;
    const auto [entry, is_new_operator] = counters.try_emplace({result.name, overload});
    FlopCounter& counter = entry->second;
    const std::string_view name = data.strings[result.name];
    if (is_new_operator) counter.formula = FindFormula(name, data.strings[overload]);
    if (counter.formula == nullptr) continue;

    const auto [count, is_new] = counter.by_inputs.try_emplace(op->inputs, 0);
    try {
      if (is_new) count->second = counter.formula(DecodeInputs(data.inputs[op->inputs]));
    } catch (...) {
      if (!std::exchange(counter.has_failed, true)) {
        data.warnings.push_back(absl::StrCat("The FLOP formula of ", name, " threw."));
      }
    }
    op->flops = count->second;
  }
}

}  // namespace internal

void SetFlopFormula(Operator op, FlopFormula formula) {
  const auto lock = support::LockSettings();
  internal::Formulas()[{op.name(), op.overload()}] = formula;
}

}  // namespace keyway::profiler
