#include "keyway/tests/conformance/replay.h"

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "keyway/dispatcher/library.h"

namespace conformance {
namespace {

struct Tensor {
  keyway::KeySet keys;
};

}  // namespace
}  // namespace conformance

template <>
struct keyway::ArgTraits<conformance::Tensor> {
  static constexpr const char* kName = "Tensor";
  static KeySet Keys(const conformance::Tensor& t) { return t.keys; }
};

namespace conformance {
namespace {

using keyway::Key;
using keyway::KeySet;

std::vector<std::string> ran;
std::vector<bool> is_composite;  // For each step.

Key ParseKey(std::string_view name) {
  for (int i = 0; i < static_cast<int>(kKeyNames.size()); ++i) {
    if (name != kKeyNames[i]) continue;
    return i < 3 ? Key::Backend(i, kKeyNames[i]) : Key::Layer(i - 3, kKeyNames[i]);
  }
  throw keyway::Error(absl::StrCat("unknown key '", name, "'"));
}

KeySet ParseSet(std::string_view text) {
  KeySet keys;
  if (text == "-") return keys;
  for (const std::string_view name : absl::StrSplit(text, '+')) keys |= ParseKey(name);
  return keys;
}

keyway::KernelPlace ParsePlace(std::string_view text) {
  const auto [key, backend] =
      std::pair<std::string_view, std::string_view>(absl::StrSplit(text, '/'));
  return {ParseKey(key), backend.empty() ? Key() : ParseKey(backend)};
}

// Notes that a kernel ran, and returns whether it is to redispatch.
bool Note(std::size_t step, KeySet keys) {
  std::string set;
  for (const Key key : keys) absl::StrAppend(&set, set.empty() ? "" : "+", key.name());
  ran.push_back(absl::StrCat(step, "@", set.empty() ? "-" : set));
  return !keys.empty() && !keys.Highest().is_backend() && !is_composite[step];
}

template <class... Args>
const keyway::Op<void(const Args&...)> kOp{
    std::array{"c::op0", "c::op1", "c::op2", "c::op3"}[sizeof...(Args)]};

template <class... Args>
void Run(std::size_t step, KeySet keys, const Args&... args) {
  if (Note(step, keys)) kOp<Args...>.Redispatch(keys.Below(keys.Highest()), args...);
}

// Calls `use` with a kernel for this step. The first steps get stateless ones, which are jumped to
// on the fast path, and the rest stateful ones, which take the boxed path.
template <std::size_t kStep, class... Args, class Use>
void WithKernel(std::size_t step, Use use) {
  if constexpr (kStep == 8) {
    use([step](KeySet keys, const Args&... args) { Run(step, keys, args...); });
  } else if (step == kStep) {
    use([](KeySet keys, const Args&... args) { Run(kStep, keys, args...); });
  } else {
    WithKernel<kStep + 1, Args...>(step, use);
  }
}

template <class... Args>
void Register(std::string_view text, std::vector<keyway::Library>& libraries) {
  const auto [verb, object] =
      std::pair<std::string_view, std::string_view>(absl::StrSplit(text, ':'));
  const std::size_t step = libraries.size();
  keyway::Library& lib = libraries.emplace_back();
  const auto& op = kOp<Args...>;
  std::size_t undone = 0;
  is_composite.resize(step);
  is_composite.push_back(verb == "composite");
  if (verb == "kernel" || verb == "default" || verb == "composite") {
    WithKernel<0, Args...>(step, [&, verb = verb, object = object](auto kernel) {
      if (verb == "kernel") lib.Kernel(op, ParsePlace(object), kernel, keyway::kOverride);
      if (verb == "default") lib.Default(op, kernel, keyway::kOverride);
      if (verb == "composite") lib.Composite(op, ParseSet(object), kernel, keyway::kOverride);
    });
  } else if (verb == "fallthrough") {
    lib.Fallthrough(op, ParsePlace(object), keyway::kOverride);
  } else if (verb == "fallback") {
    const auto fallback = [step](keyway::BoxedCall& call) {
      if (Note(step, call.keys())) call.Redispatch();
    };
    lib.Fallback(ParsePlace(object), fallback, keyway::kOverride);
  } else if (verb == "fallback_fallthrough") {
    lib.Fallthrough(ParsePlace(object), keyway::kOverride);
  } else if (verb == "remove" && absl::SimpleAtoi(object, &undone) && undone < step) {
    libraries[undone] = {};
  } else {
    throw keyway::Error(absl::StrCat("unknown step '", text, "'"));
  }
}

std::string OutcomeOf(std::string_view error) {
  constexpr std::string_view kAtKey = "no kernel at key ";
  const std::size_t found = error.find(kAtKey);
  if (found != std::string_view::npos) {
    return absl::StrCat("error: ", error.substr(found, kAtKey.size() + 2));
  }
  return absl::StrContains(error, "with no key") ? "error: no kernel at key -" : std::string(error);
}

template <class... Args>
Result ReplayWith(const Case& test, const Args&... args) {
  keyway::Library names;
  for (const char* name : kKeyNames) names.Keys({ParseKey(name)});
  std::vector<keyway::Library> libraries;
  for (const std::string_view step : absl::StrSplit(test.steps, ' ', absl::SkipEmpty())) {
    Register<Args...>(step, libraries);
  }
  const keyway::IncludeKeys included(ParseSet(test.include));
  const keyway::ExcludeKeys excluded(ParseSet(test.exclude));
  ran.clear();
  std::string outcome = "ok";
  try {
    kOp<Args...>(args...);
  } catch (const keyway::Error& error) {
    outcome = OutcomeOf(error.what());
  }
  return {absl::StrJoin(ran, " "), outcome};
}

}  // namespace

Result Replay(const Case& test) {
  std::vector<Tensor> t;
  for (const std::string_view set : absl::StrSplit(test.args, ' ', absl::SkipEmpty())) {
    t.push_back({ParseSet(set)});
  }
  if (t.size() > 3) throw keyway::Error("a case may have at most three arguments");
  if (t.size() == 3) return ReplayWith(test, t[0], t[1], t[2]);
  if (t.size() == 2) return ReplayWith(test, t[0], t[1]);
  return t.size() == 1 ? ReplayWith(test, t[0]) : ReplayWith(test);
}

}  // namespace conformance
