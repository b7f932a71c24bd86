// Compares the dispatcher, on random cases, with the five rules written out as plainly as can be.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "keyway/dispatcher/dispatch_trace.h"
#include "keyway/tests/conformance/replay.h"

namespace {

using conformance::kKeyNames;

constexpr int kBackends = 3;
constexpr int kNoKey = -1;

struct Step {
  std::string verb;
  int key;
  int backend = kNoKey;
  unsigned layers = 0;  // Of a composite.
  bool live = true;
};

std::string SetText(unsigned set) {
  std::vector<std::string> names;
  for (int key = 6; key >= 0; --key) {
    if ((set >> key & 1U) != 0) names.emplace_back(kKeyNames[key]);
  }
  return names.empty() ? "-" : absl::StrJoin(names, "+");
}

using Entry = std::optional<std::size_t>;

Entry Newest(const std::vector<Step>& steps, int key, int backend,
             const std::vector<std::string>& verbs) {
  for (std::size_t i = steps.size(); i-- > 0;) {
    const bool listed = std::count(verbs.begin(), verbs.end(), steps[i].verb) > 0;
    if (steps[i].live && steps[i].key == key && steps[i].backend == backend && listed) return i;
  }
  return std::nullopt;
}

Entry EntryFor(const std::vector<Step>& steps, int key, int backend) {
  const auto own = [&](int at, int on) { return Newest(steps, at, on, {"kernel", "fallthrough"}); };
  const auto fallback = [&](int on) {
    return Newest(steps, key, on, {"fallback", "fallback_fallthrough"});
  };
  const Entry default_kernel = Newest(steps, kNoKey, kNoKey, {"default"});
  const Entry composite = Newest(steps, kNoKey, kNoKey, {"composite"});
  std::vector<Entry> order = {own(key, kNoKey), default_kernel, composite, fallback(kNoKey)};
  if (key >= kBackends) {
    const bool serves = composite && (steps[*composite].layers >> key & 1U) != 0 &&
                        !default_kernel && !own(backend, kNoKey);
    const bool any = backend != kNoKey;
    order = {any ? own(key, backend) : Entry(), serves ? composite : Entry(), own(key, kNoKey),
             any ? fallback(backend) : Entry(), fallback(kNoKey)};
  }
  for (const Entry& entry : order) {
    if (entry) return entry;
  }
  return std::nullopt;
}

conformance::Result Model(const std::vector<Step>& steps, unsigned keys) {
  int backend = kNoKey;
  for (int key = 0; key < 7; ++key) {
    const Entry entry = EntryFor(steps, key, backend);
    if (entry && steps[*entry].verb.find("fallthrough") != std::string::npos) keys &= ~(1U << key);
    if (key < kBackends && (keys >> key & 1U) != 0) backend = key;
  }
  std::vector<std::string> ran;
  for (int key = 6;; --key) {
    if (key != kNoKey && (keys >> key & 1U) == 0) continue;
    const Entry entry = EntryFor(steps, key, backend);
    if (!entry) {
      return {absl::StrJoin(ran, " "),
              absl::StrCat("error: no kernel at key ", key == kNoKey ? "-" : kKeyNames[key])};
    }
    ran.push_back(absl::StrCat(*entry, "@", SetText(keys)));
    if (key < kBackends || steps[*entry].verb == "composite")
      return {absl::StrJoin(ran, " "), "ok"};
    keys &= ~(1U << key);
  }
}

TEST(ModelTest, AgreesOnRandomCases) {
  const char* const verbs[] = {
      "kernel",   "kernel",  "kernel",    "fallthrough", "fallback_fallthrough",
      "fallback", "default", "composite", "remove"};
  std::mt19937 random(20261);
  const auto sparse_set = [&] {
    const auto half = random();
    return static_cast<unsigned>(half & random() & 127U);
  };
  int succeeded = 0;
  for (int round = 0; round < 4000; ++round) {
    conformance::Case test;
    std::vector<Step> steps;
    for (auto count = random() % 25; count > 0; --count) {
      Step step{verbs[random() % (steps.empty() ? 8 : 9)], static_cast<int>(random() % 7)};
      std::string object = absl::StrCat(":", kKeyNames[step.key]);
      if (step.verb == "default") {
        step.key = kNoKey;
        object = "";
      } else if (step.verb == "composite") {
        step.key = kNoKey;
        step.layers = static_cast<unsigned>(random() % 16) << kBackends;
        object = ":" + SetText(step.layers);
      } else if (step.key >= kBackends && round % 4 != 0 && random() % 2 == 0) {
        step.backend = static_cast<int>(random() % kBackends);
        absl::StrAppend(&object, "/", kKeyNames[step.backend]);
      }
      if (step.verb == "remove") {
        const std::size_t undone = random() % steps.size();
        steps[undone].live = false;
        object = absl::StrCat(":", undone);
      }
      absl::StrAppend(&test.steps, step.verb, object, " ");
      steps.push_back(step);
    }
    unsigned keys = sparse_set();
    test.include = SetText(keys);
    for (auto count = random() % 4; count > 0; --count) {
      const unsigned argument = sparse_set();
      keys |= argument;
      absl::StrAppend(&test.args, SetText(argument), " ");
    }
    const unsigned excluded = sparse_set();
    test.exclude = SetText(excluded);

    const conformance::Result expected = Model(steps, keys & ~excluded);
    const conformance::Result actual = conformance::Replay(test);
    ASSERT_EQ(actual.ran + " " + actual.outcome, expected.ran + " " + expected.outcome)
        << test.steps << "| " << test.args << "| " << test.include << " | " << test.exclude;
    if (round % 16 == 1) {
      // Under a trace the tables are empty, and each step is decided from the registrations.
      const keyway::ScopedDispatchTrace trace("1", [](std::string_view /*text*/) {});
      ASSERT_EQ(conformance::Replay(test).ran, expected.ran) << test.steps;
    }
    succeeded += actual.outcome == "ok" ? 1 : 0;
  }
  EXPECT_GT(succeeded, 1000);
  EXPECT_LT(succeeded, 3600);
}

}  // namespace
