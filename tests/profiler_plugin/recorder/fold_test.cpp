// Plays random histories, and holds each way of doing without Results to what the Results give.

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/analysis/cut.h"
#include "keyway/profiler_plugin/analysis/row_table.h"
#include "keyway/profiler_plugin/analysis/summary_access.h"
#include "keyway/profiler_plugin/assemble/stream_decoder.h"
#include "keyway/profiler_plugin/model/perfetto_format.h"
#include "keyway/profiler_plugin/model/profile_data.h"
#include "keyway/profiler_plugin/output/perfetto/perfetto_stream.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/profiler_plugin/trace_reader/trace_files.h"
#include "keyway/tests/profiler_plugin/recorder/scripted_recording.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/shell.h"

namespace {

using kp::internal::ProfileData;
using Thread = ScriptedRecording::Thread;

// Three threads that recurse, allocate and step. Their events may end out of order or elsewhere,
// and for every fourth seed they run on fibers.
class RandomThreads {
 public:
  RandomThreads(unsigned seed, const ScriptedRecording::Options& options)
      : recording(options),
        random_(seed),
        with_steps_(seed % 2 == 0),
        with_fibers_(seed % 4 == 1 || seed % 8 == 2) {
    for (Thread& thread : threads_) thread = recording.AddThread();
  }

  void Play(int moves) {
    for (int i = 0; i < moves; ++i) Move(Below(threads_.size()), Below(100));
  }
  std::size_t Below(std::size_t limit) { return random_() % limit; }

  ScriptedRecording recording;

 private:
  void Move(std::size_t who, std::size_t roll) {
    const Thread thread = threads_[who];
    std::vector<ScriptedRecording::Token>& open = open_[who];
    recording.Wait(Below(std::uint64_t{2} << Below(roll == 0 ? 30 : 12)));
    if (roll < 20) {
      recording.End(thread, recording.StartOperator(thread));
    } else if (roll < 40 && open.size() < 10) {
      open.push_back(
          recording.StartScope(thread, std::string(1, static_cast<char>('a' + Below(3)))));
    } else if (roll < 50 && open.size() < 10) {
      open.push_back(recording.StartOperator(thread, with_fibers_ ? Below(3) << 20 : 0));
    } else if (roll < 84 && !open.empty()) {
      const auto ending = roll < 81 ? open.end() - 1 : open.begin() + Below(open.size());
      recording.End(threads_[roll < 83 ? who : Below(threads_.size())], *ending);
      open.erase(ending);
    } else if (roll >= 84 && roll < 96) {
      recording.Allocate(thread, static_cast<std::int64_t>(Below(1000)) - 400,
                         static_cast<int>(Below(2)) - 1);
    } else if (roll >= 96 && with_steps_) {
      recording.Step(thread, step_++);
    }
  }

  std::mt19937 random_;
  const bool with_steps_;
  const bool with_fibers_;
  std::vector<Thread> threads_{3};
  std::vector<std::vector<ScriptedRecording::Token>> open_{3};
  std::int64_t step_ = 0;
};

// Every field of every row, in the rows' order.
std::string TextOf(const kp::Summary& summary) {
  kp::FormatOptions all;
  all.with_percentiles = true;
  return absl::StrCat(kp::FormatCsv(summary, all), summary.self_cpu_us(), " ", summary.wall_us(),
                      " ", summary.unfinished_events(), " ", summary.dropped_events(), " ",
                      summary.warnings().size());
}

void ExpectFoldsAsResults(const kp::Profile& profile, const kp::SummaryOptions& options) {
  kp::internal::RowTable rows(options);
  for (const auto& recording : ProfileData::Undecoded(profile).recordings)
    ASSERT_TRUE(recording->TryFold(rows));
  const kp::Summary folded = kp::KeyAverages(profile, options);
  EXPECT_FALSE(folded.rows().empty());
  EXPECT_EQ(folded.warnings(), kp::internal::SummaryAccess::OfResults(profile, options).warnings());
  EXPECT_EQ(TextOf(folded), TextOf(kp::internal::SummaryAccess::OfResults(profile, options)));
}

TEST(FoldTest, RecordsGiveTheSummaryOfResults) {
  for (unsigned seed = 0; seed < 96 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    ScriptedRecording::Options options = ScriptedRecording::Roomy();
    if (seed % 3 == 1) options.ring_bytes = 1024;
    if (seed % 3 == 2 && seed % 5 < 2) options.max_bytes = 6000;
    if (seed % 7 == 0) options.first_number = kp::internal::kNumberMask - seed;
    RandomThreads threads(seed, options);
    threads.Play(seed < 32 ? 40 : 1200);
    kp::SummaryOptions grouping;
    grouping.group_by_thread = seed % 5 % 2 == 0;
    ExpectFoldsAsResults(threads.recording.Snapshot(), grouping);
  }
}

TEST(FoldTest, SoDoTheCyclesOfARealSessionWithAllDetails) {
  static keyway::Op<void(const Tensor&)> op{"fold::op.sized"};
  keyway::Library lib;
  lib.Kernel(op, kCpu,
             [](const Tensor& t) { t.sizes[0] > 1 ? op(Cpu(0, {t.sizes[0] - 1})) : leaf(); });
  lib.Kernel(op, kGpu, [](const Tensor&) {});
  kp::SetFlopFormula(
      op, [](const std::vector<kp::Input>& in) -> std::uint64_t { return in[0].sizes[0]; });
  kp::Options options;
  options.with_flops = options.with_stack = true;
  options.schedule = kp::Schedule{1, 0, 2};
  kp::Session session(options);
  for (std::int64_t i = 1; i < 9; ++i) {
    const keyway::GraphScope graph(i % 2, "g", {{"i", i}});
    op(Cpu(0, {i}));
    op(Tensor({kGpu}, 0, {i}));
    session.Step();
  }
  const kp::Profile profile = session.Stop();
  for (int bits = 0; bits < 16; ++bits) {
    kp::SummaryOptions grouping;
    grouping.group_by_overload = (bits & 1) != 0;
    grouping.group_by_shapes = (bits & 2) != 0;
    grouping.group_by_backend = (bits & 4) != 0;
    grouping.group_by_stack = bits == 15 ? 2 : 0;
    grouping.group_by_thread = (bits & 8) != 0;
    ExpectFoldsAsResults(profile, grouping);
  }
}

TEST(FoldTest, ScopesThatAreNamedLikeStepsCountOnce) {
  kp::Session session;
  {
    const keyway::Scope foreign("ProfilerStep#7");
    leaf();
    session.Step();
  }
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(TextOf(kp::KeyAverages(profile)),
            TextOf(kp::internal::SummaryAccess::OfResults(profile, {})));
}

// Streams a history in batches of random sizes. For every third seed, the writer is killed.
std::string WriteRandomStream(unsigned seed) {
  ScriptedRecording::Options options = ScriptedRecording::Roomy();
  options.is_stream = true;
  RandomThreads threads(seed, options);
  kp::internal::StreamDecoder decoder(0, 1, nullptr);
  kp::internal::PerfettoStream writer(0, {}, kp::internal::perfetto::kStream);
  const std::string path = TempPath("random.pftrace");
  std::ofstream file(path);
  for (int left = 12; left-- > 0;) {
    threads.Play(static_cast<int>(threads.Below(100)));
    const auto committed = threads.recording.Take();
    decoder.Decode(*committed, {committed->first, committed->last}, left == 0 && seed % 3 != 0,
                   [&](ProfileData& piece, bool is_last) {
                     piece.Derive();
                     writer.Write(piece, is_last, [&file](auto bytes) { file << bytes; });
                   });
  }
  return path;
}

TEST(FoldTest, AStreamInPartsGivesTheSummaryOfTheWhole) {
  for (unsigned seed = 0; seed < 48 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    const std::string path = WriteRandomStream(seed);
    kp::SummaryOptions grouping;
    grouping.group_by_thread = seed % 5 % 2 == 0;
    const kp::ReadOptions options;
    kp::internal::FileSource file(path, options);
    std::size_t hash = 0;
    EXPECT_EQ(TextOf(SummarizeTraceFile(file, 0, grouping, hash, 1 + seed)),
              TextOf(kp::KeyAverages(kp::ReadChromeTrace(path), grouping)));
  }
}

TEST(FoldTest, AWindowOfAStreamIsACutOfTheWhole) {
  for (unsigned seed = 0; seed < 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    const kp::internal::TraceFiles files{{WriteRandomStream(seed)}, {}};
    auto all = std::make_unique<ProfileData>();
    ReadTraceFiles(files, {}, *all);
    const kp::internal::Range whole = ExtentOf(*all);
    const std::int64_t middle = all->results[all->results.size() / 2].start_ns;
    const kp::internal::Range part{middle, middle + 30'000};

    kp::internal::InParts parts;
    parts.window = part;
    auto some = std::make_unique<ProfileData>();
    ReadTraceFiles(files, {}, *some, nullptr, &parts);
    EXPECT_LT(some->results.size(), all->results.size() / 2);
    EXPECT_EQ(std::pair(parts.extent.from, parts.extent.to), std::pair(whole.from, whole.to));
    const auto text_of_cut = [&](std::unique_ptr<ProfileData> data) {
      CutToTime(*data, part, whole);
      kp::Summary summary = kp::KeyAverages(ProfileData::Finish(std::move(data)));
      for (const char* column : {"cpu_total_us", "self_cpu_us", "name"}) summary.SortBy(column);
      return TextOf(summary);
    };
    EXPECT_EQ(text_of_cut(std::move(some)), text_of_cut(std::move(all)));
  }
}

}  // namespace
