// Compares the dispatcher, on random cases, with the five rules written out as plainly as can be.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "keyway/tests/conformance/replay.h"

namespace {

using conformance::kKeyNames;

constexpr int kBackends = 3;
constexpr int kNoKey = -1;

struct Step {
  std::string verb;
  int key;
  bool live;
};

std::string SetText(unsigned set) {
  std::vector<std::string> names;
  for (int key = 6; key >= 0; --key) {
    if ((set >> key & 1U) != 0) names.emplace_back(kKeyNames[key]);
  }
  return names.empty() ? "-" : absl::StrJoin(names, "+");
}

std::optional<std::size_t> Newest(const std::vector<Step>& steps, int key,
                                  const std::vector<std::string>& verbs) {
  for (std::size_t i = steps.size(); i-- > 0;) {
    const bool listed = std::count(verbs.begin(), verbs.end(), steps[i].verb) > 0;
    if (steps[i].live && steps[i].key == key && listed) return i;
  }
  return std::nullopt;
}

std::optional<std::size_t> EntryFor(const std::vector<Step>& steps, int key) {
  auto entry = Newest(steps, key, {"kernel", "fallthrough"});
  if (!entry && key < kBackends) entry = Newest(steps, kNoKey, {"default"});
  return entry ? entry : Newest(steps, key, {"fallback", "fallback_fallthrough"});
}

conformance::Result Model(const std::vector<Step>& steps, unsigned keys) {
  for (int key = 0; key < 7; ++key) {
    const auto entry = EntryFor(steps, key);
    if (entry && steps[*entry].verb.find("fallthrough") != std::string::npos) keys &= ~(1U << key);
  }
  std::vector<std::string> ran;
  for (int key = 6;; --key) {
    if (key != kNoKey && (keys >> key & 1U) == 0) continue;
    const auto entry = EntryFor(steps, key);
    if (!entry) {
      return {absl::StrJoin(ran, " "),
              absl::StrCat("error: no kernel at key ", key == kNoKey ? "-" : kKeyNames[key])};
    }
    ran.push_back(absl::StrCat(*entry, "@", SetText(keys)));
    if (key < kBackends) return {absl::StrJoin(ran, " "), "ok"};
    keys &= ~(1U << key);
  }
}

TEST(ModelTest, AgreesOnRandomCases) {
  const char* const verbs[] = {
      "kernel",   "kernel",  "kernel", "fallthrough", "fallback_fallthrough",
      "fallback", "default", "remove"};
  std::mt19937 random(20261);
  const auto sparse_set = [&] {
    const auto half = random();
    return static_cast<unsigned>(half & random() & 127U);
  };
  int succeeded = 0;
  for (int round = 0; round < 2000; ++round) {
    conformance::Case test;
    std::vector<Step> steps;
    for (auto count = random() % 25; count > 0; --count) {
      Step step{verbs[random() % (steps.empty() ? 7 : 8)], static_cast<int>(random() % 7), true};
      std::string object = absl::StrCat(":", kKeyNames[step.key]);
      if (step.verb == "default") step.key = kNoKey, object = "";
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
    succeeded += actual.outcome == "ok" ? 1 : 0;
  }
  EXPECT_GT(succeeded, 500);
  EXPECT_LT(succeeded, 1800);
}

}  // namespace
