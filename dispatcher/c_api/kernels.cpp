// The C API's libraries, keys and kernels.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>

#include "absl/container/fixed_array.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/base/locks.h"
#include "keyway/dispatcher/boxed_call.h"
#include "keyway/dispatcher/c_api.h"
#include "keyway/dispatcher/c_api/boundary.h"
#include "keyway/dispatcher/c_api/values.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/kernel.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/kernel_place.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/source_location.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/value.h"
#include "keyway/support/mutex.h"
#include "keyway/support/text.h"

// NOLINTBEGIN(readability-identifier-naming)
struct keyway_library {
  keyway::SourceLocation where() const { return {name.c_str(), 0}; }

  std::string name;
  keyway::Library library = {};
};

struct keyway_call {
  keyway::BoxedCall& boxed;
};
// NOLINTEND(readability-identifier-naming)

namespace keyway::internal {

// A kernel from C, as a callable and as its own source for FallbackRunner.
struct CKernel {
  static const CKernel& Get(void* state) { return *static_cast<const CKernel*>(state); }

  // The usual call has only a few arguments, and the usual argument is a tensor.
  [[gnu::always_inline]] void operator()(BoxedCall& call) const {
    const Arguments args = call.args();
    std::array<keyway_value, 8> values;
    if (__builtin_expect(args.size() > values.size(), 0)) return RunAny(call);
    for (std::size_t i = 0; i < args.size(); ++i) {
      const ValueView arg = args[i];
      if (__builtin_expect(!CValues::TryMakeObject(Access::BoxOf(arg), values[i]), 0))
        return RunAny(call);
    }
    Run(call, values.data(), args.size());
  }

  [[gnu::noinline]] void RunAny(BoxedCall& call) const {
    CValues lists;
    absl::FixedArray<keyway_value, 16> values(call.args().size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const ValueView arg = call.args()[i];
      lists.Make(Access::BoxOf(arg), values[i]);
    }
    Run(call, values.data(), values.size());
  }

  [[gnu::always_inline]] void Run(BoxedCall& call, const keyway_value* values,
                                  std::size_t count) const {
    keyway_call handle{call};
    if (__builtin_expect(kernel.run(kernel.state, &handle, values, count) != KEYWAY_OK, 0))
      ThrowFailure(call.op());
  }

  friend bool operator<(const CKernel& a, const CKernel& b) {
    const auto key = [](const keyway_kernel& each) {
      return std::tuple(reinterpret_cast<std::uintptr_t>(each.run),
                        reinterpret_cast<std::uintptr_t>(each.state));
    };
    return key(a.kernel) < key(b.kernel);
  }

  // A kernel with nothing to destroy is kept for ever, as the registry keeps its own, so that a
  // call need not pin it.
  static NewKernel Make(keyway_kernel kernel) {
    NewKernel made{{kernel.run != nullptr ? &FallbackRunner::Run<CKernel> : nullptr}};
    if (kernel.destroy == nullptr) {
      const support::MutexLock lock(RegistryMutex());
      static auto* const kKept = new std::set<CKernel>;
      made.code.state = const_cast<CKernel*>(&*kKept->insert({kernel}).first);
    } else {
      made.code.state = new CKernel{kernel};
      made.destroy = [](void* state) {
        const std::unique_ptr<CKernel> own(static_cast<CKernel*>(state));
        own->kernel.destroy(own->kernel.state);
      };
    }
    return made;
  }

  // Once it has been made, the library destroys the state even if this throws.
  static void Add(keyway_library& to, const keyway_operator* op, KernelPlace place,
                  const NewKernel& made, Conflict conflict) {
    if (op == nullptr) return to.library.AddFallback(place, made, conflict, to.where());
    if (place.key == Key())
      return to.library.AddDefault(OperatorOf(op), made, conflict, to.where());
    to.library.Add(OperatorOf(op), place, made, conflict, to.where());
  }

  keyway_kernel kernel;
};

namespace {

Key TheKey(keyway_keys bits) {
  if ((bits & (bits - 1)) != 0) throw Error("keyway: that is several keys, where only one can be.");
  return KeySet::FromBits(bits).Highest();
}

KernelPlace PlaceOfKeys(keyway_keys bits) {
  const Key backend = TheKey(bits & KeySet::Backends().bits());
  const Key layer = TheKey(bits & ~KeySet::Backends().bits());
  return layer != Key() ? KernelPlace(layer, backend) : KernelPlace(backend);
}

}  // namespace
}  // namespace keyway::internal

using keyway::Key;
using keyway::KeySet;
using keyway::internal::Given;
using keyway::internal::Guarded;

keyway_status keyway_library_new(const char* name, keyway_library** library) {
  return Guarded([&] {
    keyway_library*& out = *Given(library, "library");
    out = new keyway_library{Given(name, "name")};
  });
}

void keyway_library_free(keyway_library* library) { delete library; }

keyway_status keyway_find_key(const char* name, keyway_keys* key) {
  bool is_missing = false;
  const keyway_status status = Guarded([&] {
    const std::optional<Key> found = keyway::FindKey(Given(name, "name"));
    is_missing = !found;
    if (!found)
      throw keyway::Error(
          absl::StrCat("keyway: no key is named '", keyway::support::Printable(name), "'."));
    *Given(key, "key") = KeySet(*found).bits();
  });
  return is_missing ? KEYWAY_NOT_FOUND : status;
}

keyway_status keyway_add_backend(keyway_library* library, const char* name, keyway_keys* key) {
  return Guarded([&] {
    keyway_keys& out = *Given(key, "key");
    out =
        KeySet(Given(library, "library")->library.NewBackend(Given(name, "name"), library->where()))
            .bits();
  });
}

keyway_status keyway_add_layer(keyway_library* library, const char* name, keyway_keys above,
                               keyway_keys* key) {
  return Guarded([&] {
    keyway_keys& out = *Given(key, "key");
    const Key under = keyway::internal::TheKey(
        above != 0 ? above : KeySet(Key::Layer(Key::kMaxLayers - 1, "")).bits());
    out = KeySet(Given(library, "library")
                     ->library.NewLayerAbove(under, Given(name, "name"), library->where()))
              .bits();
  });
}

keyway_status keyway_include_everywhere(keyway_library* library, keyway_keys key) {
  return Guarded([&] {
    Given(library, "library")
        ->library.IncludeEverywhere(keyway::internal::TheKey(key), library->where());
  });
}

keyway_status keyway_add_kernel(keyway_library* library, const keyway_operator* op,
                                keyway_keys place, keyway_kernel kernel, std::uint32_t flags) {
  using keyway::internal::CKernel;
  bool is_made = false;
  const keyway_status status = Guarded([&] {
    if ((flags & ~std::uint32_t{KEYWAY_OVERRIDE}) != 0)
      throw keyway::Error("keyway: this version does not know those flags.");
    keyway_library& to = *Given(library, "library");
    const keyway::KernelPlace at = keyway::internal::PlaceOfKeys(place);
    const keyway::internal::NewKernel made = CKernel::Make(kernel);
    is_made = true;
    CKernel::Add(to, op, at, made, flags != 0 ? keyway::kOverride : keyway::Conflict::kRefuse);
  });
  if (!is_made && kernel.destroy != nullptr) kernel.destroy(kernel.state);
  return status;
}

const keyway_operator* keyway_operator_of(const keyway_call* call) {
  return keyway::internal::HandleOf(call->boxed.op());
}

keyway_keys keyway_keys_below(const keyway_call* call) {
  return call->boxed.keys().Below(call->boxed.key()).bits();
}

keyway_status keyway_set_result(keyway_call* call, const keyway_value* value) {
  namespace internal = keyway::internal;
  return Guarded([&] {
    keyway::BoxedCall& boxed = Given(call, "call")->boxed;
    const internal::KeptParameter& wanted = internal::Entry::Of(boxed.op()).signature->result;
    const bool needs_no_conversion =
        value != nullptr && value->kind == KEYWAY_OBJECT && !wanted.is_reference() &&
        wanted.type.Is(static_cast<const internal::TypeInfo*>(value->as.object.type));
    if (needs_no_conversion) return boxed.SetResult(internal::ViewOfObject(*value));
    internal::ExposedTypes().SetResult(
        boxed, value != nullptr ? internal::Loosen(*value) : keyway::LooseValue());
  });
}

keyway_status keyway_redispatch(keyway_call* call) {
  return Guarded([&] { Given(call, "call")->boxed.Redispatch(); });
}

keyway_status keyway_decline(keyway_call* call) {
  return Guarded([&] { Given(call, "call")->boxed.Decline(); });
}
