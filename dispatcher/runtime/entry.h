// An operator's entry in the registry, and the kernels that it points to. Neither is ever freed,
// which is what lets calls read them without a lock.

#ifndef KEYWAY_DISPATCHER_RUNTIME_ENTRY_H_
#define KEYWAY_DISPATCHER_RUNTIME_ENTRY_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/kernel.h"
#include "keyway/dispatcher/internal/key_bits.h"
#include "keyway/dispatcher/kernel_place.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/kept_schema.h"
#include "keyway/dispatcher/runtime/signature.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway::internal {

class Disposal;
struct BackendTables;
struct Owner;

// What a registration puts in place. Immutable; registering the same again reuses it.
struct Kernel : KernelCode {
  enum class Kind : unsigned char { kKernel, kDefault, kComposite, kFallback, kFallthrough };

  Kind kind;
  const KeptSignature* signature;  // Null if it suits any.
  SourceLocation where;            // Interned.
  KeySet layers;                   // Those that a composite names.
  Disposal* disposal;              // Null unless it is to be destroyed.
};

inline bool IsFallthrough(const Kernel* kernel) {
  return kernel != nullptr && kernel->kind == Kernel::Kind::kFallthrough;
}

// For each key index, and for no key, what the first dispatch rule gives; null if nothing.
using Resolution = std::array<const Kernel*, kKeyCount + 1>;

// Where a registration goes, as key indices.
struct Place {
  friend bool operator==(Place a, Place b) { return a.key == b.key && a.backend == b.backend; }
  friend bool operator!=(Place a, Place b) { return !(a == b); }

  std::uint8_t key;
  std::uint8_t backend = kNoKeyIndex;  // For a layer's entry that is for one backend.
};
inline constexpr Place kDefaultPlace{kNoKeyIndex};
inline constexpr Place kCompositePlace{kNoKeyIndex + 1};

inline Place PlaceOf(KernelPlace place) {
  return {static_cast<std::uint8_t>(place.key.index()),
          static_cast<std::uint8_t>(place.backend.index())};
}

struct Registration {
  const Kernel* kernel;
  const Owner* owner;
  Place place;
  bool overrides;
};

// Of those at one place, the last is in force.
using Registrations = absl::InlinedVector<Registration, 3>;

// A link in an operator's list of what its declining kernels were found to hide. Immutable; an
// equal one is reused.
struct KnownDecline {
  const KernelCode* declining;
  Place place;  // The highest key and the highest backend of the call.
  const Kernel* hidden;
  const KnownDecline* next;
};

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

  // Stored with release, and emptied whenever the registrations change.
  mutable std::atomic<const KnownDecline*> declines{nullptr};

  // These are guarded by RegistryMutex().
  Registrations registrations;
  BackendTables* backend_tables = nullptr;  // What `by_backend` points into.
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_ENTRY_H_
