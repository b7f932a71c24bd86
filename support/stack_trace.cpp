#include "keyway/support/stack_trace.h"

#include <unwind.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "boost/stacktrace/safe_dump_to.hpp"
#include "keyway/support/concat.h"
#include "keyway/support/fork_handlers.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/interruptions.h"
#include "keyway/support/loaded_code.h"
#include "keyway/support/mutex.h"
#include "keyway/support/symbols.h"

namespace keyway::support {
namespace {

// Bazel's compilers record this as their working directory.
std::string_view WithoutBuildDirectory(std::string_view file) {
  return absl::StripPrefix(absl::StripPrefix(file, "/proc/self/cwd/"), "./");
}

// Debug information may name an internal function without its namespace, so its file is checked.
bool IsOwnFile(std::string_view file) {
  const std::string_view root =
      absl::StripSuffix(WithoutBuildDirectory(__FILE__), "support/stack_trace.cpp");
  const auto parts = {"dispatcher/", "profiler_plugin/", "support/"};
  return std::any_of(parts.begin(), parts.end(), [&](const char* part) {
    return absl::StartsWith(file, Concat(root, part)) ||
           (absl::StrContains(file, "_virtual_includes/") &&
            absl::StrContains(file, Concat("/keyway/", part)));
  });
}

// Whether a demangled function, whatever its return type and template arguments, is keyway's.
bool IsOwnFunction(std::string_view function) {
  // A newer compiler's name may be too much for this system's demangler.
  for (const char* mangled : {"_ZN6keyway", "_ZNK6keyway", "_ZZN6keyway"}) {
    if (absl::StartsWith(function, mangled)) return true;
  }
  std::string name;
  int depth = 0;
  for (const char c : absl::StrReplaceAll(function, {{"(anonymous namespace)", ""}})) {
    if (depth == 0 && c == '(') break;
    if (depth == 0 && c == ' ') name.clear();
    if (depth == 0 && c != ' ') name.push_back(c);
    depth += static_cast<int>(c == '<') - static_cast<int>(c == '>');
  }
  return absl::StartsWith(name, "keyway::") || absl::StartsWith(name, "boost::stacktrace::");
}

// A kernel that was inlined into its KernelThunk has no frame of its own. This recovers the
// kernel's name from the thunk's template arguments, or returns "" if `function` is not a thunk.
std::string InlinedKernel(std::string_view function) {
  if (!absl::StrContains(function, "KernelThunk<")) return "";
  for (const std::string_view source : {"NamedFunction<", "EmptyCallable<", "StoredCallable<"}) {
    const std::size_t found = function.find(source);
    if (found == std::string_view::npos) continue;
    const std::string_view rest = function.substr(found + source.size());
    std::size_t end = 0;
    for (int depth = 1; end < rest.size(); ++end) {
      depth += static_cast<int>(rest[end] == '<') - static_cast<int>(rest[end] == '>');
      if (depth == 0) break;
    }
    std::string_view name = absl::StripSuffix(absl::StripPrefix(rest.substr(0, end), "&"), " ");
    if (absl::StartsWith(name, "(") && absl::EndsWith(name, "))")) {
      name = name.substr(1, name.size() - 2);
    }
    return absl::StrContains(name, "(*)") ? "" : std::string(name);
  }
  return "";
}

struct Symbol {
  std::string line;  // Empty for a frame that is left out.
  bool is_kernel_thunk = false;
};

// Guards Symbolize's cache, and keeps FindSourcePlace to one thread at a time.
Mutex symbols_mutex;

Symbol LookUp(const Binary* binary, const void* address)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(symbols_mutex) {
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  const std::string unknown = absl::StrCat("0x", absl::Hex(at));
  if (binary == nullptr) return {unknown};
  // `at` is a return address. One byte back is inside the call instruction, and so on the call's
  // line.
  const SourcePlace place = FindSourcePlace(*binary, at - 1);
  const std::string_view file = WithoutBuildDirectory(place.file);
  if (IsOwnFunction(place.function) || IsOwnFile(file))
    return {InlinedKernel(place.function), true};
  if (place.function.empty()) return {unknown};
  return {place.line == 0 ? place.function : Concat(place.function, " at ", file, ":", place.line)};
}

}  // namespace

absl::Span<const void*> CaptureStack(absl::Span<const void*> frames) {
  const std::size_t written = boost::stacktrace::safe_dump_to(static_cast<void*>(frames.data()),
                                                              frames.size() * sizeof(void*));
  return frames.first(std::find(frames.begin(), frames.begin() + written, nullptr) -
                      frames.begin());
}

bool IsInSignalHandlerBelow(std::uintptr_t frame) noexcept {
  struct Search {
    std::uintptr_t frame;
    std::uintptr_t previous;
    bool found;
  } search{frame, UINTPTR_MAX, false};
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        Search& state = *static_cast<Search*>(data);
        int was_interrupted = 0;
        _Unwind_GetIPInfo(context, &was_interrupted);
        state.found = was_interrupted != 0;
        // A handler may have a stack of its own, so only a step across the frame ends the search.
        const std::uintptr_t here = _Unwind_GetCFA(context);
        const bool has_passed =
            std::exchange(state.previous, here) <= state.frame && state.frame < here;
        return state.found || has_passed ? _URC_END_OF_STACK : _URC_NO_REASON;
      },
      &search);
  return search.found;
}

std::vector<std::string> Symbolize(absl::Span<const void* const> frames,
                                   std::uintptr_t code_version) {
  const CancellationBlocked blocked;  // libbacktrace reads files, and cannot be unwound through.
  HoldAcrossForks<symbols_mutex>(ForkStage::kSymbols);
  const MutexLock lock(symbols_mutex);
  static absl::NoDestructor<support::HashMap<std::pair<const void*, std::uintptr_t>, Symbol>> cache;
  constexpr std::size_t kMaxCached = 1 << 18;
  if (cache->size() > kMaxCached) cache->clear();

  std::vector<std::string> lines;
  for (const void* address : frames) {
    auto found = cache->find({address, code_version});
    if (found == cache->end()) {
      Symbol looked_up = LookUp(FindBinary(address, code_version), address);
      found = cache->emplace(std::pair(address, code_version), std::move(looked_up)).first;
    }
    const Symbol& symbol = found->second;
    // If the kernel was not inlined, its own frame has just been listed, so its thunk is skipped.
    const bool listed =
        symbol.is_kernel_thunk && !lines.empty() && absl::StartsWith(lines.back(), symbol.line);
    if (!symbol.line.empty() && !listed) lines.push_back(symbol.line);
  }
  return lines;
}

}  // namespace keyway::support
