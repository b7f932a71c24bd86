#include "keyway/dispatcher/core/registry.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/hash/hash.h"
#include "keyway/dispatcher/base/locks.h"
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/operator_record.h"
#include "keyway/dispatcher/core/rules.h"
#include "keyway/dispatcher/core/table_writer.h"
#include "keyway/dispatcher/core/wrappers.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_bits.h"
#include "keyway/dispatcher/keys/key_registry.h"
#include "keyway/dispatcher/keys/strings.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/types/signature.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/support/concat.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

using support::Printable;

// What DispatchTable::kernels points into, for kKernelStride operators.
using KernelBlock = const KernelCode * [(kKeyCount + 1) * DispatchTable::kKernelStride];
KernelBlock no_kernels;

// All null, and never freed. A page of it takes no memory until it is written.
const KernelCode** NewKernelBlock() {
  void* const block = mmap(nullptr, sizeof(KernelBlock), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
  return static_cast<const KernelCode**>(block);
}

// The keys whose table entries a registration at this place can change.
KeySet KeysServedAt(Place place, bool has_composite) {
  if (has_composite || place == kCompositePlace) return KeySet::All();
  return place == kDefaultPlace ? KeySet::Backends() : KeySet(KeyAt(place.key));
}

void CheckArgumentCount(const Schema& schema, const KeptSignature& signature) {
  const std::size_t named = schema.arguments.size();
  const std::size_t taken = signature.parameters.size();
  if (!schema.has_signature || named == taken || (schema.variadic_arguments && named < taken)) {
    return;
  }
  throw Error(support::Concat("keyway: the schema ", Printable(schema.ToString()), " has ", named,
                              " argument(s), but the C++ signature ", signature.text, " has ",
                              taken, ". Make them agree."));
}

void CheckSameSchema(std::string_view first, std::string_view second) {
  if (first == second) return;
  throw Error(support::Concat("keyway: one operator has two schemas, ", Printable(first), " and ",
                              Printable(second), ". Use one schema, or another overload name."));
}

void CheckKernel(const Entry& entry, const Kernel& kernel, const KeptSignature& signature) {
  if (kernel.signature == nullptr || kernel.signature == &signature ||
      kernel.signature->CanServe(signature)) {
    return;
  }
  throw Error(support::Concat("keyway: ", Printable(entry.full_name), " is ", signature.text,
                              ", but the kernel registered at ", Show(kernel.where), " is ",
                              kernel.signature->text, ". Make them agree.",
                              ExplainNamesakes(signature, *kernel.signature)));
}

// Whether `earlier` stays on top of an override by `later`. The blocks of one binary run in link
// order, which must not matter, so their names decide.
bool StaysOnTop(const Registration& earlier, const Owner& later) {
  return earlier.overrides && earlier.owner->block != nullptr && later.block != nullptr &&
         earlier.owner->binary == later.binary &&
         std::strcmp(earlier.owner->block, later.block) > 0;
}

// The position at which to insert a new registration: before the first one at `place` that outranks
// it, or at the end of the list.
Registrations::const_iterator FindNextAbove(const Registrations& list, Place place, bool overrides,
                                            const Owner& owner) {
  return std::find_if(list.begin(), list.end(), [&](const Registration& other) {
    return other.place == place && (!overrides || StaysOnTop(other, owner));
  });
}

void Erase(Registrations& list, const Owner& owner) {
  list.erase(std::remove_if(list.begin(), list.end(),
                            [&](const Registration& r) { return r.owner == &owner; }),
             list.end());
}

}  // namespace

inline namespace KEYWAY_INTERNAL_ABI_NAMESPACE {
const DispatchTable kUnboundTable = {{}, {{}, KeySet::All().bits()}, &no_kernels[0], nullptr};
}  // namespace KEYWAY_INTERNAL_ABI_NAMESPACE

Registry::Locked::Locked() : lock_(RegistryMutex()) {
  static absl::NoDestructor<Registry> registry;
  registry_ = registry.get();
}

std::size_t Registry::KernelHash::operator()(const Kernel& kernel) const {
  return absl::HashOf(kernel.unwrapped, kernel.state, kernel.where.line);
}

bool Registry::KernelEqual::operator()(const Kernel& a, const Kernel& b) const {
  return a.HasCodeOf(b) && a.state == b.state;
}

const Entry* Registry::Find(std::string_view full_name) const {
  const auto found = by_name_.find(full_name);
  return found == by_name_.end() ? nullptr : found->second;
}

Entry& Registry::FindOrAdd(const Schema& schema) {
  const auto found = by_name_.find(FullName(schema.name, schema.overload));
  if (found != by_name_.end()) return *found->second;
  const bool starts_block = entries_.size() % DispatchTable::kKernelStride == 0;
  const KernelCode** const kernels = starts_block ? NewKernelBlock() : entries_.back().kernels + 1;
  Entry& entry = entries_.emplace_back();
  absl::Cleanup undo = [this] { entries_.pop_back(); };
  entry.kernels = kernels;
  entry.Begin(entry, schema.name, schema.overload);
  by_name_.emplace(entry.full_name, &entry);
  std::move(undo).Cancel();
  return entry;
}

const Entry& Registry::Define(const Schema& schema, std::string_view schema_text,
                              const Signature& signature) {
  const KeptSignature& kept = Keep(signature);
  CheckArgumentCount(schema, kept);
  Entry& entry = FindOrAdd(schema);

  if (entry.signature == nullptr) {
    for (const Registration& earlier : entry.registrations) {
      CheckKernel(entry, *earlier.kernel, kept);
    }
    entry.SetSignature(entry, kept);
    if (schema.has_signature) entry.schema.Set(schema, schema_text);
    KeySet served = fallbacks_.keys;
    for (const Registration& r : entry.registrations) served |= KeysServedAt(r.place, false);
    entry.mask = KeySet::All().bits();
    Publish(entry, served);
    PublishById(entry);
  } else if (entry.signature != &kept && !entry.signature->Matches(signature)) {
    throw Error(support::Concat("keyway: ", Printable(entry.full_name), " is ",
                                entry.signature->text, ", but is declared again as ", kept.text,
                                ". Use one signature, or another overload name.",
                                ExplainNamesakes(*entry.signature, kept)));
  } else if (schema.has_signature && !entry.schema.has_value()) {
    entry.schema.Set(schema, schema_text);
  } else if (schema.has_signature && schema_text != entry.schema.text()) {
    CheckSameSchema(Schema::Parse(entry.schema.text()).ToString(), schema.ToString());
  }
  return entry;
}

std::optional<Registry::Rival> Registry::Add(Entry* entry, Place place, Kernel& kernel,
                                             bool overrides, Owner& owner) {
  Registrations& list = entry != nullptr ? entry->registrations : fallbacks_.by_key[place.key];
  const auto above = FindNextAbove(list, place, overrides, owner);
  if (above != list.end() && !above->overrides)
    return Rival{above->kernel->where, above->owner->origin};
  if (entry != nullptr) {
    if (entry->signature != nullptr) CheckKernel(*entry, kernel, *entry->signature);
    if (owner.entries.empty() || owner.entries.back() != entry) owner.entries.push_back(entry);
  }
  StatefulKernel*& stateful = entry != nullptr ? entry->stateful_kernels : stateful_fallbacks_;
  const Kernel& kept = kernel.destroy != nullptr
                           ? AdoptState(kernel, place, stateful, owner.stateful_kernels)
                           : *kernels_.insert(kernel).first;
  list.insert(above, {&kept, &owner, place, overrides});

  const KeySet own_keys = place == kCompositePlace ? kernel.layers : KeySet(KeyAt(place.key));
  withdrawn_ -= own_keys;
  if (!IsFallthrough(&kernel)) ever_served_ |= own_keys;
  if (entry != nullptr) {
    Publish(*entry, KeysServedAt(place, Newest(list, kCompositePlace) != nullptr));
  } else {
    owner.fallback_keys |= own_keys;
    PublishAll(own_keys);
  }
  return std::nullopt;
}

void Registry::Remove(const Owner& owner) {
  // Erase all the registrations before updating any table. Otherwise a call could miss the
  // Library's kernel and run the same Library's fallback in its place.
  for (Entry* entry : owner.entries) Erase(entry->registrations, owner);
  for (const Key key : owner.fallback_keys) Erase(fallbacks_.by_key[key.index()], owner);
  withdrawn_ |= (owner.fallback_keys & owner.included) - KeySet::Backends();
  if (!owner.fallback_keys.empty()) return PublishAll(KeySet::All());
  for (Entry* entry : owner.entries) Publish(*entry, KeySet::All());
}

void Registry::RememberDecline(const Entry& entry, const KernelCode& declining, Place place,
                               const Kernel& hidden) {
  if (!fast_path_) return;
  const KnownDecline* const next = entry.declines.load(std::memory_order_relaxed);
  const auto found = declines_.try_emplace({&declining, place.key, place.backend, &hidden, next},
                                           KnownDecline{&declining, place, &hidden, next});
  entry.declines.store(&found.first->second, std::memory_order_release);
}

KeySet Registry::WithdrawnLayers(bool is_retry) const {
  return is_retry ? withdrawn_ : withdrawn_.Below(ever_served_.Highest());
}

void Registry::SetFastPath(bool enabled) {
  if (std::exchange(fast_path_, enabled) != enabled) PublishAll(KeySet::All());
}

void Registry::Publish(Entry& entry, KeySet keys) const {
  TableWriter(entry, fallbacks_, fast_path_).Publish(keys);
}

void Registry::PublishAll(KeySet keys) {
  fallbacks_.keys = fallbacks_.backends = {};
  for (const Registrations& list : fallbacks_.by_key) {
    for (const Registration& r : list) {
      fallbacks_.keys |= KeyAt(r.place.key);
      fallbacks_.backends |= KeyAt(r.place.backend);
    }
  }
  for (Entry& entry : entries_) Publish(entry, keys);
}

}  // namespace keyway::internal
