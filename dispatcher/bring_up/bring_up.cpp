#include "keyway/dispatcher/bring_up.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "keyway/dispatcher/boxed_call.h"
#include "keyway/dispatcher/core/diagnosis.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/registry.h"
#include "keyway/dispatcher/core/type_check.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_registry.h"
#include "keyway/dispatcher/keys/strings.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/signature.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/dispatcher/value.h"
#include "keyway/dispatcher/values/ownership.h"
#include "keyway/support/text.h"

namespace keyway {
namespace internal {
namespace {

bool IsClose(double a, double b) {
  if (!std::isfinite(a) || !std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
  return std::abs(a - b) <= 1e-4 * std::max(std::abs(a), std::abs(b));
}

// Compares objects such as a Scalar by how they describe themselves.
bool HaveCloseTexts(const std::string& a, const std::string& b) {
  const std::vector<std::string_view> ours = absl::StrSplit(a, absl::ByAnyChar("[, ]"));
  const std::vector<std::string_view> theirs = absl::StrSplit(b, absl::ByAnyChar("[, ]"));
  return std::equal(
      ours.begin(), ours.end(), theirs.begin(), theirs.end(),
      [](std::string_view our, std::string_view their) {
        double x = 0;
        double y = 0;
        const bool has_fraction = absl::StrContains(our, '.') || absl::StrContains(their, '.');
        return our == their || (absl::SimpleAtod(our, &x) && absl::SimpleAtod(their, &y) &&
                                has_fraction && IsClose(x, y));
      });
}

bool HaveSamePlainParts(const LooseValue& a, const LooseValue& b) {
  const bool has_keys = !a.object.keys().empty() || !b.object.keys().empty();
  return a.kind == b.kind && a.integer == b.integer && IsClose(a.real, b.real) &&
         a.text == b.text &&
         (a.kind != LooseValue::Kind::kObject || has_keys ||
          HaveCloseTexts(a.object.ToString(), b.object.ToString())) &&
         std::equal(a.elements.begin(), a.elements.end(), b.elements.begin(), b.elements.end(),
                    HaveSamePlainParts);
}

}  // namespace

void CheckCanFallBack(const BoxedCall& call) {
  for (const Schema::Argument& each : call.op().schema().returns) {
    if (each.Alias().empty() || each.IsWritten()) continue;
    FailCall(Entry::Of(call.op()),
             absl::StrCat("it returns a view, so it cannot run on a copy. Give ", Show(call.key()),
                          " a kernel for it."));
  }
}

bool IsAssignable(Operator op, std::size_t index) {
  return Entry::Of(op).signature->parameters[index].passing == Passing::kMutableRef;
}

bool CanBeGivenTwice(const BoxedCall& call, std::size_t index) {
  const ValueView value = call.args()[index];
  if (!call.op().writes_arg(index)) return value.keys().empty();
  const LooseValue parts = TakeApart(value);
  if (parts.kind == LooseValue::Kind::kNone ||
      (parts.kind == LooseValue::Kind::kList && parts.elements.empty()))
    return true;
  const auto is_shared = [](const TypeInfo& part) {
    return part.is_view || part.kind == TypeKind::kDeclared;
  };
  return IsAssignable(call.op(), index) && parts.kind != LooseValue::Kind::kObject &&
         !AnyPart(*Access::BoxOf(value).type, is_shared);
}

void FailForDevice(const BoxedCall& call, std::size_t index) {
  const Entry& entry = Entry::Of(call.op());
  FailCall(entry, absl::StrCat(ShowArgument(entry, index), " is on ", Show(call.key()),
                               " and is no tensor, so it cannot be moved. Give ", Show(call.key()),
                               " a kernel for this operator."));
}

std::string DifferenceOfPlainParts(ValueView actual, ValueView expected) {
  if (HaveSamePlainParts(TakeApart(actual), TakeApart(expected))) return "";
  return absl::StrCat(actual.ToString(), " against ", expected.ToString());
}

void FailComparison(Operator op, Key backend, Key reference, const std::string& inputs,
                    std::size_t index, const std::string& difference) {
  const Entry& entry = Entry::Of(op);
  FailCall(entry,
           absl::StrCat(Show(backend), " differs from ", Show(reference), " in ",
                        index < op.arg_count() ? ShowArgument(entry, index) : "the result", ": ",
                        support::Printable(difference), ". The arguments were ", inputs, "."));
}

}  // namespace internal

Coverage CoverageOf(Operator op, Key backend) {
  using Kind = internal::Kernel::Kind;
  if (op.is_external()) return Coverage::kMissing;
  const internal::Registry::Locked registry;
  const internal::Kernel* const kernel =
      registry->RulesFor(internal::Entry::Of(op)).KernelAt(backend, backend);
  if (kernel == nullptr) return Coverage::kMissing;
  if (kernel->kind == Kind::kKernel) return Coverage::kNative;
  return kernel->kind == Kind::kDefault || kernel->kind == Kind::kComposite ? Coverage::kComposite
                                                                            : Coverage::kFallback;
}

std::string ReportCoverage() {
  constexpr std::array<const char*, 4> kHeadings = {"native", "composite", "falling back",
                                                    "missing"};
  constexpr std::size_t kColumns = 100;
  const std::vector<Operator> operators = ListOperators();
  std::string text;
  for (const Key backend : internal::ClaimedKeys() & KeySet::Backends()) {
    std::array<std::vector<std::string>, kHeadings.size()> names;
    for (const Operator op : operators)
      names[static_cast<std::size_t>(CoverageOf(op, backend))].push_back(
          support::Printable(op.full_name()));
    absl::StrAppend(&text, internal::Show(backend), "\n");
    for (std::size_t kind = 0; kind < names.size(); ++kind) {
      std::string line = absl::StrCat("  ", names[kind].size(), " ", kHeadings[kind],
                                      names[kind].empty() ? "" : ":");
      for (const std::string& name : names[kind]) {
        if (line.size() + name.size() >= kColumns) text += std::exchange(line, "   ") + "\n";
        line += " " + name;
      }
      text += line + "\n";
    }
  }
  return text;
}

}  // namespace keyway
