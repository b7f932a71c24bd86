#include "keyway/support/stack_trace.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "boost/stacktrace/frame.hpp"
#include "boost/stacktrace/safe_dump_to.hpp"
#include "keyway/support/fork_handlers.h"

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
    return absl::StartsWith(file, absl::StrCat(root, part)) ||
           (absl::StrContains(file, "_virtual_includes/") &&
            absl::StrContains(file, absl::StrCat("/keyway/", part)));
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

// A kernel that was inlined into its table entry has no frame, but the entry's name holds its name.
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
  bool is_table_entry = false;
};

Symbol LookUp(const void* address) {
  // One byte back is still inside the call, and so on its line.
  const boost::stacktrace::frame frame(static_cast<const char*>(address) - 1);
  const std::string function = frame.name();
  const std::string path = frame.source_file();
  const std::string_view file = WithoutBuildDirectory(path);
  if (IsOwnFunction(function) || IsOwnFile(file)) return {InlinedKernel(function), true};
  if (function.empty()) return {absl::StrCat("0x", absl::Hex(address))};
  const std::size_t line = frame.source_line();
  return {line == 0 ? function : absl::StrCat(function, " at ", file, ":", line)};
}

}  // namespace

absl::Span<const void*> CaptureStack(absl::Span<const void*> frames) {
  const std::size_t written = boost::stacktrace::safe_dump_to(static_cast<void*>(frames.data()),
                                                              frames.size() * sizeof(void*));
  return frames.first(std::find(frames.begin(), frames.begin() + written, nullptr) -
                      frames.begin());
}

std::vector<std::string> Symbolize(absl::Span<const void* const> frames) {
  static std::mutex mutex;  // Also guards libbacktrace, whose one state is not thread-safe.
  static constexpr ForkHandlers kHandlers = {[] { mutex.lock(); }, [] { mutex.unlock(); },
                                             [] { mutex.unlock(); }};
  SetForkHandlers(ForkStage::kSymbols, kHandlers);
  static absl::NoDestructor<absl::flat_hash_map<const void*, Symbol>> cache;
  const std::scoped_lock lock(mutex);

  std::vector<std::string> lines;
  for (const void* address : frames) {
    auto found = cache->find(address);
    if (found == cache->end()) found = cache->emplace(address, LookUp(address)).first;
    const Symbol& symbol = found->second;
    // A kernel that does have a frame of its own has just been listed.
    const bool listed =
        symbol.is_table_entry && !lines.empty() && absl::StartsWith(lines.back(), symbol.line);
    if (!symbol.line.empty() && !listed) lines.push_back(symbol.line);
  }
  return lines;
}

}  // namespace keyway::support
