// Operators and scopes as NVTX ranges. Linking this file is all that it takes. Unless a tool such
// as Nsight has attached to the process, it registers no callback.

#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/scope_arguments.h"
#include "keyway/dispatcher/value.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/text.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

namespace keyway::nvtx {
namespace {

#if defined(NVTX_VERSION)

// "nn::add(self=float[2, 3], alpha=1)", or "request(id=42)".
std::string WithArguments(const Event& event) {
  std::string list;
  const auto add = [&list](std::string_view name, const absl::AlphaNum& value) {
    absl::StrAppend(&list, list.empty() ? "" : ", ", name, name.empty() ? "" : "=", value);
  };
  for (std::size_t i = 0; i < event.args().size(); ++i) {
    std::array<char, 200> text;
    add(event.op()->arg_name(i), event.args()[i].Print(text.data(), text.size()));
  }
  for (const ScopeArgument& each : event.scope_arguments()) {
    using Kind = ScopeArgument::Kind;
    const std::string_view name(each.name().data(), each.name().size());
    if (each.kind() == Kind::kInt) add(name, each.integer());
    if (each.kind() == Kind::kUnsigned) add(name, each.unsigned_integer());
    if (each.kind() == Kind::kFloat) add(name, each.real());
    if (each.kind() == Kind::kString)
      add(name, std::string_view(each.text().data(), each.text().size()));
  }
  return list.empty() ? std::string(event.name()) : absl::StrCat(event.name(), "(", list, ")");
}

// Whether the event can use NVTX's push and pop, which must nest on one thread. Any other event
// uses a start and an end.
bool Nests(const Event& event) { return event.op() && AlwaysNests(*event.op()); }

std::uint64_t BeginRange(const Event& event, const char* text) {
  if (!Nests(event)) return nvtxRangeStartA(text);
  nvtxRangePushA(text);
  return 0;
}

void Install(bool with_shapes) {
  nvtxInitialize(nullptr);
  // NVTX has no call that says whether a tool is there, but clears this pointer if none is.
  if (NVTX_VERSIONED_IDENTIFIER(nvtxGlobals).nvtxRangePushA_impl_fnptr == nullptr) return;
  Callbacks callbacks;
  callbacks.is_immortal = true;
  callbacks.reads_inputs = with_shapes;
  callbacks.start = [](const Event& event, void* /*context*/) {
    return BeginRange(event, event.name().data());
  };
  if (with_shapes) {
    callbacks.start = [](const Event& event, void* /*context*/) {
      return BeginRange(event, WithArguments(event).c_str());
    };
  }
  callbacks.end = [](const Event& event, void* /*context*/, std::uint64_t range) {
    Nests(event) ? static_cast<void>(nvtxRangePop()) : nvtxRangeEnd(range);
  };
  static const absl::NoDestructor<CallbackRegistration> kRegistration(AddCallbacks(callbacks));
}

#else

void Install(bool /*with_shapes*/) {
  if (secure_getenv("NVTX_INJECTION64_PATH") == nullptr) return;
  support::QuietWriteLine(STDERR_FILENO,
                          "keyway: there will be no NVTX ranges, since this program was built "
                          "without NVTX's headers. Build it with CUDA_HOME set.");
}

#endif

// The priority puts this before the program's own static constructors.
[[gnu::constructor(101)]] void InstallFromEnvironment() {
  const char* const set = secure_getenv("KEYWAY_NVTX");
  const std::string_view value = set == nullptr || *set == '\0' ? "names" : set;
  if (support::MeansOff(value)) return;
  const bool with_shapes = absl::EqualsIgnoreCase(value, "shapes");
  if (!with_shapes && !absl::EqualsIgnoreCase(value, "names")) {
    support::QuietWriteLine(STDERR_FILENO,
                            "keyway: ignoring KEYWAY_NVTX. Set it to names, shapes or off.");
  }
  Install(with_shapes);
}

}  // namespace
}  // namespace keyway::nvtx
