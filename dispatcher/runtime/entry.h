// An operator's entry in the registry, and the kernels that it points to. Neither is ever freed,
// which is what lets calls read them without a lock.

#ifndef KEYWAY_DISPATCHER_RUNTIME_ENTRY_H_
#define KEYWAY_DISPATCHER_RUNTIME_ENTRY_H_

#include <array>
#include <atomic>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/kernel.h"
#include "keyway/dispatcher/internal/key_bits.h"
#include "keyway/dispatcher/runtime/kept_schema.h"
#include "keyway/dispatcher/runtime/signature.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway::internal {

struct Owner;

// What a registration puts in place. Immutable; registering the same again reuses it.
struct Kernel : KernelCode {
  enum class Kind : unsigned char { kKernel, kDefault, kFallback, kFallthrough };

  Kind kind;
  const KeptSignature* signature;  // Null for a fallback or a fallthrough.
  SourceLocation where;            // Interned.
};

// For each key index, and for no key, what the first dispatch rule gives; null if nothing.
using Resolution = std::array<const Kernel*, kKeyCount + 1>;

struct Registration {
  const Kernel* kernel;
  const Owner* owner;
  int index;  // Of the key; kNoKeyIndex for a default kernel.
  bool overrides;
};

// Of those with one index, the last is in force.
using Registrations = absl::InlinedVector<Registration, 3>;

// What the events of an external operator are made from.
struct ExternalFrames {
  Frame without_inputs;
  const Signature* input_types;
};

struct Entry : DispatchTable {
  static const Entry& Of(const DispatchTable* table) { return *static_cast<const Entry*>(table); }

  // What `kernels` leaves out for the run-time layers, ordered likewise.
  std::array<std::atomic<const Kernel*>, LowestBit(~kRunTimeLayerBits)> layer_kernels;

  std::string full_name;
  std::string_view name;  // Without the overload. NUL-terminated.
  KeptSchema schema;

  // Null until the operator is defined, and then fixed. No call reaches the entry before that.
  const KeptSignature* signature = nullptr;

  const ExternalFrames* external = nullptr;  // Only for an external operator.

  Registrations registrations;  // Guarded by Mutex::kRegistry.
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_ENTRY_H_
