// The recorder at its limits, which are made small here.

#include "keyway/profiler_plugin/recorder/recording.h"

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/recorder/arena.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/tests/profiler_plugin/recorder/scripted_recording.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"

namespace {

using kp::internal::arena_test_hooks;
using testing::ElementsAre;
using Thread = ScriptedRecording::Thread;

ScriptedRecording::Options Limits(std::size_t max_bytes, std::size_t ring_bytes = 0) {
  ScriptedRecording::Options options;
  options.max_bytes = max_bytes;
  options.ring_bytes = ring_bytes;
  return options;
}

void CallOperators(ScriptedRecording& recording, Thread thread, int count) {
  for (int i = 0; i < count; ++i) recording.End(thread, recording.StartOperator(thread));
}

class RecordingTest : public testing::Test {
 protected:
  void TearDown() override {
    arena_test_hooks.should_fail = nullptr;
    EXPECT_EQ(arena_test_hooks.blocks_in_use, 0U);
  }
};

TEST_F(RecordingTest, EventNumbersWrapRound) {
  ScriptedRecording::Options options = ScriptedRecording::Roomy();
  options.first_number = kp::internal::kNumberMask - 1;
  ScriptedRecording recording(options);
  const Thread thread = recording.AddThread();
  const auto outer = recording.StartScope(thread, "outer");
  const auto early = recording.StartScope(thread, "early");
  const auto moved = recording.StartScope(thread, "moved");
  const auto inner = recording.StartScope(thread, "inner");
  recording.End(thread, early);
  recording.End(recording.AddThread(), moved);
  recording.End(thread, inner);
  recording.End(thread, outer);
  EXPECT_EQ(Outline(recording.Snapshot()), "outer(inner) early~ moved~");
}

TEST_F(RecordingTest, LogNumbersAreUsedAgainButNeverShared) {
  ScriptedRecording::Options options = Limits(1 << 20, 4096);
  options.max_logs = 20;
  ScriptedRecording recording(options);
  const Thread lasting = recording.AddThread();
  const auto token = recording.StartScope(lasting, "lasting");
  for (int i = 0; i < 100; ++i) {
    const Thread thread = recording.AddThread();
    ASSERT_NE(thread, nullptr);
    ASSERT_NE(thread->token_prefix(), lasting->token_prefix());
    CallOperators(recording, thread, 1);
    recording.EndThread(thread);
  }
  recording.End(recording.AddThread(), token);
  const kp::Profile profile = recording.Snapshot();
  EXPECT_TRUE(EventNamed(profile, "lasting").finished());
  EXPECT_EQ(profile.events().size(), 1U + 16);
  EXPECT_THAT(profile.warnings(), ElementsAre(Mentions("84 event(s)", "last 16 threads")));
}

TEST_F(RecordingTest, RefusesOneLogTooMany) {
  ScriptedRecording::Options options = ScriptedRecording::Roomy();
  options.max_logs = 2;
  ScriptedRecording recording(options);
  EXPECT_NE(recording.AddThread(), nullptr);
  EXPECT_NE(recording.AddThread(), nullptr);
  EXPECT_EQ(recording.AddThread(), nullptr);
}

TEST_F(RecordingTest, WhatIsOpenAtTheCapStillGetsItsEnd) {
  ScriptedRecording recording(Limits(2000));
  const Thread thread = recording.AddThread();
  std::vector<ScriptedRecording::Token> open(1000);
  for (auto& token : open) token = recording.StartOperator(thread);
  for (; !open.empty(); open.pop_back()) recording.End(thread, open.back());
  const kp::Profile profile = recording.Snapshot();
  // A start takes four bytes.
  EXPECT_NEAR(static_cast<double>(profile.events().size()), 2000.0 / 4, 10);
  EXPECT_EQ(profile.events().size() + profile.dropped_events(), 1000U);
  for (const kp::KinetoEvent event : profile.events()) EXPECT_TRUE(event.finished());
  EXPECT_THAT(profile.warnings(), ElementsAre(Mentions("reached their cap", "max_bytes")));
}

TEST_F(RecordingTest, EndsOnOtherThreadsCountTowardsTheCap) {
  constexpr std::size_t kCap = 1 << 18;
  for (const std::size_t ring_bytes : {std::size_t{0}, kCap}) {
    ScriptedRecording recording(Limits(kCap, ring_bytes));
    const Thread starter = recording.AddThread();
    const Thread ender = recording.AddThread();
    for (int i = 0; i < 100'000; ++i) recording.End(ender, recording.StartOperator(starter));
    const kp::Profile profile = recording.Snapshot();
    EXPECT_THAT(36 * profile.events().size(),
                testing::AllOf(testing::Gt(kCap / 4), testing::Lt(2 * kCap)));
    EXPECT_EQ(profile.events().size() + profile.dropped_events(), 100'000U);
  }
}

TEST_F(RecordingTest, ThreadsShareACapWhicheverComesFirst) {
  constexpr std::size_t kCap = 1 << 18;
  constexpr int kThreads = 20;
  for (const std::size_t ring_bytes : {std::size_t{0}, kCap / 2}) {
    ScriptedRecording recording(Limits(kCap, ring_bytes));
    for (int i = 0; i < kThreads; ++i) CallOperators(recording, recording.AddThread(), 40'000);
    EXPECT_LE(recording.bytes(), kCap + (kThreads * 2048));
    const kp::Profile profile = recording.Snapshot();
    std::map<std::int64_t, std::size_t> kept;
    for (const kp::KinetoEvent event : profile.events()) ++kept[event.thread_id()];
    ASSERT_EQ(kept.size(), std::size_t{kThreads});
    for (const auto& [thread, count] : kept)
      EXPECT_GT(count, profile.events().size() / kThreads / 5);
    EXPECT_EQ(profile.events().size() + profile.dropped_events(), kThreads * 40'000U);
  }
}

TEST_F(RecordingTest, ARingCarriesWhatIsStillOpen) {
  ScriptedRecording recording(Limits(1 << 20, 4096));
  const Thread thread = recording.AddThread();
  recording.StartScope(thread, "open");
  const auto moved = recording.StartScope(thread, "moved");
  CallOperators(recording, thread, 10'000);
  recording.End(recording.AddThread(), moved);
  EXPECT_THAT(Outline(recording.Snapshot()),
              testing::MatchesRegex("open\\+\\((leaf ?)+\\) moved~"));
  EXPECT_LE(recording.bytes(), 4096 + sizeof(kp::internal::ForeignEnd));
}

TEST_F(RecordingTest, AFullRingReusesItsChunksWithoutTheLock) {
  ScriptedRecording recording(Limits(1 << 20, 4096));
  const Thread thread = recording.AddThread();
  recording.StartScope(thread, "open");
  CallOperators(recording, thread, 1000);
  {
    const kp::internal::RecorderLock lock;
    EXPECT_EQ(thread->TryReuseOldest(1), nullptr);
  }
  EXPECT_NE(thread->TryReuseOldest(1), nullptr);
  const kp::Profile profile = recording.Snapshot();
  EXPECT_THAT(Outline(profile), testing::MatchesRegex("open\\+\\((leaf ?)+\\)"));
  EXPECT_EQ(profile.events().size() + profile.dropped_events(), 1001U);
}

TEST_F(RecordingTest, ARecordThatCanNeverFitIsCounted) {
  ScriptedRecording recording(Limits(1 << 20, 4096));
  const Thread thread = recording.AddThread();
  EXPECT_EQ(recording.StartScope(thread, std::string(3000, 'x')), 0U);
  CallOperators(recording, thread, 1);
  EXPECT_EQ(Outline(recording.Snapshot()), "leaf");
  EXPECT_THAT(recording.Snapshot().warnings(), ElementsAre(Mentions("1 event(s)", "too large")));
}

TEST_F(RecordingTest, GoesOnWhenMemoryIsBack) {
  ScriptedRecording recording;
  const Thread thread = recording.AddThread();
  const auto outer = recording.StartScope(thread, "outer");
  arena_test_hooks.should_fail = [] { return true; };
  CallOperators(recording, thread, 1000);
  recording.End(thread, outer);
  arena_test_hooks.should_fail = nullptr;
  recording.End(thread, recording.StartScope(thread, "later"));
  const kp::Profile profile = recording.Snapshot();
  EXPECT_THAT(Outline(profile), testing::MatchesRegex("outer\\((leaf ?)+\\) later"));
  EXPECT_EQ(profile.events().size() + profile.dropped_events(), 1002U);
  EXPECT_THAT(profile.warnings(), ElementsAre(Mentions("no memory")));
}

}  // namespace
