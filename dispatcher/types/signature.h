// The runtime's own copy of a C++ signature. The "Kept" types hold no pointer into the binary that
// supplied the signature, so they stay valid after a plugin is unloaded.

#ifndef KEYWAY_DISPATCHER_TYPES_SIGNATURE_H_
#define KEYWAY_DISPATCHER_TYPES_SIGNATURE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "keyway/dispatcher/types/type_info.h"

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
  bool lets_write;
  std::vector<KeptType> elements;
};

// A null `type` is void.
KeptType KeepType(const TypeInfo* type);

struct KeptParameter {
  bool is_reference() const { return passing != Passing::kCopy && passing != Passing::kValue; }
  bool is_written() const { return passing == Passing::kMutableRef || type.lets_write; }
  // Whether it is a pointer that keyway never follows, such as a float*. What it points at is never
  // copied, so no write to that can be lost.
  bool is_address() const {
    return type.kind == TypeKind::kScalar && type.lets_write && passing != Passing::kMutableRef;
  }
  bool is_consumed() const { return passing == Passing::kValue || passing == Passing::kRvalueRef; }

  KeptType type;
  Passing passing;
};

// Immutable and never freed.
struct KeptSignature {
  // Whether `other` is this very signature.
  bool Matches(const Signature& other) const;
  // Whether a kernel with this signature can serve an operator whose signature is `op`.
  bool CanServe(const KeptSignature& op) const;

  std::string text;  // "Tensor(const Tensor&, int64_t)"
  std::vector<KeptParameter> parameters;
  KeptParameter result;
  std::size_t result_size;  // Zero for void and for a reference.
  std::size_t result_alignment;
  bool consumes_any;  // Whether any parameter is_consumed().
};

// Returns the permanent copy of `signature`. Equal signatures give equal addresses. The caller must
// hold RegistryMutex().
const KeptSignature& Keep(const Signature& signature);

// "const Tensor&"
std::string Show(const KeptParameter& parameter);

// If two different types have the same name, returns a sentence for the error message that explains
// this; otherwise an empty string. The second overload looks for the first such pair in two
// signatures.
std::string ExplainNamesakes(const KeptType& a, const KeptType& b);
std::string ExplainNamesakes(const KeptSignature& a, const KeptSignature& b);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_TYPES_SIGNATURE_H_
