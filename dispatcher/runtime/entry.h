// Entry, which is the registry's record of one operator, and the kernels that it points to. Neither
// is ever freed, which is what lets calls read them without a lock.
//
// An Entry is not a "table entry". That term means what one operator's table holds for one key.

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

// A registered kernel, fallback or fallthrough. Immutable. Registering an identical one again
// reuses this object.
struct Kernel : KernelCode {
  enum class Kind : unsigned char { kKernel, kDefault, kComposite, kFallback, kFallthrough };

  Kind kind;
  const KeptSignature* signature;  // Null if the kernel suits any signature.
  SourceLocation where;            // Interned.
  KeySet layers;                   // For a composite, the layers in whose place it runs.
  Disposal* disposal;              // Null unless the kernel came from DestroyWhenRemoved.
};

inline bool IsFallthrough(const Kernel* kernel) {
  return kernel != nullptr && kernel->kind == Kernel::Kind::kFallthrough;
}

// The kernel that serves each key index, or null, by rule 1 of docs/dispatch.md. The last element
// is for a call with no key.
using Resolution = std::array<const Kernel*, kKeyCount + 1>;

// Where a registration goes, as key indices.
struct Place {
  friend bool operator==(Place a, Place b) { return a.key == b.key && a.backend == b.backend; }
  friend bool operator!=(Place a, Place b) { return !(a == b); }

  std::uint8_t key;
  std::uint8_t backend = kNoKeyIndex;  // Set if a layer's kernel is for only one backend.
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

// Among the registrations for one place, the last in the list is in force.
using Registrations = absl::InlinedVector<Registration, 3>;

// Caches which kernel runs when `declining` declines a call, so that later declines need no lock.
// Each operator has a linked list of these. Immutable; an equal one is reused.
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

// Everything that the registry knows about one operator.
struct Entry : DispatchTable {
  static const Entry& Of(const DispatchTable* table) { return *static_cast<const Entry*>(table); }

  // The boxed table entries of the run-time layers, whose entries in `kernels` stay null. Stored
  // with release and loaded with acquire.
  std::array<std::atomic<const Kernel*>, LowestBit(~kRunTimeLayerBits)> layer_kernels;

  std::string full_name;
  std::string_view name;  // Without the overload. NUL-terminated.
  KeptSchema schema;

  // Null until the operator is defined, and then fixed. No call reaches this Entry before then.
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
