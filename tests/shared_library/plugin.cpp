// A backend that can be unloaded, with an operator of its own. NAME says which plugin this is.

#include <array>
#include <functional>
#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/tests/shared_library/framework.h"

namespace {

thread_local std::array<volatile char, 64 << 10> scratch;
const Twice own{NAME "::own(Array[] all) -> Array"};

Array Kernel(const std::vector<Array>& all) {
  scratch.back() = 2;
  return {all[0].keys, scratch.back() * all[0].value};
}

struct Registration {
  Registration() {
    lib.Kernel<&Kernel>(twice, backend);
    lib.Kernel<&Kernel>(own, backend);
  }
  keyway::Library lib;
  keyway::Key backend = lib.NewBackend(NAME);
} const registration;

int Call(keyway::Key backend, int value) {
  const keyway::Scope scope("in " NAME);
  return twice({{{backend}, value}}).value + own({{{registration.backend}, 0}}).value;
}

void WithoutBackend(const std::function<void()>& body) {
  const keyway::ExcludeKeys excluded{registration.backend};
  body();
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const Plugin plugin = {
    [] { return registration.backend; }, [] { return keyway::IncludedKeys(); }, &Call,
    &WithoutBackend, [] { return keyway::internal::process_context.thread_context_offset; }};
