// Entry, which is the registry's record of one operator, and the kernels that it points to. Neither
// is ever freed, which is what lets calls read them without a lock.
//
// An Entry is not a "table entry". That term means what one operator's table holds for one key.

#ifndef KEYWAY_DISPATCHER_CORE_ENTRY_H_
#define KEYWAY_DISPATCHER_CORE_ENTRY_H_

#include <array>
#include <atomic>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/kernel.h"
#include "keyway/dispatcher/core/operator_record.h"
#include "keyway/dispatcher/kernel_place.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_bits.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/source_location.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/signature.h"

namespace keyway::internal {

struct BackendTables;
struct Owner;
struct StatefulKernel;

// A registered kernel, fallback or fallthrough. Immutable. Registering an identical one again
// reuses this object.
struct Kernel : KernelCode {
  enum class Kind : unsigned char { kKernel, kDefault, kComposite, kFallback, kFallthrough };

  // Whether the two are alike in all but their state.
  bool HasCodeOf(const Kernel& other) const {
    return boxed == other.boxed && unwrapped == other.unwrapped && typed == other.typed &&
           destroy == other.destroy && kind == other.kind && signature == other.signature &&
           where.file == other.where.file && where.line == other.where.line &&
           layers == other.layers;
  }

  Kind kind;
  const KeptSignature* signature;  // Null if the kernel suits any signature.
  SourceLocation where;            // Interned.
  KeySet layers;                   // For a composite, the layers in whose place it runs.
  // The boxed entry point that was registered. `boxed` may be a wrapper around it: see wrappers.h.
  void (*unwrapped)(const KernelCode& code, Frame& frame, KeySet keys);
  void (*destroy)(void* state);  // Null if the kernel owns no state.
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

// Everything that the registry knows about one operator.
struct Entry : DispatchTable, OperatorRecord {
  static const Entry& Of(const OperatorHead* head) { return *static_cast<const Entry*>(head); }
  // Throws for an operator of another runtime, which has no Entry.
  static const Entry& Of(Operator op) {
    if (op.is_external()) FailExternal(op);
    return Of(Access::HeadOf(op));
  }
  [[noreturn]] static void FailExternal(Operator op);

  // The boxed table entry of a run-time key, whose entry in `kernels` is null if it ranks out of
  // order. Stored with release and loaded with acquire.
  std::atomic<const Kernel*>& RunTimeKernel(int index) const {
    return run_time_kernels[index < kFirstBackendIndex
                                ? index
                                : index - kFirstBackendIndex + kRunTimeKeysOfAKind];
  }
  mutable std::array<std::atomic<const Kernel*>, std::size_t{2} * kRunTimeKeysOfAKind>
      run_time_kernels;

  // Stored with release, and emptied whenever the registrations change.
  mutable std::atomic<const KnownDecline*> declines{nullptr};

  // These are guarded by RegistryMutex().
  Registrations registrations;
  StatefulKernel* stateful_kernels = nullptr;  // A linked list of all that it has had.
  BackendTables* backend_tables = nullptr;     // What `by_backend` points into.
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_CORE_ENTRY_H_
