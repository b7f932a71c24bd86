// Who holds the peak of memory, what leaks, and why it ran out.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/growth.h"
#include "keyway/support/address_table.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using kp::MemoryRole;
using testing::ElementsAre;
using testing::Pair;

// Memory that is only reported.
class Block {
 public:
  explicit Block(std::int64_t bytes, const keyway::StackFrame* stack = nullptr) : bytes_(bytes) {
    kp::ReportAllocation(this, bytes, kp::kHost, {total += bytes, -1, stack});
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { kp::ReportFree(this, bytes_, kp::kHost, {total -= bytes_}); }

  static inline std::int64_t total = 0;

 private:
  const std::int64_t bytes_;
};

kp::Options WithMemory() {
  kp::Options options;
  options.profile_memory = true;
  return options;
}

template <class Key>
std::map<Key, std::int64_t> PeakBy(Key kp::MemoryUse::Holder::* key, const kp::MemoryUse& use) {
  std::map<Key, std::int64_t> parts;
  for (const kp::MemoryUse::Holder& each : use.holders) parts[each.*key] += each.bytes;
  return parts;
}

TEST(MemoryTest, TheTableOfAddressesIsAMap) {
  std::mt19937 random(1);
  keyway::support::AddressTable<int> table;
  std::map<std::uint64_t, int> model;
  for (int i = 0; i < 100'000; ++i) {
    const std::uint64_t key = 64 * (1 + (random() % (i < 50'000 ? 60 : 5000)));
    if (int value = 0; random() % 2 == 0) {
      ASSERT_TRUE(table.Put(key, model[key] = i));
    } else if (table.Take(key, value)) {
      ASSERT_EQ(value, model.at(key));
      model.erase(key);
    }
    ASSERT_EQ(table.size(), model.size());
    ASSERT_EQ(table.Find(key) != nullptr, model.count(key) == 1);
  }
}

TEST(MemoryTest, OnlyWhatGoesOnGrowingIsGrowth) {
  for (const int steps : {9, 20, 100, 10'000}) {
    const auto growth_of = [steps](const std::function<int(int)>& value) {
      kp::internal::Growth growth;
      for (int step = 1; step <= steps; ++step) growth.Add(step, value(step));
      return growth.PerStep();
    };
    SCOPED_TRACE(steps);
    EXPECT_EQ(growth_of([](int step) { return 7 * step; }), 7);
    EXPECT_EQ(growth_of([](int step) { return (7 * step) + (step > 1 ? 100'000 : 0); }), 7);
    EXPECT_EQ(growth_of([=](int step) { return step < steps ? 7 * step : 0; }), 7)
        << "freed at the end";
    EXPECT_EQ(growth_of([](int /*step*/) { return 5; }), 0);
    for (const int tenths : {1, 5, 7})
      EXPECT_EQ(growth_of([=](int step) { return std::min(step, steps * tenths / 10); }), 0)
          << "a cache";
    for (const int epochs : {2, 3, 4})
      EXPECT_EQ(growth_of([=](int step) { return (step - 1) % (steps / epochs); }), 0) << "epochs";
  }
}

TEST(MemoryTest, TheCounterThatAViewerDrawsFollowsTheTotal) {
  kp::Session session(WithMemory());
  {
    const Block weights(1000);
    static_cast<void>(Block(500));
    static_cast<void>(Block(1));
  }
  std::vector<double> values;
  const kp::Profile profile = session.Stop();
  for (const kp::CounterSample& each : profile.counters()) values.push_back(each.value);
  EXPECT_THAT(values, testing::IsSupersetOf({1000, 1500, 1000, 0}));
}

// Each block's size is a digit of its own, so a sum shows which are in it.
void Train(kp::Session& session, int steps, const std::function<void()>& after_each = [] {}) {
  std::optional<Block> weights, data, state, gradient, saved;
  {
    const keyway::Scope scope("parameters");
    weights.emplace(1);
  }
  data.emplace(10);
  for (int step = 0; step < steps; ++step) {
    {
      const keyway::Scope model("model");
      const keyway::Scope layer("layer");
      run([&] { saved.emplace(100); });
    }
    {
      const keyway::Scope scope("backward");
      gradient.emplace(1000);
      run([] { const Block scratch(10'000); });
      saved.reset();
    }
    {
      const keyway::Scope scope("optimizer");
      if (!state) state.emplace(100'000);
    }
    gradient.reset();
    after_each();
    session.Step();
  }
}

TEST(MemoryTest, ThePeakHasItsRolesInAProfileAndInEachKindOfFile) {
  const Block before(1'000'000);
  kp::Session session(WithMemory());
  Train(session, 10);
  std::vector<kp::Profile> profiles = {session.Stop()};
  for (const char* name : {"t.json", "t.pftrace"}) {
    kp::ExportChromeTrace(profiles[0], TempPath(name));
    profiles.push_back(kp::ReadChromeTrace(TempPath(name)));
  }
  for (const kp::Profile& profile : profiles) {
    const kp::Explanation explanation = kp::Explain(profile);
    ASSERT_EQ(explanation.memory.size(), 1U);
    const kp::MemoryUse& use = explanation.memory[0];
    EXPECT_EQ(use.peak, 1'111'111);
    EXPECT_EQ(use.peak_step, 1);
    EXPECT_EQ(use.peak_cause, "run in backward");
    EXPECT_THAT(
        PeakBy(&kp::MemoryUse::Holder::role, use),
        ElementsAre(Pair(MemoryRole::kEarlier, 1'000'000), Pair(MemoryRole::kParameters, 1),
                    Pair(MemoryRole::kGradients, 1000), Pair(MemoryRole::kOptimizerState, 100'000),
                    Pair(MemoryRole::kSavedActivations, 100),
                    Pair(MemoryRole::kTemporaries, 10'000), Pair(MemoryRole::kLongLived, 10)));
    EXPECT_EQ(PeakBy(&kp::MemoryUse::Holder::module, use)["model.layer"], 100);
    EXPECT_EQ(use.growth_per_step, 0);
    EXPECT_THAT(kp::FormatExplanation(explanation),
                Mentions("Peak memory on CPU: 1.06 MiB", "97.7 KiB optimizer state"));
  }
}

TEST(MemoryTest, ThePeakAndItsHistoryAreThoseOfAModel) {
  static constexpr keyway::StackFrame kLines[] = {
      {"a.py(1): f", nullptr}, {"a.py(2): f", nullptr}, {"a.py(3): f", nullptr}};
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    std::vector<std::optional<Block>> blocks(40);
    std::vector<std::pair<std::string, std::int64_t>> owners(blocks.size());
    std::map<std::string, std::int64_t> live, at_peak;
    std::optional<kp::Session> session;
    std::int64_t peak = 0;
    for (int i = 0; i < 400; ++i) {
      if (i == 50) session.emplace(WithMemory());
      const std::size_t which = random() % blocks.size();
      auto& [line, bytes] = owners[which];
      if (blocks[which] && i != 50) {
        blocks[which].reset();
        live[line] -= bytes;
        if (live[line] == 0) live.erase(line);
      } else if (!blocks[which]) {
        const keyway::StackFrame* const frame = &kLines[random() % 3];
        owners[which] = {session ? frame->text : "", 1 + (random() % 1000)};
        run([&] { blocks[which].emplace(owners[which].second, frame); });
        live[line] += bytes;
      } else {
        continue;
      }
      if (session && Block::total > peak) peak = Block::total, at_peak = live;
    }
    const kp::MemoryUse use = kp::Explain(session->Stop()).memory.at(0);
    EXPECT_EQ(use.peak, peak);
    EXPECT_EQ(PeakBy(&kp::MemoryUse::Holder::line, use), at_peak);
    const auto highest =
        std::max_element(use.history.begin(), use.history.end(),
                         [](const auto& a, const auto& b) { return a.allocated < b.allocated; });
    EXPECT_EQ(highest->allocated, peak);
    for (std::size_t i = 0; i < use.history_lines.size(); ++i)
      EXPECT_EQ(highest->by_line[i], at_peak[use.history_lines[i]]);
  }
}

TEST(MemoryTest, ALeakIsNamedBesideALargerCache) {
  std::vector<std::optional<Block>> kept(200);
  for (const bool leaks : {false, true}) {
    kp::Session session(WithMemory());
    std::size_t step = 0;
    Train(session, 70, [&] {
      if (const keyway::Scope scope("cache"); step < 30) kept[step].emplace(1 << 20);
      if (const keyway::Scope scope("log"); leaks) kept[100 + step].emplace(5000);
      ++step;
    });
    std::vector<std::string> found;
    const kp::Explanation explanation = kp::Explain(session.Stop());
    for (const kp::Finding& each : explanation.findings) {
      if (each.kind == "leak") found.push_back(each.location);
    }
    EXPECT_EQ(found, std::vector<std::string>(leaks ? 1 : 0, "log"));
    EXPECT_EQ(explanation.memory.at(0).growth_per_step, leaks ? 5000 : 0);
    for (std::optional<Block>& each : kept) each.reset();
  }
}

TEST(MemoryTest, WhatIsFreedBetweenCyclesIsNoLeak) {
  kp::Options options = WithMemory();
  options.schedule = kp::Schedule{1, 0, 1};
  kp::Session session(options);
  std::vector<std::optional<Block>> blocks(41);
  std::size_t step = 0;
  Train(session, 40, [&] {
    blocks[step].reset();
    blocks[++step].emplace(1 << 20);
  });
  const kp::MemoryUse use = kp::Explain(session.Stop()).memory.at(0);
  EXPECT_EQ(use.growth_per_step, 0);
  EXPECT_LT(use.peak, 2 << 20);
}

TEST(MemoryTest, AFailureSaysWhatWasAskedForAndWhoHoldsTheRest) {
  static constexpr keyway::StackFrame kLine{"a.py(7): \x1b[2Jf", nullptr};
  testing::internal::CaptureStderr();
  kp::ReportOutOfMemory(1);
  kp::Session session(WithMemory());
  {
    const Block gone(1 << 30);
  }
  std::optional<Block> held;
  {
    const keyway::Scope scope("cache");
    held.emplace(3 << 20);
  }
  for (int i = 0; i < 2; ++i)
    run([] { kp::ReportOutOfMemory(std::size_t{5} << 30, kp::kHost, {-1, -1, &kLine}); });
  EXPECT_THAT(
      Lines(testing::internal::GetCapturedStderr()),
      ElementsAre(Mentions("Out of memory on CPU: 5 GiB was asked for by run in a.py(7): \\"),
                  Mentions("already 3 MiB"), Mentions("By line"), Mentions("3 MiB cache")));
  EXPECT_EQ(kp::Explain(session.Stop()).memory.at(0).failed_bytes, std::int64_t{5} << 30);
}

TEST(MemoryTest, AStreamStillSaysWhatWasAskedFor) {
  static constexpr keyway::StackFrame kLine{"a.py(8): g", nullptr};
  kp::Options options = WithMemory();
  options.stream_to = TempPath("failed.pftrace");
  const kp::Session session(options);
  testing::internal::CaptureStderr();
  kp::ReportOutOfMemory(2048, 1, {1024, -1, &kLine});
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              Mentions("CUDA 1: 2 KiB was asked for by a.py(8): g", "already 1 KiB"));
}

TEST(MemoryTest, KinetosTotalsAndFailuresAreRead) {
  const auto instant = [](const char* name, int us, int address, int bytes, int total) {
    return absl::StrCat(R"({"ph":"i","cat":"cpu_instant_event","pid":9,"tid":1,"name":")", name,
                        R"(","ts":)", us,
                        R"(,"args":{"Device Type":1,"Device Id":2,"Total Reserved":8000,"Addr":)",
                        address, R"(,"Bytes":)", bytes, R"(,"Total Allocated":)", total, "}}");
  };
  const kp::Explanation explanation = kp::Explain(ReadText(
      TraceOf({OpSlice("aten::mm", 0, 10), instant("[memory]", 1, 64, 100, 5100),
               instant("[memory]", 1, 128, 20, 5120), instant("[memory]", 2, 512, -1000, 4120),
               OpSlice("aten::cat", 20, 10), instant("[OutOfMemory]", 21, 0, 9000, 4120)})));
  const kp::MemoryUse& use = explanation.memory.at(0);
  EXPECT_EQ(use.device, "CUDA 2");
  EXPECT_EQ(use.peak, 5120);
  EXPECT_EQ(use.reserved_at_peak, 8000);
  EXPECT_EQ(PeakBy(&kp::MemoryUse::Holder::role, use)[MemoryRole::kEarlier], 5000);
  EXPECT_EQ(use.failed_bytes, 9000);
  EXPECT_EQ(use.failed_cause, "aten::cat");
  EXPECT_EQ(RowNamed(explanation.summary, "aten::cat").device_memory_bytes, 0);
}

Outcome Serve(const std::string& value, const std::string& rest) {
  return Shell("program=$PWD/tests/profiler_plugin/server_program; cd " + TempPath("") +
               "; KEYWAY_PROFILE='" + value + "' $program " + rest);
}

TEST(MemoryTest, AWholeRunIsFollowedWithNoEvents) {
  EXPECT_THAT(Serve("memory,json=e.json,metrics=m.prom", "20 leak").err,
              Mentions("Memory on CPU grows by 1 MiB at each step, allocated in request",
                       "Peak memory on CPU: 20 MiB"));
  EXPECT_THAT(ReadFile(TempPath("e.json")),
              Mentions(R"("memory": {"peak_bytes": 20971520, "growth_bytes_per_step": 1048576)"));
  EXPECT_THAT(ReadFile(TempPath("m.prom")),
              Mentions("keyway_allocated_bytes{device=\"CPU\"} 20971520\n",
                       "keyway_peak_bytes{device=\"CPU\"} 20971520\n"));
  EXPECT_THAT(Serve("memory", "1").err, Mentions("No allocation was reported"));
}

TEST(MemoryTest, GrowthIsNoticedWithoutReports) {
  EXPECT_THAT(Serve("explain", "100 leak").err,
              Mentions("The process's memory grows by", "KEYWAY_PROFILE=memory"));
}

}  // namespace
