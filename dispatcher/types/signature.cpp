#include "keyway/dispatcher/types/signature.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/hash/hash.h"
#include "keyway/dispatcher/keys/strings.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/support/concat.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

bool IsSame(const KeptParameter& kept, const Parameter& other) {
  return kept.passing == other.passing && kept.type.Is(other.type);
}

bool HaveSameType(const KeptParameter& a, const KeptParameter& b) {
  return IsSameType(a.type.id, b.type.id);
}

bool CanReceive(const KeptParameter& kernel, const KeptParameter& op) {
  if (!HaveSameType(kernel, op)) return false;
  // The writes to a copy would be lost.
  if (op.passing == Passing::kMutableRef) return kernel.is_reference() && !kernel.is_consumed();
  const bool only_reads = kernel.passing == Passing::kConstRef || kernel.passing == Passing::kCopy;
  return only_reads || kernel.passing == op.passing || (kernel.is_consumed() && op.is_consumed());
}

KeptParameter KeepParameter(const Parameter& parameter) {
  return {KeepType(parameter.type), parameter.passing};
}

std::unique_ptr<KeptSignature> Copy(const Signature& signature) {
  auto kept = std::make_unique<KeptSignature>();
  std::string shown;
  for (std::size_t i = 0; i < signature.count; ++i) {
    kept->parameters.push_back(KeepParameter(signature.parameters[i]));
    kept->consumes_any |= kept->parameters.back().is_consumed();
    shown.append(i == 0 ? "" : ", ").append(Show(kept->parameters.back()));
  }
  kept->result = KeepParameter(signature.result);
  if (signature.result_ownership != nullptr) {
    kept->result_size = signature.result_ownership->size;
    kept->result_alignment = signature.result_ownership->alignment;
  }
  kept->text = support::Concat(Show(kept->result), "(", shown, ")");
  return kept;
}

}  // namespace

KeptType KeepType(const TypeInfo* type) {
  if (type == nullptr)
    return {{}, "void", 0, TypeKind::kUnknown, NumberKind::kNone, false, false, {}};
  KeptType kept{type->id,     Intern(type->name),    type->size,       type->kind,
                type->number, type->keys != nullptr, type->lets_write, {}};
  for (const TypeInfo* const* element = type->elements; *element != nullptr; ++element) {
    kept.elements.push_back(KeepType(*element));
  }
  return kept;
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
    hash = absl::HashOf(hash, signature.parameters[i].type->id.portable_name);
  }
  Bucket& bucket = (*by_hash)[hash];
  for (const auto& kept : bucket) {
    if (kept->Matches(signature)) return *kept;
  }
  return *bucket.emplace_back(Copy(signature));
}

std::string Show(const KeptParameter& parameter) {
  std::string name = support::Printable(parameter.type.name);
  if (!parameter.is_reference()) return name;
  return support::Concat(parameter.passing == Passing::kConstRef ? "const " : "", name,
                         parameter.passing == Passing::kRvalueRef ? "&&" : "&");
}

std::string ExplainNamesakes(const KeptType& a, const KeptType& b) {
  if (std::strcmp(a.name, b.name) != 0 || IsSameType(a.id, b.id)) return "";
  for (std::size_t i = 0; i < std::min(a.elements.size(), b.elements.size()); ++i) {
    std::string inner = ExplainNamesakes(a.elements[i], b.elements[i]);
    if (!inner.empty()) return inner;
  }
  return support::Concat(
      "\n  Two different types are called ", support::Printable(a.name),
      a.size != b.size ? support::Concat(", of ", a.size, " and ", b.size, " bytes") : "",
      ". Build both sides from the same headers and for the same C++ ABI "
      "(_GLIBCXX_USE_CXX11_ABI, -stdlib).");
}

std::string ExplainNamesakes(const KeptSignature& a, const KeptSignature& b) {
  for (std::size_t i = 0; i < std::min(a.parameters.size(), b.parameters.size()); ++i) {
    std::string text = ExplainNamesakes(a.parameters[i].type, b.parameters[i].type);
    if (!text.empty()) return text;
  }
  return ExplainNamesakes(a.result.type, b.result.type);
}

}  // namespace keyway::internal
