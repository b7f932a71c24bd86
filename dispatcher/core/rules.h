#ifndef KEYWAY_DISPATCHER_CORE_RULES_H_
#define KEYWAY_DISPATCHER_CORE_RULES_H_

#include <array>

#include "absl/types/span.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_bits.h"

namespace keyway::internal {

// The fallbacks and fallthroughs that apply to every operator.
struct Fallbacks {
  std::array<Registrations, kKeyCount> by_key;
  KeySet keys;      // The keys that have a registration in `by_key`.
  KeySet backends;  // The backends that some {layer, backend} registration names.
};

// The kernel in force at a place, or null.
inline const Kernel* Newest(absl::Span<const Registration> list, Place place) {
  const Kernel* newest = nullptr;
  for (const Registration& r : list) {
    if (r.place == place) newest = r.kernel;
  }
  return newest;
}

// Chooses the kernel for each key of one operator, by rule 1 of docs/dispatch.md. Every `backend`
// parameter is the call's highest backend, or Key() if it has none. This borrows the registrations,
// so RegistryMutex() must be held for as long as it is used.
class Rules {
 public:
  Rules(const Entry& entry, const Fallbacks& fallbacks)
      : own_(entry.registrations), fallbacks_(fallbacks) {}

  // The kernel that serves `key`, which may be Key(). Null if there is none.
  const Kernel* KernelAt(Key key, Key backend) const;
  Resolution Resolve(Key backend) const;

  // The kernel that would serve `key` without `declining` and the kernels that outrank it. If
  // `declining` has been removed, this is the same as KernelAt.
  const Kernel* HiddenBy(const KernelCode& declining, Key key, Key backend) const;

  // The keys that some registration names. Any other backend has the kernel for a call with no key,
  // and any other layer has none.
  KeySet NamedKeys() const;

  // The highest backend of `keys` that is not a fallthrough.
  Key HighestBackend(KeySet keys) const;

  // The backends for which some layer's kernel may differ from that of a call without a backend.
  KeySet DistinctBackends() const;

  // A composite runs in place of its layers only if the operator has no kernel that does the whole
  // job on this backend. This returns such a "fused" kernel: the one at `backend`, or else the
  // default kernel. Null if the operator has neither.
  const Kernel* FusedKernel(Key backend) const;

 private:
  // Calls `visit` on each kernel that could serve `key`, best first, until it returns true.
  template <class Visitor>
  void VisitCandidates(Key key, Key backend, Visitor visit) const;

  absl::Span<const Registration> own_;
  const Fallbacks& fallbacks_;
};

// The keys of a resolution that are not fallthroughs.
KeySet MaskOf(const Resolution& resolution);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_CORE_RULES_H_
