#include "keyway/dispatcher/runtime/registry.h"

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
#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/key_bits.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/runtime/entry.h"
#include "keyway/dispatcher/runtime/external_signature.h"
#include "keyway/dispatcher/runtime/key_registry.h"
#include "keyway/dispatcher/runtime/locks.h"
#include "keyway/dispatcher/runtime/rules.h"
#include "keyway/dispatcher/runtime/signature.h"
#include "keyway/dispatcher/runtime/strings.h"
#include "keyway/dispatcher/runtime/table_writer.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

using support::Printable;

// The defined operators, indexed by id. Only the pages in use ever take memory. Stored with
// release, and loaded with acquire.
std::array<std::atomic<const Entry*>, Operator::kMaxCount> defined_entries;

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

std::string FullName(std::string_view name, std::string_view overload) {
  return overload.empty() ? std::string(name) : absl::StrCat(name, ".", overload);
}

auto Identity(const Kernel& k) {
  return std::make_tuple(k.boxed, k.typed, k.state, k.kind, k.signature,
                         static_cast<const void*>(k.where.file), k.where.line, k.layers,
                         k.disposal);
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
  throw Error(absl::StrCat("keyway: the schema ", Printable(schema.ToString()), " has ", named,
                           " argument(s), but the C++ signature ", signature.text, " has ", taken,
                           ". Make them agree."));
}

void CheckSameSchema(std::string_view first, std::string_view second) {
  if (first == second) return;
  throw Error(absl::StrCat("keyway: one operator has two schemas, ", Printable(first), " and ",
                           Printable(second), ". Use one schema, or another overload name."));
}

void CheckKernel(const Entry& entry, const Kernel& kernel, const KeptSignature& signature) {
  if (kernel.signature == nullptr || kernel.signature == &signature ||
      kernel.signature->CanServe(signature)) {
    return;
  }
  throw Error(absl::StrCat("keyway: ", Printable(entry.full_name), " is ", signature.text,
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

const DispatchTable kUnboundTable = {
    {{}, KeySet::All().bits()}, 0, 0, false, false, &no_kernels[0], nullptr};

Registry::Locked::Locked() : lock_(RegistryMutex()) {
  static absl::NoDestructor<Registry> registry;
  registry_ = registry.get();
}

std::size_t Registry::KernelHash::operator()(const Kernel& kernel) const {
  return absl::HashOf(kernel.boxed, kernel.state, kernel.where.line);
}

bool Registry::KernelEqual::operator()(const Kernel& a, const Kernel& b) const {
  return Identity(a) == Identity(b);
}

const Entry* Registry::Find(std::string_view full_name) const {
  const auto found = by_name_.find(full_name);
  return found == by_name_.end() ? nullptr : found->second;
}

const Entry* Registry::FindDefined(std::uint32_t id) noexcept {
  return id < defined_entries.size() ? defined_entries[id].load(std::memory_order_acquire)
                                     : nullptr;
}

Entry& Registry::FindOrAdd(const Schema& schema) {
  const auto found = by_name_.find(FullName(schema.name, schema.overload));
  if (found != by_name_.end()) return *found->second;
  Entry& entry = NewEntry(schema.name, schema.overload);
  by_name_.emplace(entry.full_name, &entry);
  return entry;
}

const Entry& Registry::DeclareExternal(std::string_view name, std::string_view overload,
                                       const std::vector<ExternalParameter>& parameters) {
  const Signature& signature = ExternalSignature(parameters);
  std::vector<std::string> names = {std::string(name), std::string(overload)};
  for (const ExternalParameter& parameter : parameters) names.emplace_back(parameter.name);
  Entry*& known = external_[{&signature, names}];
  if (known != nullptr) return *known;

  Entry& entry = NewEntry(name, overload);
  entry.is_external = true;
  entry.arity = static_cast<std::uint16_t>(parameters.size());
  entry.schema.SetArgumentNames(std::vector<std::string_view>(names.begin() + 2, names.end()));
  const Frame frame{const_cast<void**>(&kAbsentInputs.addresses[0]),
                    &entry,
                    &kAbsentInputs.signature,
                    nullptr,
                    nullptr,
                    nullptr};
  entry.external = new ExternalFrames{frame, &signature};
  entry.signature = &Keep(signature);
  defined_entries[entry.id].store(&entry, std::memory_order_release);
  return *(known = &entry);
}

Entry& Registry::NewEntry(std::string_view name, std::string_view overload) {
  std::string full_name = FullName(name, overload);
  if (entries_.size() == Operator::kMaxCount) {
    throw Error(absl::StrCat("keyway: no room for ", Printable(full_name), ": the limit is ",
                             Operator::kMaxCount, " operators. Reuse their names."));
  }

  const bool starts_block = entries_.size() % DispatchTable::kKernelStride == 0;
  const KernelCode** const kernels = starts_block ? NewKernelBlock() : entries_.back().kernels + 1;
  Entry& entry = entries_.emplace_back();
  entry.kernels = kernels;
  entry.id = static_cast<std::uint32_t>(entries_.size() - 1);
  entry.full_name = std::move(full_name);
  entry.name = overload.empty() ? entry.full_name.c_str() : Intern(name);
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
    entry.signature = &kept;
    entry.arity = static_cast<std::uint16_t>(kept.parameters.size());
    entry.returns_void = signature.result.type == nullptr;
    if (schema.has_signature) entry.schema.Set(schema, schema_text);
    KeySet served = fallbacks_.keys;
    for (const Registration& r : entry.registrations) served |= KeysServedAt(r.place, false);
    entry.mask = KeySet::All().bits();
    Publish(entry, served);
    defined_entries[entry.id].store(&entry, std::memory_order_release);
  } else if (entry.signature != &kept && !entry.signature->Matches(signature)) {
    throw Error(absl::StrCat("keyway: ", Printable(entry.full_name), " is ", entry.signature->text,
                             ", but is declared again as ", kept.text,
                             ". Use one signature, or another overload name.",
                             ExplainNamesakes(*entry.signature, kept)));
  } else if (schema.has_signature && !entry.schema.has_value()) {
    entry.schema.Set(schema, schema_text);
  } else if (schema.has_signature && schema_text != entry.schema.text()) {
    CheckSameSchema(Schema::Parse(entry.schema.text()).ToString(), schema.ToString());
  }
  return entry;
}

std::optional<Registry::Rival> Registry::Add(Entry* entry, Place place, const Kernel& kernel,
                                             bool overrides, Owner& owner) {
  Registrations& list = entry != nullptr ? entry->registrations : fallbacks_.by_key[place.key];
  const auto above = FindNextAbove(list, place, overrides, owner);
  if (above != list.end() && !above->overrides)
    return Rival{above->kernel->where, above->owner->origin};
  if (entry != nullptr) {
    if (entry->signature != nullptr) CheckKernel(*entry, kernel, *entry->signature);
    if (owner.entries.empty() || owner.entries.back() != entry) owner.entries.push_back(entry);
  }
  list.insert(above, {&*kernels_.insert(kernel).first, &owner, place, overrides});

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
