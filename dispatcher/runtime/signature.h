// The runtime's own copy of a C++ signature, which points into nobody's code.

#ifndef KEYWAY_DISPATCHER_RUNTIME_SIGNATURE_H_
#define KEYWAY_DISPATCHER_RUNTIME_SIGNATURE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "keyway/dispatcher/internal/type_info.h"

namespace keyway::internal {

struct KeptType {
  bool Is(const TypeInfo* other) const {
    return other != nullptr ? IsSameType(id, other->id) : is_void();
  }
  bool is_void() const { return kind == TypeKind::kUnknown; }

  TypeId id;
  const char* name;  // Interned.
  std::uint32_t size;
  TypeKind kind;
  NumberKind number;
  bool carries_keys;
  std::vector<KeptType> elements;
};

// A null `type` is void.
KeptType KeepType(const TypeInfo* type);

struct KeptParameter {
  bool is_reference() const { return passing != Passing::kCopy && passing != Passing::kValue; }
  bool is_consumed() const { return passing == Passing::kValue || passing == Passing::kRvalueRef; }

  KeptType type;
  Passing passing;
};

// Immutable and never freed.
struct KeptSignature {
  // Whether `other` is this very signature.
  bool Matches(const Signature& other) const;
  // Whether a kernel of this signature can be called with the arguments of an operator of that one.
  bool CanServe(const KeptSignature& op) const;

  std::string text;  // "Tensor(const Tensor&, int64_t)"
  std::vector<KeptParameter> parameters;
  KeptParameter result;
  std::size_t result_size;  // Zero for void and for a reference.
  std::size_t result_alignment;
  bool consumes_any;  // Of its arguments.
};

// Equal signatures give equal addresses. Needs RegistryMutex().
const KeptSignature& Keep(const Signature& signature);

// "const Tensor&"
std::string Show(const KeptParameter& parameter);

// If two types have one name and yet differ, a sentence to add to the error that says how. The same
// for the first such pair in two signatures. Otherwise empty.
std::string ExplainNamesakes(const KeptType& a, const KeptType& b);
std::string ExplainNamesakes(const KeptSignature& a, const KeptSignature& b);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_SIGNATURE_H_
