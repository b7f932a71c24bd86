// The parts of operator.h that describe the registry to people.

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "keyway/dispatcher/core/diagnosis.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/registry.h"
#include "keyway/dispatcher/core/rules.h"
#include "keyway/dispatcher/debug/schema_check.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_bits.h"
#include "keyway/dispatcher/keys/key_registry.h"
#include "keyway/dispatcher/keys/strings.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/support/concat.h"
#include "keyway/support/text.h"

namespace keyway {
namespace {

using internal::Entry;
using internal::Kernel;
using internal::Registration;
using internal::Registry;
using internal::Rules;
using support::Printable;

std::string SuggestNearest(std::string_view name, const std::vector<Operator>& defined) {
  constexpr std::size_t kMaxCompared = 256;
  std::string_view nearest;
  std::size_t least = std::string_view::npos;
  for (const Operator op : defined) {
    // A forgotten overload name is the likeliest slip of all.
    const std::size_t distance =
        op.name() == name ? 0
                          : internal::EditDistance(name.substr(0, kMaxCompared), op.full_name());
    if (distance >= least) continue;
    least = distance;
    nearest = op.full_name();
  }
  return nearest.empty() ? "" : support::Concat(" Did you mean ", Printable(nearest), "?");
}

bool HasKernel(const Entry& entry) {
  return std::any_of(entry.registrations.begin(), entry.registrations.end(),
                     [](const auto& r) { return r.kernel->kind != Kernel::Kind::kFallthrough; });
}

// Reports a likely mistake. A default kernel plus a fallthrough at a layer acts like a composite,
// but once a backend gets a kernel of its own, the layer is skipped for that kernel too.
void FindSkippedLayers(const Entry& entry, const Rules& rules, std::vector<std::string>& problems) {
  if (Newest(entry.registrations, internal::kDefaultPlace) == nullptr) return;
  for (const Key layer : KeySet::All() - KeySet::Backends()) {
    const Kernel* const skip = Newest(entry.registrations, internal::PlaceOf(layer));
    if (!IsFallthrough(skip)) continue;
    for (const Key backend : KeySet::Backends()) {
      if (rules.FusedKernel(backend)->kind != Kernel::Kind::kKernel ||
          rules.KernelAt(layer, backend) != skip)
        continue;
      problems.push_back(support::Concat(
          Printable(entry.full_name), " has a default kernel and a ", Show(*skip), ", so ",
          internal::Show(layer), " never sees its ", internal::Show(backend),
          " kernel. Make the two a Composite or, if this is meant, add a Fallthrough for {",
          internal::Show(layer), ", ", internal::Show(backend), "}."));
    }
  }
}

// Writes DumpTable's row for one key.
void AddRow(std::string_view label, const Kernel* kernel, const Entry& entry, internal::Place place,
            std::string& text) {
  text += support::Concat("  ", label, ": ", kernel != nullptr ? Show(*kernel) : "missing", "\n");
  const Kernel* const newest = Newest(entry.registrations, place);
  for (auto r = entry.registrations.rbegin(); r != entry.registrations.rend(); ++r) {
    if (r->place != place || r->kernel == kernel) continue;
    text += support::Concat(kernel == newest ? "    overrides the " : "    hides the ",
                            Show(*r->kernel), "\n");
  }
}

}  // namespace

Operator GetOperator(std::string_view full_name) {
  if (const auto op = FindOperator(full_name)) return *op;
  throw Error(support::Concat("keyway: no operator is named '", Printable(full_name), "'.",
                              SuggestNearest(full_name, ListOperators())));
}

std::vector<std::string> ValidateOperators() {
  const std::vector<Operator> defined = ListOperators();
  std::vector<std::string> problems;
  const Registry::Locked registry;
  for (const Entry& entry : registry->entries()) {
    FindSkippedLayers(entry, registry->RulesFor(entry), problems);
    if (entry.signature != nullptr) internal::CheckSchema(entry, problems);
    if (entry.signature != nullptr && !HasKernel(entry)) {
      problems.push_back(support::Concat(Printable(entry.full_name), " has no kernel."));
    } else if (entry.signature == nullptr && HasKernel(entry)) {
      problems.push_back(support::Concat(Printable(entry.full_name), " is not defined, but has a ",
                                         Show(*entry.registrations.front().kernel), ".",
                                         SuggestNearest(entry.full_name, defined)));
    }
  }
  std::sort(problems.begin(), problems.end());
  return problems;
}

std::string Operator::DumpTable() const {
  if (is_external()) return support::Concat(Printable(full_name()), "\n  run by another runtime\n");
  const Entry& entry = Entry::Of(head_);
  const Registry::Locked registry;
  const Rules rules = registry->RulesFor(entry);
  std::string text = support::Concat(Printable(schema().ToString()), "\n");
  const KeySet named = internal::ClaimedKeys();
  for (const Key key : KeySet::All()) {
    const Kernel* const kernel = rules.KernelAt(key, Key());
    const bool is_everywhere = kernel == rules.KernelAt(Key(), Key()) && key.is_backend();
    if (named.Has(key) || (kernel != nullptr && !is_everywhere)) {
      AddRow(internal::Show(key), kernel, entry, internal::PlaceOf(key), text);
    }
    for (const Key backend : rules.DistinctBackends()) {
      if (rules.KernelAt(key, backend) == kernel) continue;
      AddRow(support::Concat(internal::Show(key), " on ", internal::Show(backend)),
             rules.KernelAt(key, backend), entry, internal::PlaceOf({key, backend}), text);
    }
  }
  AddRow("(no key)", rules.KernelAt(Key(), Key()), entry, internal::kDefaultPlace, text);
  return text;
}

}  // namespace keyway
