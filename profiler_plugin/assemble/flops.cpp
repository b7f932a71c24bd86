// Keeps the formulas given to SetFlopFormula, and applies them to recorded inputs.

#include "keyway/profiler_plugin/assemble/flops.h"

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/input.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/model/result.h"
#include "keyway/profiler_plugin/recorder/records.h"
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

}  // namespace

std::uint64_t FlopCounts::Of(const Start& start) {
  const std::uint64_t digest = start.InputsDigest();
  if (digest == 0) return 0;
  const auto op = [&start] { return FindOperatorById(start.subject.id); };
  auto entry = counters_.find(start.subject.id);
  if (entry == counters_.end()) {
    entry = counters_.try_emplace(start.subject.id).first;
    if (const std::optional<Operator> found = op())
      entry->second.formula = FindFormula(found->name(), found->overload());
  }
  Counter& counter = entry->second;
  if (counter.formula == nullptr) return 0;
  if (const auto known = counter.by_digest.find(digest); known != counter.by_digest.end())
    return known->second;
  std::uint64_t& flops = counter.by_digest[digest];
  const std::vector<Input> inputs = DecodeInputs(start.Inputs());
  try {
    flops = counter.formula(inputs);
  } catch (...) {
    if (const std::optional<Operator> found = op();
        found && !std::exchange(counter.has_failed, true))
      warnings.push_back(
          absl::StrCat("The FLOP formula of ", std::string_view(found->name()), " threw."));
  }
  return flops;
}

}  // namespace internal

void SetFlopFormula(Operator op, FlopFormula formula) {
  const auto lock = support::LockSettings();
  internal::Formulas()[{op.name(), op.overload()}] = formula;
}

}  // namespace keyway::profiler
