#include "keyway/dispatcher/core/rules.h"

#include <cstdint>

#include "absl/types/span.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_bits.h"
#include "keyway/dispatcher/keys/key_registry.h"

namespace keyway::internal {
namespace {

// Visits the kernels at a place, newest first. Returns whether a visit returned true.
template <class Visitor>
bool VisitAt(absl::Span<const Registration> list, Place place, Visitor& visit) {
  for (const Registration* r = list.end(); r != list.begin();) {
    --r;
    if (r->place == place && visit(r->kernel)) return true;
  }
  return false;
}

}  // namespace

template <class Visitor>
void Rules::VisitCandidates(Key key, Key backend, Visitor visit) const {
  const Place at_key = PlaceOf(key);
  if (key == Key() || key.is_backend()) {
    if (key != Key() && VisitAt(own_, at_key, visit)) return;
    if (VisitAt(own_, kDefaultPlace, visit) || VisitAt(own_, kCompositePlace, visit)) return;
    if (key != Key()) VisitAt(fallbacks_.by_key[key.index()], at_key, visit);
    return;
  }
  const Place on_backend = PlaceOf({key, backend});
  if (backend != Key() && VisitAt(own_, on_backend, visit)) return;
  const Kernel* const composite = Newest(own_, kCompositePlace);
  if (composite != nullptr && composite->layers.Has(key) && FusedKernel(backend) == nullptr) {
    auto if_named = [&](const Kernel* kernel) { return kernel->layers.Has(key) && visit(kernel); };
    if (VisitAt(own_, kCompositePlace, if_named)) return;
  }
  if (VisitAt(own_, at_key, visit)) return;
  if (backend != Key() && VisitAt(fallbacks_.by_key[key.index()], on_backend, visit)) return;
  VisitAt(fallbacks_.by_key[key.index()], at_key, visit);
}

const Kernel* Rules::KernelAt(Key key, Key backend) const {
  const Kernel* first = nullptr;
  VisitCandidates(key, backend, [&first](const Kernel* kernel) {
    first = kernel;
    return true;
  });
  return first;
}

Resolution Rules::Resolve(Key backend) const {
  Resolution resolution;
  for (int i = 0; i <= kNoKeyIndex; ++i) resolution[i] = KernelAt(KeyAt(i), backend);
  return resolution;
}

const Kernel* Rules::HiddenBy(const KernelCode& declining, Key key, Key backend) const {
  // The declining kernel may be a candidate twice. Taking the candidate after its last appearance
  // keeps it from calling itself.
  const Kernel* hidden = nullptr;
  VisitCandidates(key, backend, [&](const Kernel* kernel) {
    if (hidden == nullptr) hidden = kernel;
    if (kernel == &declining) hidden = nullptr;
    return false;
  });
  return hidden;
}

KeySet Rules::NamedKeys() const {
  KeySet keys = fallbacks_.keys;
  for (const Registration& r : own_)
    keys |= r.place == kCompositePlace ? r.kernel->layers : KeySet(KeyAt(r.place.key));
  return keys;
}

Key Rules::HighestBackend(KeySet keys) const {
  for (const Key backend : keys& KeySet::Backends()) {
    if (!IsFallthrough(KernelAt(backend, backend))) return backend;
  }
  return {};
}

KeySet Rules::DistinctBackends() const {
  const bool has_composite = Newest(own_, kCompositePlace) != nullptr;
  KeySet backends = fallbacks_.backends;
  for (const Registration& r : own_) {
    backends |= KeyAt(r.place.backend);
    if (has_composite && r.place != kCompositePlace) backends |= KeyAt(r.place.key);
  }
  return backends & KeySet::Backends();
}

const Kernel* Rules::FusedKernel(Key backend) const {
  const Kernel* const own = Newest(own_, PlaceOf(backend));
  return own != nullptr && !IsFallthrough(own) ? own : Newest(own_, kDefaultPlace);
}

KeySet MaskOf(const Resolution& resolution) {
  std::uint64_t bits = 0;
  for (int i = 0; i < kKeyCount; ++i) {
    if (!IsFallthrough(resolution[i])) bits |= std::uint64_t{1} << i;
  }
  return KeySet::FromBits(bits);
}

}  // namespace keyway::internal
