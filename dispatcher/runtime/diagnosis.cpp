#include "keyway/dispatcher/runtime/diagnosis.h"

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/key_bits.h"
#include "keyway/dispatcher/internal/key_guard.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/key_guards.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/runtime/dispatch.h"
#include "keyway/dispatcher/runtime/entry.h"
#include "keyway/dispatcher/runtime/key_registry.h"
#include "keyway/dispatcher/runtime/strings.h"
#include "keyway/dispatcher/source_location.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

using support::Printable;

std::optional<SourceLocation> FindGuard(Key key, KeySet (KeyGuard::*changed)() const) {
  for (const KeyGuard* guard = thread_context.newest_guard; guard != nullptr;
       guard = guard->older()) {
    if ((guard->*changed)().Has(key)) return guard->where();
  }
  return std::nullopt;
}

std::string WhyThisKey(const Decision& decision, const Arguments& arguments, Key key) {
  std::vector<std::string> sources;
  for (std::size_t i = 0; i < arguments.size() && sources.empty(); ++i) {
    if (!arguments[i].keys().Has(key)) continue;
    sources.push_back(absl::StrCat(ShowArgument(decision.entry(), i), " (",
                                   Printable(arguments[i].type_name()), ")"));
  }
  if (const auto where = WhereIncluded(key)) {
    sources.push_back(absl::StrCat("the IncludeKeys guard at ", Show(*where)));
  }
  if (const auto where = WhereIncludedEverywhere(key)) {
    sources.push_back(absl::StrCat("IncludeEverywhere at ", Show(*where)));
  }
  if (sources.empty()) sources.emplace_back("the keys given to Redispatch");
  return absl::StrCat(Show(key), " came from ", absl::StrJoin(sources, " and "), ".");
}

std::string WhyNoKey(const Decision& decision, const Arguments& arguments) {
  if (!decision.wanted.empty()) {
    return absl::StrCat("Its keys ", Show(decision.wanted), " are all fallthroughs.");
  }
  if (decision.entrance == Entrance::kRedispatch) return "It was redispatched with no key left.";
  const KeySet offered = IncludedKeys() | arguments.keys();
  if (const auto where = WhereExcluded(offered.Highest())) {
    return absl::StrCat("Its keys ", Show(offered), " are all excluded, ", Show(offered.Highest()),
                        " by the ExcludeKeys guard at ", Show(*where), ".");
  }
  return "No argument carries a key, and none is included.";
}

std::string WhatThereIs(const Resolution& resolution, Key key) {
  KeySet served;
  for (const Key other : KeySet::All()) {
    const Kernel* const kernel = resolution[other.index()];
    if (kernel != nullptr && kernel->kind == Kernel::Kind::kKernel) served |= other;
  }
  const bool has_default = resolution[kNoKeyIndex] != nullptr;
  if (served.empty() && !has_default) {
    return "It has no kernel at all. If a KEYWAY_LIBRARY block registers one, the linker may have "
           "dropped it:\n  set alwayslink = True on its cc_library, or use KEYWAY_LINK_LIBRARY.";
  }
  const char* cure = "Register a kernel, a fallback or a fallthrough for this key.";
  if (key.is_backend()) cure = "Register a kernel for this key, or a default kernel.";
  if (key == Key()) cure = "Register a default kernel, or include a backend with IncludeKeys.";
  return absl::StrCat("It has kernels for ", Show(served),
                      has_default ? ", and a default kernel for backends" : "", ".\n  ", cure);
}

}  // namespace

std::string ShowArgument(const Entry& entry, std::size_t index) {
  const std::string_view name = entry.schema.ArgumentName(index);
  return absl::StrCat("argument ", index,
                      name.empty() ? "" : absl::StrCat(" '", Printable(name), "'"));
}

std::string Show(const Kernel& kernel) {
  static constexpr const char* kKinds[] = {"kernel", "default kernel", "fallback", "fallthrough"};
  return absl::StrCat(kKinds[static_cast<int>(kernel.kind)], " registered at ", Show(kernel.where));
}

std::optional<SourceLocation> WhereIncluded(Key key) {
  return IncludedKeys().Has(key) ? FindGuard(key, &KeyGuard::included) : std::nullopt;
}

std::optional<SourceLocation> WhereExcluded(Key key) {
  return ExcludedKeys().Has(key) ? FindGuard(key, &KeyGuard::excluded) : std::nullopt;
}

void FailNoKernel(const Decision& decision) {
  const Key key = decision.keys.Highest();
  const auto arguments = Access::Make<Arguments>(&decision.frame);
  const std::string name = Printable(decision.entry().full_name);
  const std::string problem = key == Key()
                                  ? absl::StrCat(name, " has no kernel for a call with no key.\n  ",
                                                 WhyNoKey(decision, arguments))
                                  : absl::StrCat(name, " has no kernel at key ", Show(key), ".\n  ",
                                                 WhyThisKey(decision, arguments, key));
  throw Error(absl::StrCat("keyway: ", problem, "\n  ", WhatThereIs(decision.resolution, key)));
}

}  // namespace keyway::internal
