// The runtime's own copy of a C++ signature, which points into nobody's code.

#ifndef KEYWAY_DISPATCHER_RUNTIME_SIGNATURE_H_
#define KEYWAY_DISPATCHER_RUNTIME_SIGNATURE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "keyway/dispatcher/internal/type_info.h"

namespace keyway::internal {

struct KeptParameter {
  bool IsOfType(const TypeInfo* other) const;
  bool is_reference() const { return passing != Passing::kCopy && passing != Passing::kValue; }

  const char* type_name;  // Interned.
  std::uint32_t type_size;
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
};

// Equal signatures give equal addresses. Needs Mutex::kRegistry.
const KeptSignature& Keep(const Signature& signature);

// "const Tensor&"
std::string Show(const KeptParameter& parameter);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_SIGNATURE_H_
