// Plays random histories, and holds the profile to a simple model of what happened.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/recorder/arena.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/tests/profiler_plugin/recorder/scripted_recording.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"

namespace {

using Thread = ScriptedRecording::Thread;

bool IsStep(kp::KinetoEvent event) { return absl::StartsWith(event.name(), "ProfilerStep#"); }

// A scope, as it really was. Its name is its index.
struct Truth {
  std::int64_t thread_id;
  ScriptedRecording::Token token;
  std::int64_t start_ns;
  std::optional<std::int64_t> end_ns;
  bool has_moved = false;  // Whether it ended on another thread.
};

class History {
 public:
  History(unsigned seed, const ScriptedRecording::Options& options, bool with_steps)
      : random_(seed), recording_(options), with_steps_(with_steps) {
    for (Thread& thread : threads_) thread = recording_.AddThread();
    for (int i = 0; i < 1500; ++i) Move();
    profile_ = recording_.Snapshot();
  }

  // Whatever was lost, what is kept is true, and makes a proper tree.
  void CheckWhatWasKept() const {
    std::size_t kept = 0;
    for (const kp::KinetoEvent event : profile_.events()) {
      CheckChildren(event);
      if (IsStep(event)) continue;
      ++kept;
      const Truth& truth = TruthOf(event);
      EXPECT_EQ(event.thread_id(), truth.thread_id);
      EXPECT_EQ(event.finished(), truth.end_ns.has_value());
      // An event that began before a ring's oldest record is cut to that.
      EXPECT_GE(event.start_ns(), truth.start_ns);
      EXPECT_EQ(event.end_ns(),
                std::max(event.start_ns(), truth.end_ns.value_or(recording_.now())));
    }
    if (!with_steps_) {
      EXPECT_EQ(kept + profile_.dropped_events(), truths_.size());
    }
    EXPECT_EQ(profile_.warnings().empty(), profile_.dropped_events() == 0);
  }

  void CheckThatAllWasKept() const {
    std::size_t kept = 0;
    for (const kp::KinetoEvent event : profile_.events()) {
      if (IsStep(event)) continue;
      ++kept;
      const Truth& truth = TruthOf(event);
      EXPECT_EQ(event.start_ns(), truth.start_ns);
      EXPECT_EQ(event.is_async(), IsAsync(truth)) << event.name();
      std::optional<kp::KinetoEvent> parent = event.parent();
      if (parent && IsStep(*parent)) parent = parent->parent();
      EXPECT_EQ(parent ? &TruthOf(*parent) : nullptr, ParentOf(truth)) << event.name();
    }
    EXPECT_EQ(kept, truths_.size());
  }

  bool has_losses() const { return profile_.dropped_events() > 0; }

 private:
  std::size_t Below(std::size_t limit) { return random_() % limit; }

  void Move() {
    const std::size_t who = Below(threads_.size());
    std::vector<std::size_t>& open = open_[who];
    const std::size_t roll = Below(100);
    if (Below(200) == 0) recording_.Wait(std::uint64_t{1} << Below(40));
    if (roll < 48 && open.size() < 12) {
      const auto token = recording_.StartScope(threads_[who], absl::StrCat(truths_.size()));
      open.push_back(truths_.size());
      truths_.push_back({threads_[who]->thread.id, token, recording_.now(), std::nullopt});
    } else if (roll < 96 && !open.empty()) {
      // Most end in order, some out of order, and some on another thread.
      const auto ending = roll < 88 ? open.end() - 1 : open.begin() + Below(open.size());
      const Thread ender = threads_[roll < 93 ? who : Below(threads_.size())];
      Truth& truth = truths_[*ending];
      recording_.End(ender, truth.token);
      truth.end_ns = recording_.now();
      truth.has_moved = ender->thread.id != truth.thread_id;
      open.erase(ending);
    } else if (roll == 99) {
      recording_.EndThread(threads_[who]);
      threads_[who] = recording_.AddThread();  // It inherits the scopes that are open.
    } else if (roll >= 96 && with_steps_) {
      recording_.Step(threads_[who], step_++);
    }
  }

  const Truth& TruthOf(kp::KinetoEvent event) const {
    return truths_.at(std::stoul(std::string(event.name())));
  }

  static bool IsOpenAt(const Truth& truth, std::int64_t ns) {
    return truth.start_ns < ns && truth.end_ns.value_or(INT64_MAX) > ns;
  }

  // It is async if it moved, or if it ended while a later scope of its thread was open.
  bool IsAsync(const Truth& truth) const {
    if (truth.has_moved || !truth.end_ns) return truth.has_moved;
    return std::any_of(&truth + 1, truths_.data() + truths_.size(), [&](const Truth& later) {
      return later.thread_id == truth.thread_id && !later.has_moved &&
             IsOpenAt(later, *truth.end_ns);
    });
  }

  const Truth* ParentOf(const Truth& truth) const {
    if (IsAsync(truth)) return nullptr;
    for (const Truth* earlier = &truth; earlier != truths_.data();) {
      --earlier;
      if (earlier->thread_id == truth.thread_id && IsOpenAt(*earlier, truth.start_ns) &&
          !IsAsync(*earlier))
        return earlier;
    }
    return nullptr;
  }

  static void CheckChildren(kp::KinetoEvent event) {
    std::int64_t free_from = event.start_ns();
    for (const kp::KinetoEvent child : event.children()) {
      EXPECT_EQ(child.thread_id(), event.thread_id());
      EXPECT_GE(child.start_ns(), free_from) << child.name() << " in " << event.name();
      free_from = child.end_ns();
    }
    EXPECT_LE(free_from, event.end_ns()) << event.name();
  }

  std::mt19937 random_;
  ScriptedRecording recording_;
  const bool with_steps_;
  std::vector<Thread> threads_{3};
  std::map<std::size_t, std::vector<std::size_t>> open_;
  std::vector<Truth> truths_;
  std::int64_t step_ = 0;
  kp::Profile profile_;
};

// Each seed also picks steps or none, and whether event numbers wrap round.
template <class Check>
void ForEachHistory(std::size_t max_bytes, std::size_t ring_bytes, Check check) {
  for (unsigned seed = 0; seed < 60 && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    ScriptedRecording::Options options;
    options.max_bytes = max_bytes;
    options.ring_bytes = ring_bytes;
    options.first_number = seed % 3 == 0 ? kp::internal::kNumberMask - seed : 0;
    check(History(seed, options, seed % 2 == 0));
  }
  EXPECT_EQ(kp::internal::arena_test_hooks.blocks_in_use, 0U);
}

TEST(HistoryTest, ASessionKeepsEverything) {
  ForEachHistory(1 << 30, 0, [](const History& history) {
    history.CheckWhatWasKept();
    history.CheckThatAllWasKept();
  });
}

TEST(HistoryTest, CapsAndRingsKeepOnlyWhatIsTrueAndCountTheRest) {
  for (const auto& [max_bytes, ring_bytes] : {std::pair(8000, 0), {1 << 20, 512}, {4000, 2048}}) {
    SCOPED_TRACE(absl::StrCat("cap ", max_bytes, ", ring ", ring_bytes));
    int with_losses = 0;
    ForEachHistory(max_bytes, ring_bytes, [&](const History& history) {
      history.CheckWhatWasKept();
      with_losses += history.has_losses() ? 1 : 0;
    });
    EXPECT_GT(with_losses, 30);
  }
}

}  // namespace
