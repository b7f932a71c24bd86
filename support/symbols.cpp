// This calls libbacktrace directly rather than through Boost.Stacktrace. Boost keeps one
// backtrace_state for ever, which knows only the libraries that were loaded when it was first used.

#include "keyway/support/symbols.h"

#include <backtrace.h>
#include <cxxabi.h>
#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "keyway/support/loaded_code.h"

namespace keyway::support {
namespace {

void IgnoreError(void* /*data*/, const char* /*message*/, int /*error*/) {}

// How to look up one binary's addresses: add `shift`, and ask `state` unless that is null.
struct Reader {
  backtrace_state* state;
  std::uintptr_t shift;
};

bool WasLoaded(const Binary& binary, std::uintptr_t version) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return FindBinary(reinterpret_cast<const void*>(binary.begin), version) == &binary;
}

Reader MakeReader(const Binary& binary) {
  static backtrace_state* shared = nullptr;
  static std::uintptr_t shared_version = 0;
  if (!binary.MatchesItsFile()) return {nullptr, 0};
  if (shared != nullptr && WasLoaded(binary, shared_version)) return {shared, 0};
  if (const std::uintptr_t now = CodeVersion(); WasLoaded(binary, now)) {
    shared_version = now;
    shared = backtrace_create_state(nullptr, 0, &IgnoreError, nullptr);
    return {shared, 0};
  }
  // The binary has been unloaded, so read it from its file. libbacktrace assumes that the file is
  // the main program, so addresses must be shifted to where the main program is loaded.
  return {backtrace_create_state(binary.path.c_str(), 0, &IgnoreError, nullptr),
          MainProgramBase() - binary.base};
}

std::string Demangle(const std::string& name) {
  if (!absl::StartsWith(name, "_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return text != nullptr ? text.get() : name;
}

}  // namespace

SourcePlace FindSourcePlace(const Binary& binary, std::uintptr_t address) {
  static absl::NoDestructor<std::map<const Binary*, Reader>> readers;
  auto found = readers->find(&binary);
  if (found == readers->end()) found = readers->emplace(&binary, MakeReader(binary)).first;
  const Reader& reader = found->second;

  // These point at strings that libbacktrace or the loader owns. Copying them in a callback could
  // throw through C code.
  struct Found {
    const char* function = "";
    const char* file = "";
    int line = 0;
  } place;
  if (reader.state != nullptr) {
    // This is called for each inlined function, innermost first. The last call, which overwrites
    // the others, is for the function that owns the frame.
    const auto on_line = [](void* data, std::uintptr_t /*address*/, const char* file, int line,
                            const char* function) {
      if (file != nullptr)
        *static_cast<Found*>(data) = {function != nullptr ? function : "", file, line};
      return 0;
    };
    // The symbol table has a function's full name even where debug information has only its last
    // part.
    const auto on_symbol = [](void* data, std::uintptr_t /*address*/, const char* name,
                              std::uintptr_t /*start*/, std::uintptr_t /*size*/) {
      if (name != nullptr) static_cast<Found*>(data)->function = name;
    };
    backtrace_pcinfo(reader.state, address + reader.shift, on_line, &IgnoreError, &place);
    backtrace_syminfo(reader.state, address + reader.shift, on_symbol, &IgnoreError, &place);
  }
  // A library whose file has been replaced still has its exported names in memory.
  Dl_info exported{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* const code = reinterpret_cast<const void*>(address);
  if (*place.function == '\0' && WasLoaded(binary, CodeVersion()) && dladdr(code, &exported) != 0 &&
      exported.dli_sname != nullptr) {
    place.function = exported.dli_sname;
  }
  return {Demangle(place.function), place.file, place.line};
}

}  // namespace keyway::support
