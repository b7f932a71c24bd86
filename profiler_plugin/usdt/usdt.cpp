// The USDT probes of provider `keyway`. Linking this file registers two pairs of callbacks whose
// gates are the probes' own semaphores, so nothing runs until a tracer attaches.

#include <alloca.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/value.h"
#include "keyway/profiler_plugin/usdt/probe_note.h"
#include "keyway/support/text.h"

KEYWAY_USDT_DEFINE_BASE();

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "semaphore i is bits 16i and up");

// A tracer attaches by incrementing a probe's 16-bit semaphore. The semaphores of each pair of
// callbacks are packed into one 64-bit word, which serves as that pair's gate.
//
// Linux can increment a semaphore only in writable memory that is backed by the file, so they are
// in .probes and not in .bss. Linux uses the first writable mapping of the semaphore's page of the
// file. A linker may map one page twice, at the end of one segment and at the start of the next,
// and the wrong copy would then be incremented. A page of padding on each side prevents that.
#if defined(__aarch64__)
#define KEYWAY_LARGEST_PAGE "65536"
#else
#define KEYWAY_LARGEST_PAGE "4096"
#endif
__asm__(
    ".pushsection .probes, \"aw\", %progbits\n"
    ".balign 8\n"
    ".space " KEYWAY_LARGEST_PAGE
    "\n"
    ".globl keyway_operator_semaphores, keyway_scope_semaphores\n"
    ".hidden keyway_operator_semaphores, keyway_scope_semaphores\n"
    "keyway_operator_semaphores: .8byte 0\n"
    "keyway_scope_semaphores: .8byte 0\n"
    ".space " KEYWAY_LARGEST_PAGE
    "\n"
    ".popsection\n");

extern "C" {
[[gnu::visibility("hidden")]] extern std::uint64_t keyway_operator_semaphores;
[[gnu::visibility("hidden")]] extern std::uint64_t keyway_scope_semaphores;
[[gnu::visibility("hidden")]] extern const char keyway_usdt_base __asm__("_.stapsdt.base");
}

namespace keyway::usdt {
namespace {

// The position of a probe's semaphore within its word. Scopes have no kArgs.
enum Semaphore : unsigned char { kStart, kEnd, kArgs };
constexpr std::size_t kMaxArgsText = 1024;

bool IsRaised(const std::uint64_t& semaphores, Semaphore which) {
  return (__atomic_load_n(&semaphores, __ATOMIC_RELAXED) >> (16 * which) & 0xFFFF) != 0;
}

// Reads memory so that its pages are mapped. A tracer cannot take a page fault, so a string on a
// page that the process has never touched would appear empty.
void Touch(const void* address) { *static_cast<const volatile char*>(address); }
void Touch(std::string_view text) {
  for (std::size_t i = 0; i < text.size(); i += 4096) Touch(&text[i]);
  if (!text.empty()) Touch(&text.back());
}
// Touches a null-terminated string, including its terminator, and returns it.
const char* Touched(std::string_view terminated) {
  Touch({terminated.data(), terminated.size() + 1});
  return terminated.data();
}

// Each probe is in a function that is never inlined or copied, so that it has exactly one site.
#if __has_attribute(noipa)
#define KEYWAY_PROBE_SITE [[gnu::noipa]]
#else
#define KEYWAY_PROBE_SITE [[gnu::noinline]]
#endif

KEYWAY_PROBE_SITE void OperatorStart(const char* name, std::uint64_t count,
                                     const void* const* addresses, const char* const* types) {
  KEYWAY_USDT_PROBE("operator_start", "keyway_operator_semaphores", "8@%0 8@%1 8@%2 8@%3",
                    "r"(name), "r"(count), "r"(addresses), "r"(types));
}
KEYWAY_PROBE_SITE void OperatorEnd(const char* name) {
  KEYWAY_USDT_PROBE("operator_end", "keyway_operator_semaphores + 2", "8@%0", "r"(name));
}
KEYWAY_PROBE_SITE void OperatorArgs(const char* name, const char* text) {
  KEYWAY_USDT_PROBE("operator_args", "keyway_operator_semaphores + 4", "8@%0 8@%1", "r"(name),
                    "r"(text));
}
KEYWAY_PROBE_SITE void ScopeStart(const char* name, std::int64_t graph_id) {
  KEYWAY_USDT_PROBE("scope_start", "keyway_scope_semaphores", "8@%0 -8@%1", "r"(name),
                    "r"(graph_id));
}
KEYWAY_PROBE_SITE void ScopeEnd(const char* name, std::int64_t graph_id) {
  KEYWAY_USDT_PROBE("scope_end", "keyway_scope_semaphores + 2", "8@%0 -8@%1", "r"(name),
                    "r"(graph_id));
}

void FireOperatorStart(Operator op, const Arguments& args) {
  // This takes at most about 8 KiB of stack, because schemas and compilers both limit the number of
  // parameters.
  auto** const types = static_cast<const char**>(alloca((args.size() + 1) * sizeof(char*)));
  for (std::size_t i = 0; i < args.size(); ++i) {
    types[i] = Touched(op.arg_type(i));
    const ValueView value = args[i];
    Touch(value.address());
    if (value.Is<std::string_view>()) Touch(value.As<std::string_view>());
    if (value.Is<const char*>() && value.As<const char*>() != nullptr) {
      Touched(value.As<const char*>());
    }
  }
  types[args.size()] = nullptr;
  OperatorStart(Touched(op.name()), args.size(), args.addresses(), types);
}

// Fires operator_args with text such as "self=float[2, 3], dim=1", cut off to fit the buffer.
void FireOperatorArgs(Operator op, const Arguments& args) {
  constexpr std::size_t kMaxValueText = 200;
  std::array<char, kMaxArgsText> text;
  std::size_t size = 0;
  const auto add = [&](std::string_view part) {
    size += part.copy(&text[size], text.size() - 1 - size);
  };
  for (std::size_t i = 0; i < args.size(); ++i) {
    std::array<char, kMaxValueText> value;
    add(i == 0 ? "" : ", ");
    add(op.arg_name(i));
    add(op.arg_name(i).empty() ? "" : "=");
    try {
      add(args[i].Print(value.data(), value.size()));
    } catch (...) {  // A Describe threw. The end probe must still follow.
      add("?");
    }
  }
  text[size] = '\0';
  OperatorArgs(Touched(op.name()), text.data());
}

Callbacks OperatorCallbacks() {
  Callbacks callbacks;
  callbacks.is_immortal = true;
  callbacks.scopes = callbacks.graphs = false;
  callbacks.may_block = false;
  callbacks.gate = &keyway_operator_semaphores;
  callbacks.start = [](const Event& event, void* /*context*/) -> std::uint64_t {
    if (IsRaised(keyway_operator_semaphores, kStart)) FireOperatorStart(*event.op(), event.args());
    if (IsRaised(keyway_operator_semaphores, kArgs)) FireOperatorArgs(*event.op(), event.args());
    return 0;
  };
  callbacks.end = [](const Event& event, void* /*context*/, std::uint64_t /*state*/) {
    if (IsRaised(keyway_operator_semaphores, kEnd)) OperatorEnd(Touched(event.name()));
  };
  return callbacks;
}

Callbacks ScopeCallbacks() {
  Callbacks callbacks;
  callbacks.is_immortal = true;
  callbacks.operators = false;
  callbacks.may_block = callbacks.reads_inputs = false;
  callbacks.gate = &keyway_scope_semaphores;
  callbacks.start = [](const Event& event, void* /*context*/) -> std::uint64_t {
    if (IsRaised(keyway_scope_semaphores, kStart)) {
      ScopeStart(event.name().data(), event.graph_id().value_or(-1));
    }
    return 0;
  };
  callbacks.end = [](const Event& event, void* /*context*/, std::uint64_t /*state*/) {
    if (IsRaised(keyway_scope_semaphores, kEnd)) {
      ScopeEnd(event.name().data(), event.graph_id().value_or(-1));
    }
  };
  return callbacks;
}

bool IsForced() {
  const char* const value = secure_getenv("KEYWAY_USDT_FORCE");
  return value != nullptr && !support::MeansOff(value);
}

// The priority puts this before the program's own static constructors.
[[gnu::constructor(101)]] void Install() {
  Touch(&keyway_usdt_base);  // Otherwise --gc-sections drops it, as only notes refer to it.
  // Raise every semaphore, as if a tracer had attached to each probe.
  if (IsForced()) {
    __atomic_fetch_add(&keyway_operator_semaphores, 0x1'0001'0001, __ATOMIC_RELAXED);
    __atomic_fetch_add(&keyway_scope_semaphores, 0x1'0001, __ATOMIC_RELAXED);
  }
  static const absl::NoDestructor<CallbackRegistration> kOperators(
      AddCallbacks(OperatorCallbacks()));
  static const absl::NoDestructor<CallbackRegistration> kScopes(AddCallbacks(ScopeCallbacks()));
}

}  // namespace
}  // namespace keyway::usdt
