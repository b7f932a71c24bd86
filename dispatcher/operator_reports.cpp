// The parts of operator.h that describe the registry to people.

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/internal/key_bits.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/runtime/diagnosis.h"
#include "keyway/dispatcher/runtime/entry.h"
#include "keyway/dispatcher/runtime/key_registry.h"
#include "keyway/dispatcher/runtime/registry.h"
#include "keyway/dispatcher/runtime/strings.h"
#include "keyway/support/text.h"

namespace keyway {
namespace {

using internal::Entry;
using internal::Kernel;
using internal::Registry;
using support::Printable;

std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replace = diagonal + (c == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string SuggestNearest(std::string_view name, const std::vector<Operator>& defined) {
  constexpr std::size_t kMaxCompared = 256;
  std::string_view nearest;
  std::size_t least = std::string_view::npos;
  for (const Operator op : defined) {
    // A forgotten overload name is the likeliest slip of all.
    const std::size_t distance =
        op.name() == name ? 0 : EditDistance(name.substr(0, kMaxCompared), op.full_name());
    if (distance >= least) continue;
    least = distance;
    nearest = op.full_name();
  }
  return nearest.empty() ? "" : absl::StrCat(" Did you mean ", Printable(nearest), "?");
}

bool HasKernel(const Entry& entry) {
  return std::any_of(entry.registrations.begin(), entry.registrations.end(),
                     [](const auto& r) { return r.kernel->kind != Kernel::Kind::kFallthrough; });
}

}  // namespace

Operator GetOperator(std::string_view full_name) {
  if (const auto op = FindOperator(full_name)) return *op;
  throw Error(absl::StrCat("keyway: no operator is named '", Printable(full_name), "'.",
                           SuggestNearest(full_name, ListOperators())));
}

std::vector<std::string> ValidateOperators() {
  const std::vector<Operator> defined = ListOperators();
  std::vector<std::string> problems;
  const Registry::Locked registry;
  for (const Entry& entry : registry->entries()) {
    if (entry.is_external) continue;
    if (entry.signature != nullptr && !HasKernel(entry)) {
      problems.push_back(absl::StrCat(Printable(entry.full_name), " has no kernel."));
    } else if (entry.signature == nullptr && HasKernel(entry)) {
      problems.push_back(absl::StrCat(Printable(entry.full_name), " is not defined, but has a ",
                                      Show(*entry.registrations.front().kernel), ".",
                                      SuggestNearest(entry.full_name, defined)));
    }
  }
  std::sort(problems.begin(), problems.end());
  return problems;
}

std::string Operator::DumpTable() const {
  const Entry& entry = Entry::Of(table_);
  if (is_external()) return absl::StrCat(Printable(full_name()), "\n  run by another runtime\n");
  const Registry::Locked registry;
  const internal::Resolution resolution = registry->Resolve(entry);

  std::string text = absl::StrCat(Printable(schema().ToString()), "\n");
  const auto add_row = [&](std::string_view label, int index) {
    const Kernel* const kernel = resolution[index];
    absl::StrAppend(&text, "  ", label, ": ", kernel != nullptr ? Show(*kernel) : "missing", "\n");
    for (auto r = entry.registrations.rbegin(); r != entry.registrations.rend(); ++r) {
      if (r->index != index || r->kernel == kernel) continue;
      absl::StrAppend(&text, "    overrides the ", Show(*r->kernel), "\n");
    }
  };
  const KeySet named = internal::ClaimedKeys();
  for (const Key key : KeySet::All()) {
    const Kernel* const kernel = resolution[key.index()];
    if (named.Has(key) || (kernel != nullptr && kernel->kind != Kernel::Kind::kDefault)) {
      add_row(internal::Show(key), key.index());
    }
  }
  add_row("(no key)", internal::kNoKeyIndex);
  return text;
}

}  // namespace keyway
