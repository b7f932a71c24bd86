#include "keyway/dispatcher/runtime/registry.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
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
#include "keyway/dispatcher/runtime/signature.h"
#include "keyway/dispatcher/runtime/strings.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

using support::Printable;

// By id. Only the pages in use ever take memory. Stored with release, and loaded with acquire.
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
                         static_cast<const void*>(k.where.file), k.where.line);
}

bool IsFallthrough(const Kernel* kernel) {
  return kernel != nullptr && kernel->kind == Kernel::Kind::kFallthrough;
}

// The keys whose entries a registration at this index can change.
KeySet KeysServedAt(int index) {
  return index == kNoKeyIndex ? KeySet::Backends() : KeySet(KeyAt(index));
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
                           kernel.signature->text, ". Make them agree."));
}

[[noreturn]] void FailTaken(const Entry* entry, const Registration& first, const Kernel& second) {
  const std::string place = first.index == kNoKeyIndex
                                ? "the default kernel"
                                : absl::StrCat("key ", Show(KeyAt(first.index)));
  throw Error(absl::StrCat("keyway: two registrations for ", place, " of ",
                           entry != nullptr ? Printable(entry->full_name) : "all operators",
                           ": at ", Show(first.kernel->where), " and at ", Show(second.where),
                           ". Remove one, or pass keyway::kOverride to the one that should win."));
}

// Whether `earlier` stays on top of an override by `later`. The blocks of one binary run in link
// order, which must not matter, so their names decide.
bool StaysOnTop(const Registration& earlier, const Owner& later) {
  return earlier.overrides && earlier.owner->block != nullptr && later.block != nullptr &&
         earlier.owner->binary == later.binary &&
         std::strcmp(earlier.owner->block, later.block) > 0;
}

Registrations::const_iterator FindPlace(const Entry* entry, const Registrations& list, int index,
                                        const Kernel& kernel, bool overrides, const Owner& owner) {
  for (auto other = list.begin(); other != list.end(); ++other) {
    if (other->index != index) continue;
    if (!overrides && !other->overrides) FailTaken(entry, *other, kernel);
    if (!overrides || StaysOnTop(*other, owner)) return other;
  }
  return list.end();
}

// Null if there is none.
const Kernel* Newest(const Registrations& list, int index) {
  for (auto r = list.rbegin(); r != list.rend(); ++r) {
    if (r->index == index) return r->kernel;
  }
  return nullptr;
}

void Erase(Registrations& list, const Owner& owner) {
  list.erase(std::remove_if(list.begin(), list.end(),
                            [&](const Registration& r) { return r.owner == &owner; }),
             list.end());
}

}  // namespace

const DispatchTable kUnboundTable = {{}, KeySet::All().bits(), 0, 0, false, false, &no_kernels[0]};

Registry::Locked::Locked() : lock_(Lock(Mutex::kRegistry)) {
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
    KeySet served;
    for (const Registration& r : fallbacks_) served |= KeysServedAt(r.index);
    for (const Registration& r : entry.registrations) served |= KeysServedAt(r.index);
    entry.mask = KeySet::All().bits();
    Publish(entry, served);
    defined_entries[entry.id].store(&entry, std::memory_order_release);
  } else if (entry.signature != &kept) {
    throw Error(absl::StrCat("keyway: ", Printable(entry.full_name), " is ", entry.signature->text,
                             ", but is declared again as ", kept.text,
                             ". Use one signature, or another overload name."));
  } else if (schema.has_signature && !entry.schema.has_value()) {
    entry.schema.Set(schema, schema_text);
  } else if (schema.has_signature && schema_text != entry.schema.text()) {
    CheckSameSchema(Schema::Parse(entry.schema.text()).ToString(), schema.ToString());
  }
  return entry;
}

void Registry::Add(Entry* entry, int index, const Kernel& kernel, bool overrides, Owner& owner) {
  Registrations& list = entry != nullptr ? entry->registrations : fallbacks_;
  const auto place = FindPlace(entry, list, index, kernel, overrides, owner);
  if (entry == nullptr) {
    owner.has_fallbacks = true;
  } else {
    if (entry->signature != nullptr) CheckKernel(*entry, kernel, *entry->signature);
    if (owner.entries.empty() || owner.entries.back() != entry) owner.entries.push_back(entry);
  }
  list.insert(place, {&*kernels_.insert(kernel).first, &owner, index, overrides});
  entry != nullptr ? Publish(*entry, KeysServedAt(index)) : PublishAll(KeysServedAt(index));
}

void Registry::Remove(const Owner& owner) {
  // Everything goes before anything is published, so that no call sees a half-removed Library's
  // fallback where its kernel was.
  for (Entry* entry : owner.entries) Erase(entry->registrations, owner);
  if (owner.has_fallbacks) {
    Erase(fallbacks_, owner);
    PublishAll(KeySet::All());
  } else {
    for (Entry* entry : owner.entries) Publish(*entry, KeySet::All());
  }
}

const Kernel* Registry::Resolve(const Entry& entry, int index) const {
  const Kernel* kernel = Newest(entry.registrations, index);
  if (kernel == nullptr && KeyAt(index).is_backend()) {
    kernel = Newest(entry.registrations, kNoKeyIndex);
  }
  return kernel != nullptr ? kernel : newest_fallbacks_[index];
}

Resolution Registry::Resolve(const Entry& entry) const {
  Resolution resolution;
  for (int i = 0; i <= kNoKeyIndex; ++i) resolution[i] = Resolve(entry, i);
  return resolution;
}

void Registry::SetFastPath(bool enabled) {
  if (std::exchange(fast_path_, enabled) != enabled) PublishAll(KeySet::All());
}

void Registry::Publish(Entry& entry, KeySet keys) const {
  if (entry.signature == nullptr || entry.is_external) return;
  KeySet mask = KeySet::FromBits(entry.mask) | keys;
  // The slots go first: a reader with the old mask then finds an empty one, and looks again.
  for (std::uint64_t rest = keys.bits();; rest &= rest - 1) {
    const int i = LowestBit(rest);
    const Kernel* kernel = Resolve(entry, i);
    if (IsFallthrough(kernel)) mask -= KeyAt(i);
    if (IsFallthrough(kernel) || !fast_path_) kernel = nullptr;
    if (i < static_cast<int>(entry.layer_kernels.size())) {
      entry.layer_kernels[i].store(kernel, std::memory_order_release);
    } else {
      const bool direct = kernel != nullptr && kernel->signature == entry.signature;
      const KernelCode*& boxed = entry.kernels[i * DispatchTable::kKernelStride];
      if (boxed != kernel) __atomic_store_n(&boxed, kernel, __ATOMIC_RELEASE);
      __atomic_store_n(&entry.slots[i], direct ? kernel->typed : nullptr, __ATOMIC_RELEASE);
    }
    if (rest == 0) break;  // The entry for no key came last.
  }
  __atomic_store_n(&entry.mask, mask.bits(), __ATOMIC_RELAXED);
}

void Registry::PublishAll(KeySet keys) {
  for (const Key key : keys) newest_fallbacks_[key.index()] = Newest(fallbacks_, key.index());
  for (Entry& entry : entries_) Publish(entry, keys);
}

KeySet MaskOf(const Resolution& resolution) {
  std::uint64_t bits = 0;
  for (int i = 0; i < kKeyCount; ++i) {
    if (!IsFallthrough(resolution[i])) bits |= std::uint64_t{1} << i;
  }
  return KeySet::FromBits(bits);
}

}  // namespace keyway::internal
