// What becomes of events that do not nest, with exact times.

#include <cstdint>
#include <utility>
#include <vector>

#include "keyway/tests/profiler_plugin/recorder/scripted_recording.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"

namespace {

using testing::ElementsAre;
using testing::Pair;

class DecoderTest : public testing::Test {
 protected:
  ScriptedRecording::Token Scope(const char* name) { return recording_.StartScope(thread_, name); }
  ScriptedRecording::Token Operator() { return recording_.StartOperator(thread_); }
  void End(ScriptedRecording::Token token) { recording_.End(thread_, token); }
  void Step() { recording_.Step(thread_, step_++); }

  static std::pair<std::int64_t, std::int64_t> Span(const kp::Profile& profile, const char* name) {
    return {EventNamed(profile, name).start_ns(), EventNamed(profile, name).end_ns()};
  }

  ScriptedRecording recording_;
  ScriptedRecording::Thread thread_ = recording_.AddThread();
  std::int64_t step_ = 0;
};

TEST_F(DecoderTest, TimesAreExactHoweverLongTheGaps) {
  constexpr std::int64_t kDay = std::int64_t{86'400} * 1'000'000'000;
  const auto outer = Scope("outer");
  recording_.Wait(kDay);
  End(Scope("inner"));
  recording_.Wait(kDay);
  End(outer);
  Scope("open");
  const kp::Profile profile = recording_.Snapshot();
  EXPECT_EQ(Outline(profile), "outer(inner) open+");
  EXPECT_THAT(Span(profile, "outer"), Pair(1, (2 * kDay) + 4));
  EXPECT_THAT(Span(profile, "inner"), Pair(kDay + 2, kDay + 3));
  EXPECT_THAT(Span(profile, "open"), Pair((2 * kDay) + 5, (2 * kDay) + 6));
}

TEST_F(DecoderTest, AScopeThatEndsEarlyLeavesItsChildrenToItsParent) {
  const auto outer = Scope("outer");
  const auto first = Scope("first");
  End(Operator());
  const auto second = Scope("second");
  End(first);
  End(second);
  End(outer);
  EXPECT_EQ(Outline(recording_.Snapshot()), "outer(leaf second) first~");
}

TEST_F(DecoderTest, AnOperatorKeepsItsPlaceWhenAScopeOutlivesIt) {
  const auto call = Operator();
  const auto request = Scope("request");
  End(call);
  End(Operator());
  End(request);
  const kp::Profile profile = recording_.Snapshot();
  EXPECT_EQ(Outline(profile), "leaf request~ leaf");
  EXPECT_THAT(Span(profile, "request"), Pair(2, 6));
  EXPECT_THAT(profile.warnings(), ElementsAre());
}

TEST_F(DecoderTest, OperatorsThatOverlapGetNoSelfTimeAndAWarning) {
  const auto first = Operator();
  const auto second = Operator();
  End(first);
  End(second);
  End(Operator());
  const kp::Profile profile = recording_.Snapshot();
  EXPECT_EQ(Outline(profile), "leaf~ leaf~ leaf");
  EXPECT_THAT(profile.warnings(), ElementsAre(Mentions("2 operator(s) overlapped")));
}

TEST_F(DecoderTest, StepsNestWhereverTheyEnd) {
  End(Scope("a"));
  Step();
  const auto epoch = Scope("epoch");
  End(Scope("b"));
  Step();
  End(Scope("c"));
  Step();
  End(epoch);
  End(Scope("d"));
  EXPECT_EQ(Outline(recording_.Snapshot()),
            "ProfilerStep#0(a) epoch(ProfilerStep#1(b) ProfilerStep#2(c)) ProfilerStep#3(d)");
}

// At this size, a decoder that is quadratic runs into the test's time limit.
TEST_F(DecoderTest, TakesVeryManyOverlappingScopesAndSteps) {
  std::vector<ScriptedRecording::Token> open(200'000);
  for (auto& token : open) {
    token = Scope("request");
    Step();
  }
  for (const auto token : open) End(token);
  EXPECT_EQ(recording_.Snapshot().events().size(), 2 * open.size());
}

}  // namespace
