#include "keyway/dispatcher/runtime/signature.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/runtime/strings.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

bool IsSame(const KeptParameter& kept, const Parameter& other) {
  return kept.passing == other.passing && kept.IsOfType(other.type);
}

bool HaveSameType(const KeptParameter& a, const KeptParameter& b) {
  return a.type_name == b.type_name && a.type_size == b.type_size;
}

bool CanReceive(const KeptParameter& kernel, const KeptParameter& op) {
  if (!HaveSameType(kernel, op)) return false;
  const bool only_reads = kernel.passing == Passing::kConstRef || kernel.passing == Passing::kCopy;
  const auto consumes = [](Passing p) { return p == Passing::kValue || p == Passing::kRvalueRef; };
  return only_reads || kernel.passing == op.passing ||
         (consumes(kernel.passing) && consumes(op.passing));
}

KeptParameter KeepParameter(const Parameter& parameter) {
  if (parameter.type == nullptr) return {Intern("void"), 0, parameter.passing};
  return {Intern(parameter.type->name), parameter.type->size, parameter.passing};
}

std::unique_ptr<KeptSignature> Copy(const Signature& signature) {
  auto kept = std::make_unique<KeptSignature>();
  std::vector<std::string> shown;
  for (std::size_t i = 0; i < signature.count; ++i) {
    kept->parameters.push_back(KeepParameter(signature.parameters[i]));
    shown.push_back(Show(kept->parameters.back()));
  }
  kept->result = KeepParameter(signature.result);
  if (signature.result_ownership != nullptr) {
    kept->result_size = signature.result_ownership->size;
    kept->result_alignment = signature.result_ownership->alignment;
  }
  kept->text = absl::StrCat(Show(kept->result), "(", absl::StrJoin(shown, ", "), ")");
  return kept;
}

}  // namespace

bool KeptParameter::IsOfType(const TypeInfo* other) const {
  if (other == nullptr) return std::strcmp(type_name, "void") == 0;
  return type_size == other->size && std::strcmp(type_name, other->name) == 0;
}

bool KeptSignature::Matches(const Signature& other) const {
  const Ownership* const ownership = other.result_ownership;
  return IsSame(result, other.result) &&
         result_size == (ownership != nullptr ? ownership->size : 0) &&
         std::equal(parameters.begin(), parameters.end(), other.parameters,
                    other.parameters + other.count, IsSame);
}

bool KeptSignature::CanServe(const KeptSignature& op) const {
  return HaveSameType(result, op.result) && result.passing == op.result.passing &&
         result_size == op.result_size &&
         std::equal(parameters.begin(), parameters.end(), op.parameters.begin(),
                    op.parameters.end(), CanReceive);
}

const KeptSignature& Keep(const Signature& signature) {
  using Bucket = std::vector<std::unique_ptr<KeptSignature>>;
  static absl::NoDestructor<support::HashMap<std::size_t, Bucket>> by_hash;

  std::size_t hash = 0;
  for (std::size_t i = 0; i < signature.count; ++i) {
    hash = absl::HashOf(hash, std::string_view(signature.parameters[i].type->name));
  }
  Bucket& bucket = (*by_hash)[hash];
  for (const auto& kept : bucket) {
    if (kept->Matches(signature)) return *kept;
  }
  return *bucket.emplace_back(Copy(signature));
}

std::string Show(const KeptParameter& parameter) {
  std::string name = support::Printable(parameter.type_name);
  if (!parameter.is_reference()) return name;
  return absl::StrCat(parameter.passing == Passing::kConstRef ? "const " : "", name,
                      parameter.passing == Passing::kRvalueRef ? "&&" : "&");
}

}  // namespace keyway::internal
