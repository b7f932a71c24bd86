#include "keyway/dispatcher/library.h"

#include <dlfcn.h>

#include <cstring>
#include <forward_list>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "keyway/dispatcher/base/locks.h"
#include "keyway/dispatcher/core/diagnosis.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/kernel.h"
#include "keyway/dispatcher/core/registry.h"
#include "keyway/dispatcher/core/wrappers.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/kernel_place.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_bits.h"
#include "keyway/dispatcher/keys/key_registry.h"
#include "keyway/dispatcher/keys/strings.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/source_location.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/dispatcher/types/signature.h"
#include "keyway/support/concat.h"
#include "keyway/support/mutex.h"
#include "keyway/support/text.h"

namespace keyway {
namespace internal {
namespace {

using Kind = Kernel::Kind;

[[noreturn]] void FailAt(SourceLocation where, std::string_view problem) {
  throw Error(support::Concat("keyway: the registration at ", Show(where), " ", problem));
}

// Reserves the key under its name for as long as `owner` lives.
void Claim(Owner& owner, Key key, SourceLocation where) {
  if (key == Key()) FailAt(where, "is for no key. Pass a backend or a layer.");
  const char* const known = KeyName(key.index());
  // A Key that was taken from a KeySet has no name of its own to reserve. A run-time key is claimed
  // even so, to keep it from being handed out again while it has kernels.
  const bool is_run_time = KeySet::FromBits(kRunTimeBits).Has(key);
  if (key.name() == known && !is_run_time) return;
  if (owner.claimed.Has(key) && std::strcmp(key.name(), known) == 0) return;
  ClaimKey(key, where);
  owner.claimed |= key;
}

Place ClaimPlace(Owner& owner, KernelPlace place, SourceLocation where) {
  if (place.backend != Key() && (place.key.is_backend() || !place.backend.is_backend())) {
    FailAt(where, support::Concat("is for {", Show(place.key), ", ", Show(place.backend),
                                  "}. Pass a layer and then a backend."));
  }
  Claim(owner, place.key, where);
  if (place.backend != Key()) Claim(owner, place.backend, where);
  return PlaceOf(place);
}

// The file of the program or shared library that holds `address`, or "".
std::string BinaryAt(const void* address) {
  Dl_info binary{};
  return dladdr(address, &binary) != 0 ? support::Printable(binary.dli_fname) : "";
}

// Throws the error for a place that is already taken. The caller must not hold the registry's lock:
// dladdr takes the loader's lock, and a thread in dlopen may hold that while it waits for the
// registry.
[[noreturn]] void FailTaken(const Entry* entry, Place place, const Registry::Rival& first,
                            const Owner& owner, SourceLocation where) {
  const std::string first_binary = BinaryAt(first.origin);
  const std::string binary = BinaryAt(owner.origin);
  const bool in_two = !first_binary.empty() && !binary.empty() && first_binary != binary;
  throw Error(
      support::Concat("keyway: two registrations for ", Show(place), " of ",
                      entry != nullptr ? support::Printable(entry->full_name) : "all operators",
                      ": at ", Show(first.where), in_two ? " in " + first_binary : "", " and at ",
                      Show(where), in_two ? " in " + binary : "",
                      in_two && Show(first.where) == Show(where)
                          ? ". The same code has been loaded twice. Load only one of these files."
                          : ". Remove one, or pass keyway::kOverride to the one that should win."));
}

// The steps that every registration shares. `claim_place` claims the keys and returns the Place,
// and may fill in more of the kernel. `find_entry` runs under the registry's lock. It returns the
// operator's Entry, or null to register for all operators, and sets the kernel's signature if it
// has one.
void Register(Owner& owner, absl::FunctionRef<Place(Kernel&)> claim_place,
              absl::FunctionRef<Entry*(const Registry::Locked&, Kernel&)> find_entry, Kind kind,
              const NewKernel& given, Conflict conflict, SourceLocation where) {
  Kernel kernel{given.code, kind, nullptr, {}, {}, given.code.boxed, given.destroy};
  // The registry clears `destroy` when it takes the state over.
  const absl::Cleanup discard = [&kernel] {
    if (kernel.destroy != nullptr) kernel.destroy(kernel.state);
  };
  if (kind != Kind::kFallthrough && given.code.boxed == nullptr) {
    FailAt(where, "is of a null function.");
  }
  if (std::strcmp(owner.last_file, StringRef(where.file).data()) != 0) {
    owner.last_file = Intern(where).file;
    owner.origin = where.file;
  }
  kernel.where = {owner.last_file, where.line};
  const Place place = claim_place(kernel);
  Wrap(kernel, place);
  Entry* entry = nullptr;
  std::optional<Registry::Rival> rival;
  {
    const Registry::Locked registry;
    entry = find_entry(registry, kernel);
    rival = registry->Add(entry, place, kernel, conflict == Conflict::kOverride, owner);
  }
  if (rival) FailTaken(entry, place, *rival, owner, where);
}

// At makes a `claim_place` for Register. For and ForAll are its `find_entry`.

auto At(Owner& owner, KernelPlace place) {
  return [&owner, place](Kernel& kernel) { return ClaimPlace(owner, place, kernel.where); };
}

auto For(Operator op) {
  return [op](const Registry::Locked& registry, Kernel& kernel) {
    // A typed kernel was compiled for the handle's signature, and binding the handle has already
    // checked that against the operator's.
    Entry& entry = registry->Get(op);
    if (kernel.kind != Kind::kFallthrough) kernel.signature = entry.signature;
    return &entry;
  };
}

Entry* ForAll(const Registry::Locked& /*registry*/, Kernel& /*kernel*/) { return nullptr; }

// Keeps the binary that holds `code` loaded for good, and returns its address.
const void* KeepLoaded(const void* code) {
  Dl_info binary{};
  if (dladdr(code, &binary) == 0) return nullptr;
  // This fails, harmlessly, for the main program.
  if (dlopen(binary.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) {
    dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc and musl.
  }
  return binary.dli_fbase;
}

}  // namespace

bool RunLibraryBlock(const char* name, void (*block)(Library&)) {
  const void* const binary = KeepLoaded(reinterpret_cast<const void*>(block));
  Library* library = nullptr;
  {
    const support::MutexLock lock(RegistryMutex());
    static absl::NoDestructor<std::forward_list<Library>> permanent;
    library = &permanent->emplace_front();
  }
  library->owner().block = name;
  library->owner().binary = binary;
  block(*library);
  return true;
}

}  // namespace internal

using internal::At;
using internal::Kind;
using internal::Register;

Library::~Library() {
  if (owner_ == nullptr) return;
  for (const Key key : owner_->included) internal::StopIncludingEverywhere(key);
  internal::Registry::Locked()->Remove(*owner_);
  for (const Key key : owner_->claimed) internal::ReleaseKey(key);
  internal::RetireAll(owner_->stateful_kernels);
  delete owner_;
}

internal::Owner& Library::owner() {
  if (owner_ == nullptr) owner_ = new internal::Owner;
  return *owner_;
}

void Library::Keys(std::initializer_list<Key> keys, SourceLocation where) {
  for (const Key key : keys) internal::Claim(owner(), key, where);
}

Key Library::AddBackend(std::optional<Key> below, std::string_view name, SourceLocation where) {
  const Key key = internal::ClaimNewBackend(below, name, where);
  owner().claimed |= key;
  // Default kernels already serve the key, and its rank decides where their table entries go.
  internal::Registry::Locked()->PublishAll(KeySet(key));
  return key;
}

Key Library::NewBackend(std::string_view name, SourceLocation where) {
  return AddBackend(std::nullopt, name, where);
}

Key Library::NewBackendBelow(Key declared_backend, std::string_view name, SourceLocation where) {
  return AddBackend(declared_backend, name, where);
}

Key Library::NewLayerAbove(Key layer, std::string_view name, SourceLocation where) {
  const Key key = internal::ClaimNewLayer(layer, true, name, where);
  owner().claimed |= key;
  return key;
}

Key Library::NewLayerBelow(Key layer, std::string_view name, SourceLocation where) {
  const Key key = internal::ClaimNewLayer(layer, false, name, where);
  owner().claimed |= key;
  return key;
}

void Library::IncludeEverywhere(Key key, SourceLocation where) {
  internal::Claim(owner(), key, where);
  if (owner().included.Has(key)) return;
  internal::IncludeEverywhere(key, where);
  owner().included |= key;
}

void Library::Fallthrough(Operator op, KernelPlace place, Conflict conflict, SourceLocation where) {
  Register(owner(), At(owner(), place), internal::For(op), Kind::kFallthrough, {}, conflict, where);
}

void Library::Fallthrough(KernelPlace place, Conflict conflict, SourceLocation where) {
  Register(owner(), At(owner(), place), internal::ForAll, Kind::kFallthrough, {}, conflict, where);
}

void Library::Add(Operator op, KernelPlace place, const internal::NewKernel& kernel,
                  Conflict conflict, SourceLocation where) {
  Register(owner(), At(owner(), place), internal::For(op), Kind::kKernel, kernel, conflict, where);
}

void Library::Add(std::string_view name, KernelPlace place, const internal::NewKernel& kernel,
                  Conflict conflict, SourceLocation where) {
  const auto find_entry = [&](const internal::Registry::Locked& registry, internal::Kernel& kept) {
    if (kernel.signature != nullptr) kept.signature = &Keep(*kernel.signature);
    return &registry->FindOrAdd(Schema::Parse(name));
  };
  Register(owner(), At(owner(), place), find_entry, Kind::kKernel, kernel, conflict, where);
}

void Library::AddDefault(Operator op, const internal::NewKernel& kernel, Conflict conflict,
                         SourceLocation where) {
  const auto place = [](internal::Kernel& /*kernel*/) { return internal::kDefaultPlace; };
  Register(owner(), place, internal::For(op), Kind::kDefault, kernel, conflict, where);
}

void Library::AddComposite(Operator op, KeySet layers, const internal::NewKernel& kernel,
                           Conflict conflict, SourceLocation where) {
  const auto place = [&](internal::Kernel& kept) {
    if (!(layers & KeySet::Backends()).empty()) {
      internal::FailAt(where, "names a backend. A composite serves them all, so name only layers.");
    }
    for (const Key layer : layers) internal::Claim(owner(), layer, where);
    kept.layers = layers;
    return internal::kCompositePlace;
  };
  Register(owner(), place, internal::For(op), Kind::kComposite, kernel, conflict, where);
}

void Library::AddFallback(KernelPlace place, const internal::NewKernel& kernel, Conflict conflict,
                          SourceLocation where) {
  Register(owner(), At(owner(), place), internal::ForAll, Kind::kFallback, kernel, conflict, where);
}

std::optional<Key> FindKey(std::string_view name) { return internal::FindClaimedKey(name); }

}  // namespace keyway
