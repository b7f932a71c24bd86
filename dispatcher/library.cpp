#include "keyway/dispatcher/library.h"

#include <dlfcn.h>

#include <cstring>
#include <deque>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/internal/kernel.h"
#include "keyway/dispatcher/internal/key_bits.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/runtime/entry.h"
#include "keyway/dispatcher/runtime/key_registry.h"
#include "keyway/dispatcher/runtime/locks.h"
#include "keyway/dispatcher/runtime/registry.h"
#include "keyway/dispatcher/runtime/signature.h"
#include "keyway/dispatcher/runtime/strings.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/source_location.h"
#include "keyway/dispatcher/string_ref.h"

namespace keyway {
namespace internal {
namespace {

using Kind = Kernel::Kind;

[[noreturn]] void FailAt(SourceLocation where, std::string_view problem) {
  throw Error(absl::StrCat("keyway: the registration at ", Show(where), " ", problem));
}

// Holds on to the key's name for as long as `owner` lives.
void Claim(Owner& owner, Key key, SourceLocation where) {
  if (key == Key()) FailAt(where, "is for no key. Pass a backend or a layer.");
  const char* const known = KeyName(key.index());
  // A key from a set brings no name of its own. A run-time key is held all the same, so that it is
  // not given out again while it has kernels.
  const bool is_run_time = KeySet::FromBits(kRunTimeLayerBits | kRunTimeBackendBits).Has(key);
  if (key.name() == known && !is_run_time) return;
  if (owner.claimed.Has(key) && std::strcmp(key.name(), known) == 0) return;
  ClaimKey(key, where);
  owner.claimed |= key;
}

// `find_entry` runs under the lock. It gives the operator, or null for all of them, and sets the
// kernel's signature if it has one.
template <class FindEntry>
void Register(Owner& owner, FindEntry find_entry, const Key* key, Kind kind, const NewKernel& given,
              Conflict conflict, SourceLocation where) {
  absl::Cleanup discard = [&] {
    if (given.discard != nullptr) given.discard(given.code.state);
  };
  if (kind != Kind::kFallthrough && given.code.boxed == nullptr) {
    FailAt(where, "is of a null function.");
  }
  if (key != nullptr) Claim(owner, *key, where);
  if (std::strcmp(owner.last_file, StringRef(where.file).data()) != 0) {
    owner.last_file = Intern(where).file;
  }
  Kernel kernel{given.code, kind, nullptr, {owner.last_file, where.line}};

  const Registry::Locked registry;
  Entry* const entry = find_entry(registry, kernel);
  registry->Add(entry, key != nullptr ? key->index() : kNoKeyIndex, kernel,
                conflict == Conflict::kOverride, owner);
  std::move(discard).Cancel();
}

Entry* AllOperators(const Registry::Locked& /*registry*/, Kernel& /*kernel*/) { return nullptr; }

// Keeps the binary that holds `code` loaded for good, and returns its address.
const void* Pin(const void* code) {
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
  const void* const binary = Pin(reinterpret_cast<const void*>(block));
  Library* library = nullptr;
  {
    const auto lock = Lock(Mutex::kRegistry);
    static absl::NoDestructor<std::deque<Library>> permanent;
    library = &permanent->emplace_back();
  }
  library->owner().block = name;
  library->owner().binary = binary;
  block(*library);
  return true;
}

}  // namespace internal

Library::~Library() {
  if (owner_ == nullptr) return;
  for (const Key key : owner_->included) internal::StopIncludingEverywhere(key);
  internal::Registry::Locked()->Remove(*owner_);
  for (const Key key : owner_->claimed) internal::ReleaseKey(key);
  delete owner_;
}

internal::Owner& Library::owner() {
  if (owner_ == nullptr) owner_ = new internal::Owner;
  return *owner_;
}

void Library::Keys(std::initializer_list<Key> keys, SourceLocation where) {
  for (const Key key : keys) internal::Claim(owner(), key, where);
}

Key Library::NewBackend(std::string_view name, SourceLocation where) {
  const Key key = internal::ClaimNewBackend(name, where);
  owner().claimed |= key;
  return key;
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

void Library::Fallthrough(Operator op, Key key, Conflict conflict, SourceLocation where) {
  const auto find_entry = [op](const internal::Registry::Locked& registry, internal::Kernel&) {
    return &registry->Get(op);
  };
  internal::Register(owner(), find_entry, &key, internal::Kind::kFallthrough, {}, conflict, where);
}

void Library::Fallthrough(Key key, Conflict conflict, SourceLocation where) {
  internal::Register(owner(), internal::AllOperators, &key, internal::Kind::kFallthrough, {},
                     conflict, where);
}

void Library::Add(Operator op, const Key* key, const internal::NewKernel& kernel, Conflict conflict,
                  SourceLocation where) {
  const auto kind = key != nullptr ? internal::Kind::kKernel : internal::Kind::kDefault;
  const auto find_entry = [op](const internal::Registry::Locked& registry, internal::Kernel& kept) {
    // The kernel was made for the handle's signature, which binding it has checked.
    kept.signature = registry->Get(op).signature;
    return &registry->Get(op);
  };
  internal::Register(owner(), find_entry, key, kind, kernel, conflict, where);
}

void Library::Add(std::string_view name, const Key* key, const internal::NewKernel& kernel,
                  Conflict conflict, SourceLocation where) {
  const auto find_entry = [&](const internal::Registry::Locked& registry, internal::Kernel& kept) {
    kept.signature = &Keep(*kernel.signature);
    return &registry->FindOrAdd(Schema::Parse(name));
  };
  internal::Register(owner(), find_entry, key, internal::Kind::kKernel, kernel, conflict, where);
}

void Library::AddFallback(Key key, const internal::NewKernel& kernel, Conflict conflict,
                          SourceLocation where) {
  internal::Register(owner(), internal::AllOperators, &key, internal::Kind::kFallback, kernel,
                     conflict, where);
}

}  // namespace keyway
