#ifndef KEYWAY_DISPATCHER_RUNTIME_RULES_H_
#define KEYWAY_DISPATCHER_RUNTIME_RULES_H_

#include <array>

#include "absl/types/span.h"
#include "keyway/dispatcher/internal/key_bits.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/entry.h"

namespace keyway::internal {

// The registrations for all operators.
struct Fallbacks {
  std::array<Registrations, kKeyCount> by_key;
  KeySet keys;      // Those that have any.
  KeySet backends;  // Those that any is for, under a layer.
};

// The kernel in force at a place, or null.
inline const Kernel* Newest(absl::Span<const Registration> list, Place place) {
  const Kernel* newest = nullptr;
  for (const Registration& r : list) {
    if (r.place == place) newest = r.kernel;
  }
  return newest;
}

// The first dispatch rule, for one operator. `backend` is always the call's highest, or Key(). It
// borrows the registrations, and so needs RegistryMutex().
class Rules {
 public:
  Rules(const Entry& entry, const Fallbacks& fallbacks)
      : own_(entry.registrations), fallbacks_(fallbacks) {}

  // The entry at `key`, which may be Key(). Null if there is none.
  const Kernel* KernelAt(Key key, Key backend) const;
  Resolution Resolve(Key backend) const;

  // What the entry would be without `declining` and all that is over it. If that kernel has been
  // removed, it is simply the entry.
  const Kernel* HiddenBy(const KernelCode& declining, Key key, Key backend) const;

  // The highest backend of `keys` that is not a fallthrough.
  Key HighestBackend(KeySet keys) const;

  // The backends for which some layer's entry may differ from that for a call without a backend.
  KeySet DistinctBackends() const;

  // The operator's own kernel that keeps its composite from the layers: the one at `backend`, or
  // else the default kernel. Null if it has neither.
  const Kernel* FusedKernel(Key backend) const;

 private:
  // Calls `visit` on all that could serve `key`, best first, until it returns true.
  template <class Visitor>
  void VisitCandidates(Key key, Key backend, Visitor visit) const;

  absl::Span<const Registration> own_;
  const Fallbacks& fallbacks_;
};

// The keys of a resolution that are not fallthroughs.
KeySet MaskOf(const Resolution& resolution);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_RULES_H_
