// mixed_builds_test compiles this with other compilers and flags than its own.

#include <string>
#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/tests/shared_library/mixed_types.h"

namespace {

constexpr auto kCpu = keyway::Key::Backend(0, "CPU");

template <class Signature>
struct Seven;
template <class... Args>
struct Seven<int(Args...)> {
  int operator()(Args... /*args*/) const { return 7; }
};

}  // namespace

// Registers a kernel for one of the test's operators, or throws.
extern "C" void Register(keyway::Library& lib, int which) {
  if (which == 0) lib.Kernel("mixed::awkward", kCpu, Seven<mixed::Awkward>());
  if (which == 1) lib.Kernel("mixed::strings", kCpu, Seven<int(const std::vector<std::string>&)>());
  if (which == 2) lib.Kernel("mixed::named", kCpu, Seven<int(const mixed::Named*)>());
  if (which == 3) lib.Kernel("mixed::callback", kCpu, Seven<int(void (*)(std::string))>());
}
