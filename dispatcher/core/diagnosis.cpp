#include "keyway/dispatcher/core/diagnosis.h"

#include <algorithm>
#include <cstddef>
#include <deque>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/dispatch.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/registry.h"
#include "keyway/dispatcher/core/rules.h"
#include "keyway/dispatcher/core/type_check.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/key_guards.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_bits.h"
#include "keyway/dispatcher/keys/key_guard.h"
#include "keyway/dispatcher/keys/key_registry.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/keys/strings.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/source_location.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/support/concat.h"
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
  std::string sources;
  const auto add = [&sources](const std::string& source) {
    sources.append(sources.empty() ? "" : " and ").append(source);
  };
  for (std::size_t i = 0; i < arguments.size() && sources.empty(); ++i) {
    if (!arguments[i].keys().Has(key)) continue;
    add(support::Concat(ShowArgument(decision.entry(), i), " (",
                        Printable(arguments[i].type_name()), ")"));
  }
  if (const auto where = WhereIncluded(key)) add("the IncludeKeys guard at " + Show(*where));
  if (const auto where = WhereIncludedEverywhere(key)) add("IncludeEverywhere at " + Show(*where));
  if (sources.empty()) sources = "the keys given to Redispatch";
  return support::Concat(Show(key), " came from ", sources, ".");
}

std::string WhyNoKey(const Decision& decision, const Arguments& arguments) {
  if (!decision.wanted.empty()) {
    return support::Concat("Its keys ", Show(decision.wanted), " are all fallthroughs.");
  }
  if (!IsCall(decision.entrance)) return "It was redispatched with no key left.";
  const KeySet offered = IncludedKeys() | arguments.keys();
  if (const auto where = WhereExcluded(offered.Highest())) {
    return support::Concat("Its keys ", Show(offered), " are all excluded, ",
                           Show(offered.Highest()), " by the ExcludeKeys guard at ", Show(*where),
                           ".");
  }
  return "No argument carries a key, and none is included.";
}

// "add" for "nn::add.out"
std::string_view Stem(const Entry& entry) { return entry.name.substr(entry.name.rfind(':') + 1); }

// Looks for a kernel at `key` that was registered under a similar name, and so may have been meant
// for `entry`. Real operators often have similar names, so another defined operator is suggested
// only if it has the same signature and `entry` has no kernel at all. The caller must hold
// RegistryMutex().
std::string NearMiss(const std::deque<Entry>& entries, const Entry& entry, Key key) {
  for (const Entry& other : entries) {
    const bool is_defined = other.signature != nullptr;
    if (&other == &entry ||
        (is_defined && (other.signature != entry.signature || !entry.registrations.empty()))) {
      continue;
    }
    for (const Registration& r : other.registrations) {
      if (r.place.key != key.index() || IsFallthrough(r.kernel)) continue;
      if (EditDistance(other.full_name, entry.full_name) > 2 &&
          (is_defined || Stem(other) != Stem(entry))) {
        break;
      }
      return support::Concat("\n  Is ", Printable(other.full_name), " a misspelling? It has a ",
                             Show(*r.kernel), ".");
    }
  }
  return "";
}

// Lists the kernels that the operator does have, and suggests a cure. The caller must hold
// RegistryMutex().
std::string WhatThereIs(const Decision& decision) {
  const Registrations& list = decision.entry().registrations;
  const Key key = decision.keys.Highest();
  std::string served;
  const auto add_if_served = [&](Key at, Key backend) {
    const Kernel* const kernel = Newest(list, PlaceOf({at, backend}));
    if (kernel == nullptr || IsFallthrough(kernel)) return;
    served += support::Concat(served.empty() ? "" : ", ", Show(at));
    if (backend != Key()) served += support::Concat(" on ", Show(backend));
  };
  for (const Key at : KeySet::All()) {
    add_if_served(at, Key());
    for (const Key backend : KeySet::Backends()) add_if_served(at, backend);
  }
  const bool has_default = Newest(list, kDefaultPlace) != nullptr;
  const bool has_composite = Newest(list, kCompositePlace) != nullptr;
  if (served.empty() && !has_default && !has_composite) {
    return "It has no kernel at all. If a KEYWAY_LIBRARY block registers one, the linker may have "
           "dropped it:\n  set alwayslink = True on its cc_library, or use KEYWAY_LINK_LIBRARY.";
  }
  std::string cure = "Register a kernel, a fallback or a fallthrough for this key.";
  if (key.is_backend()) cure = "Register a kernel for this key, or a default kernel.";
  if (key == Key())
    cure = "Register a default kernel, or give it an argument with a backend, such as a device.";
  if (decision.fused != nullptr) {
    cure = support::Concat("The composite gives way to the ", Show(*decision.fused),
                           ", so that needs a kernel at this layer too.");
  }
  return support::Concat("It has kernels for {", served, "}",
                         has_default ? ", and a default kernel for backends" : "",
                         has_composite ? ", and a composite" : "", ".\n  ", cure);
}

std::string WhyNoKernel(const Decision& decision) {
  const Key key = decision.keys.Highest();
  const auto arguments = Access::Make<Arguments>(&decision.frame);
  const bool is_layer = !key.is_backend() && decision.backend != Key();
  const std::string problem =
      key == Key()
          ? support::Concat("for a call with no key.\n  ", WhyNoKey(decision, arguments))
          : support::Concat("at key ", Show(key), is_layer ? " on " + Show(decision.backend) : "",
                            ".\n  ", WhyThisKey(decision, arguments, key));
  const Registry::Locked registry;
  return support::Concat("keyway: ", Printable(decision.entry().full_name), " has no kernel ",
                         problem, "\n  ", WhatThereIs(decision),
                         NearMiss(registry->entries(), decision.entry(), key));
}

}  // namespace

std::string ShowArgument(const Entry& entry, std::size_t index) {
  const std::string_view name = entry.schema.ArgumentName(index);
  return support::Concat("argument ", index,
                         name.empty() ? "" : support::Concat(" '", Printable(name), "'"));
}

std::string Show(const Kernel& kernel) {
  static constexpr const char* kKinds[] = {"kernel", "default kernel", "composite", "fallback",
                                           "fallthrough"};
  return support::Concat(kKinds[static_cast<int>(kernel.kind)], " registered at ",
                         Show(kernel.where));
}

std::string Show(Place place) {
  if (place == kDefaultPlace) return "the default kernel";
  if (place == kCompositePlace) return "the composite";
  return support::Concat("key ", Show(KeyAt(place.key)),
                         place.backend == kNoKeyIndex ? "" : " on " + Show(KeyAt(place.backend)));
}

std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replace = diagonal + (c == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::optional<SourceLocation> WhereIncluded(Key key) {
  return IncludedKeys().Has(key) ? FindGuard(key, &KeyGuard::included) : std::nullopt;
}

std::optional<SourceLocation> WhereExcluded(Key key) {
  return ExcludedKeys().Has(key) ? FindGuard(key, &KeyGuard::excluded) : std::nullopt;
}

void FailNoKernel(const Decision& decision) {
  if (decision.declining == nullptr) throw Error(WhyNoKernel(decision));
  throw Error(support::Concat(
      "keyway: ", Printable(decision.entry().full_name), ": the ", Show(*decision.declining),
      " declined a call at key ", Show(decision.keys.Highest()),
      ", but hides nothing. Register a default kernel or a fallback for such calls."));
}

void FailNoKernelAfter(const Decision& decision, const Kernel& sender, Key from) {
  const std::string who = support::Concat(Show(from), "'s ", Show(sender));
  if (!from.is_backend() || !decision.keys.empty())
    throw Error(support::Concat(WhyNoKernel(decision), "\n  The call was sent here by ", who, "."));
  FailCall(decision.entry(),
           support::Concat(who,
                           " redispatched below the call's last key.\n  Name the backend that is "
                           "to run it, as in call.Redispatch({kCpu})."));
}

}  // namespace keyway::internal
