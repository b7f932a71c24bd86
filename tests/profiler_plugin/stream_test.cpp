// Sessions that write their file as they go.

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <iterator>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/dispatcher/thread_state.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/model/run_mark.h"
#include "keyway/profiler_plugin/session/stream_losses.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using keyway::Scope;
using testing::ElementsAre;

kp::Options StreamTo(const std::string& path) {
  kp::Options options;
  options.stream_to = path;
  return options;
}

// Records a counter, and returns once a batch has been written since.
void WaitForABatch(const std::string& path) {
  const auto size = std::filesystem::file_size(path);
  keyway::profiler::ReportCounter("batch", 0);
  while (std::filesystem::file_size(path) == size) usleep(1000);
}

TEST(StreamTest, HoldsWhatASessionDoesWhereverTheBatchesFall) {
  const std::string path = TempPath("same.pftrace");
  kp::Options options = StreamTo(path);
  options.record_shapes = true;
  kp::Session stream(options);
  kp::Session session;
  const auto step = [&] { stream.Step(), session.Step(); };
  keyway::ThreadState state;
  {
    const keyway::GraphScope graph(2, "g", {{"id", 5}});
    const keyway::EventToken early = keyway::BeginScope("early");
    const keyway::EventToken moved = keyway::BeginScope("moved");
    run([&] {
      state = keyway::ThreadState::Capture();
      WaitForABatch(path);
      leaf();
      keyway::EndEvent(early);
      WaitForABatch(path);
      std::thread([&] { keyway::EndEvent(moved); }).join();
    });
  }
  WaitForABatch(path);
  std::thread([&] {
    const keyway::ScopedThreadState restore(state);
    const Scope task("task");
    WaitForABatch(path);
  }).join();
  step();
  leaf();
  WaitForABatch(path);
  step();
  const Scope open("open");

  EXPECT_THAT(ErrorOf([&] { return stream.Snapshot(); }), Mentions("keeps no events"));
  EXPECT_THAT(stream.Stop().events(), testing::IsEmpty());
  const kp::Profile read = kp::ReadChromeTrace(path);
  EXPECT_EQ(Outline(read), Outline(session.Stop()));
  EXPECT_THAT(Outline(read),
              Mentions("run(leaf task)", "early~", "moved~", "ProfilerStep#2(open+)"));
  EXPECT_THAT(EventNamed(read, "run").dtypes(), ElementsAre("Body"));
  EXPECT_EQ(EventNamed(read, "graph_2_g").scope_arguments().size(), 1U);
  EXPECT_EQ(EventNamed(read, "task").graph_id(), 2);
  EXPECT_THAT(read.warnings(), ElementsAre());
}

TEST(StreamTest, KeepsTheLastStepOfAThreadThatExitsEarly) {
  for (const bool is_idle_before_exit : {false, true}) {
    const std::string path = TempPath("early.pftrace");
    kp::Session stream(StreamTo(path));
    std::thread([&] {
      leaf();
      stream.Step();
      leaf();
      if (is_idle_before_exit) WaitForABatch(path), WaitForABatch(path);
    }).join();
    WaitForABatch(path);
    WaitForABatch(path);
    static_cast<void>(stream.Stop());
    EXPECT_EQ(Outline(kp::ReadChromeTrace(path)), "ProfilerStep#0(leaf) ProfilerStep#1(leaf)");
  }
}

TEST(StreamTest, KeepsEveryEventOfBusyThreadsThatComeAndGo) {
  const std::string path = TempPath("busy.pftrace");
  kp::Session stream(StreamTo(path));
  for (int round = 0; round < 40; ++round) {
    const Scope request("request");
    const auto work = [state = keyway::ThreadState::Capture()] {
      const keyway::ScopedThreadState restore(state);
      for (int i = 0; i < 200; ++i) run([] { leaf(); });
      usleep(8000);
    };
    std::thread first(work);
    std::thread(work).join();
    first.join();
  }
  EXPECT_EQ(stream.Stop().dropped_events(), 0U);
  const kp::Profile read = kp::ReadChromeTrace(path);
  ASSERT_EQ(read.events().size(), 40U * 801);
  for (const kp::KinetoEvent event : read.events()) {
    if (event.name() == "request") continue;
    ASSERT_TRUE(event.parent());
    ASSERT_EQ(event.parent().value().name(), event.name() == "leaf" ? "run" : "request");
  }
}

// The calls would never return if they waited for the pipe, which nobody reads until they have.
TEST(StreamTest, ASlowDiskCostsEventsAndStallsNoOperator) {
  const std::string path = TempPath("pipe.pftrace");
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const int reader = open(path.c_str(), O_RDONLY | O_NONBLOCK);
  kp::Options options = StreamTo(path);
  options.max_bytes = 1 << 18;
  kp::Profile result;
  std::thread copier;
  {
    kp::Session stream(options);
    for (int i = 0; i < 300'000; ++i) {
      leaf();
      if (i % 50'000 == 0) usleep(120'000);
    }
    copier = std::thread([&] { Shell("cat " + path + " >" + TempPath("copy.pftrace")); });
    result = stream.Stop();
  }
  copier.join();
  close(reader);
  const kp::Profile read = kp::ReadChromeTrace(TempPath("copy.pftrace"));
  EXPECT_GT(result.dropped_events(), 0U);
  EXPECT_EQ(read.dropped_events(), result.dropped_events());
  EXPECT_EQ(read.events().size() + read.dropped_events(), 300'000U);
  // The buffers are so small that the first calls may fill them before the writer has begun.
  EXPECT_THAT(result.warnings(), testing::Contains(Mentions("Use a faster disk")));
}

TEST(StreamTest, NamesTheCauseOfALossFromHowItsWriterSpentTheTime) {
  kp::internal::StreamLosses losses;
  std::int64_t now_ns = 0;
  std::uint64_t lost = 0;
  for (const auto& [count, work_ns, write_ns] :
       {std::tuple(1, 90, 80), {20, 90, 10}, {300, 10, 9}}) {
    losses.OnWork(work_ns);
    losses.OnWrite(write_ns);
    losses.OnTaken(lost += count, now_ns += 100);
  }
  std::vector<std::string> warnings;
  losses.Explain(warnings);
  EXPECT_THAT(warnings,
              ElementsAre(Mentions("1 event", "faster disk"), Mentions("20 event", "encode"),
                          Mentions("300 event", "between two writes")));
}

// For the parts of one event, from the last to the first.
void ExpectToMeet(kp::KinetoEvent part, std::int64_t& next_start_ns) {
  const std::int64_t overlap_ns = next_start_ns == 0 ? 0 : part.end_ns() - next_start_ns;
  EXPECT_THAT(overlap_ns, testing::AllOf(testing::Ge(0), testing::Le(10)));
  next_start_ns = part.start_ns();
}

TEST(StreamTest, WithASizeKeepsTheNewestPartInFilesThatOpenAlone) {
  const std::filesystem::path folder = TempPath("sized");
  std::filesystem::create_directories(folder);
  WriteTempFile("sized/t.old7.pftrace", "of an earlier run");
  kp::Options options = StreamTo(folder / "t.pftrace");
  options.stream_max_bytes = 32 << 20;
  constexpr int kCount = 2400;
  kp::Session stream(options);
  {
    const Scope outermost("outermost");
    const Scope outer("outer");
    for (int i = 0; i < kCount; ++i)
      const Scope scope("request",
                        {{"id", i}, {"body", std::to_string(i) + std::string(20'000, 'x')}});
  }
  EXPECT_THAT(stream.Stop().warnings(), ElementsAre());

  std::uintmax_t bytes = 0;
  std::int64_t next_id = kCount;
  std::int64_t next_start_ns = 0;
  int age = 0;
  for (std::string path;
       std::filesystem::exists(path = kp::internal::PartOfAge(options.stream_to, age)); ++age) {
    bytes += std::filesystem::file_size(path);
    const kp::Profile part = kp::ReadChromeTrace(path);
    EXPECT_THAT(part.warnings(), ElementsAre(Mentions("later part")));
    const kp::KinetoEvent outer = EventNamed(part, "outer");
    EXPECT_EQ(outer.finished(), age == 0);
    ExpectToMeet(outer, next_start_ns);
    // Perfetto would break a tie by the file's order, in which a parent may come last.
    EXPECT_LT(EventNamed(part, "outermost").start_ns(), outer.start_ns());
    // A request that spans two files is unfinished in the first.
    const std::vector<kp::KinetoEvent> requests = outer.children();
    for (auto each = requests.rbegin(); each != requests.rend(); ++each) {
      if (!each->finished()) continue;
      ASSERT_EQ(std::get<std::int64_t>(each->scope_arguments()[0].second), --next_id);
    }
  }
  EXPECT_GT(next_id, 0);
  EXPECT_THAT(bytes, testing::AllOf(testing::Gt(20U << 20), testing::Le(32U << 20)));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), age);
  options.stream_max_bytes = 1 << 20;
  EXPECT_THAT(ErrorOf([&] { return kp::Session(options); }), Mentions("32 MiB"));
}

TEST(StreamTest, AStepThatSpansFilesHasEachPartOfItsTimeOnce) {
  const std::filesystem::path folder = TempPath("stepped");
  std::filesystem::create_directory(folder);
  kp::Options options = StreamTo(folder / "t.pftrace");
  options.stream_max_bytes = 32 << 20;
  kp::Session stream(options);
  stream.Step();
  for (int i = 0; i < 600; ++i)
    const Scope scope("request", {{"body", std::to_string(i) + std::string(20'000, 'x')}});
  stream.Step();
  stream.Stop();

  int age = 0;
  std::int64_t next_start_ns = 0;
  for (std::string path;
       std::filesystem::exists(path = kp::internal::PartOfAge(options.stream_to, age)); ++age) {
    const kp::Profile part = kp::ReadChromeTrace(path);
    const kp::KinetoEvent step = EventNamed(part, "ProfilerStep#1");
    ExpectToMeet(step, next_start_ns);
    for (const kp::KinetoEvent event : part.events())
      EXPECT_EQ(event.parent().has_value(), event.name() == "request");
  }
  EXPECT_GE(age, 2);
}

TEST(StreamTest, AFileThatCannotBeRenamedIsNotCutAtEveryBatch) {
  kp::Options options = StreamTo(TempPath("stuck.pftrace"));
  options.stream_max_bytes = 32 << 20;
  std::filesystem::create_directory(options.stream_to + ".new");
  kp::Session stream(options);
  {
    const Scope outer("outer");
    for (int i = 0; i < 250; ++i)
      const Scope scope("request", {{"body", std::to_string(i) + std::string(20'000, 'x')}});
    while (std::filesystem::file_size(options.stream_to) < (4U << 20)) usleep(1000);
    for (int i = 0; i < 5; ++i) WaitForABatch(options.stream_to);
  }
  EXPECT_THAT(stream.Stop().warnings(), ElementsAre(Mentions("could not be renamed")));
  EXPECT_EQ(RowNamed(kp::KeyAverages(kp::ReadChromeTrace(options.stream_to)), "outer").count, 2);
}

TEST(StreamTest, AWorkerWhoseLogFilledUpKeepsNoStaleParent) {
  const std::string path = TempPath("stale.pftrace");
  kp::Options options = StreamTo(path);
  options.max_bytes = 1 << 14;
  kp::Session stream(options);
  const keyway::ThreadState state = [] {
    const keyway::Scope request("request");
    return keyway::ThreadState::Capture();
  }();
  std::thread([&] {
    {
      const keyway::ScopedThreadState working(state);
      for (int i = 0; i < 5000; ++i) leaf();
    }
    // The scope reaches the file only once the log has room again.
    while (ReadFile(path).find("unrelated") == std::string::npos) {
      {
        const keyway::Scope unrelated("unrelated");
      }
      usleep(10'000);
    }
  }).join();
  const kp::Profile result = stream.Stop();
  EXPECT_GT(result.dropped_events(), 0U);
  const kp::Profile read = kp::ReadChromeTrace(path);
  for (const kp::KinetoEvent event : read.events())
    EXPECT_FALSE(event.name() == "unrelated" && event.parent());
}

TEST(StreamTest, AFullDiskCostsEventsUntilThereIsRoom) {
  const std::string path = TempPath("full.pftrace");
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{50'000, before.rlim_max};
  kp::Session stream(StreamTo(path));
  {
    const Scope scope("before");
  }
  WaitForABatch(path);
  setrlimit(RLIMIT_FSIZE, &small);
  for (int i = 0; i < 20'000; ++i) leaf();
  // The file is whole after each batch, and knows of the loss once a later one fits.
  std::uint64_t dropped = 0;
  for (kp::Profile read; dropped == 0; dropped = read.dropped_events()) {
    usleep(20'000);
    std::string error;
    static_cast<void>(kp::TryReadChromeTraces({path}, &read, &error));
  }
  setrlimit(RLIMIT_FSIZE, &before);
  {
    const Scope scope("after");
  }
  EXPECT_THAT(stream.Stop().warnings(), ElementsAre(Mentions("could not be written", "too large")));
  const kp::Profile read = kp::ReadChromeTrace(path);
  EXPECT_EQ(read.events().size() + read.dropped_events(), 20'002U);
  EXPECT_THAT(Outline(read),
              testing::AllOf(testing::StartsWith("before"), testing::EndsWith("after")));
}

TEST(StreamTest, WritesItsLastBatchWhenItIsDestroyed) {
  const std::string path = TempPath("unwound.pftrace");
  {
    const kp::Session stream(StreamTo(path));
    for (int i = 0; i < 1000; ++i) leaf();
  }
  const kp::Profile read = kp::ReadChromeTrace(path);
  EXPECT_EQ(read.events().size(), 1000U);
  EXPECT_THAT(read.warnings(), ElementsAre());
}

TEST(StreamTest, LeavesAFileThatIsInUseAlone) {
  const std::string path = TempPath("used.pftrace");
  kp::Session first(StreamTo(path));
  run([] {});
  WaitForABatch(path);
  {
    const kp::Session second(StreamTo(path));
    leaf();
  }
  first.Stop();
  EXPECT_EQ(Outline(kp::ReadChromeTrace(path)), "run leaf");
  EXPECT_EQ(Outline(kp::ReadChromeTrace(TempPath("used." + std::to_string(getpid()) + ".pftrace"))),
            "leaf");
}

TEST(StreamTest, AnExportThatIsCutAnywhereIsAnError) {
  kp::Session session;
  for (int i = 0; i < 5; ++i) run([] { leaf(); });
  kp::ExportChromeTrace(session.Stop(), TempPath("whole.pftrace"));
  const std::string bytes = ReadFile(TempPath("whole.pftrace"));
  for (std::size_t size = 24; size < bytes.size(); ++size) {
    for (const std::string& padding : {std::string(), std::string(4096, '\0')}) {
      const std::string cut = WriteTempFile("cut.pftrace", bytes.substr(0, size) + padding);
      ASSERT_THAT(ErrorOf([&] { return kp::ReadChromeTrace(cut); }), Mentions("cut off")) << size;
    }
  }
}

TEST(StreamTest, RefusesWhatItCannotDo) {
  const auto error_of = [](const kp::Options& options) {
    return ErrorOf([&] { return kp::Session(options); });
  };
  EXPECT_THAT(error_of(StreamTo(TempPath("a.json"))), Mentions(".pftrace"));
  EXPECT_THAT(error_of(StreamTo("/no/such/a.pftrace")), Mentions("cannot write"));
  kp::Options ring = StreamTo(TempPath("a.pftrace"));
  ring.ring_bytes = 4096;
  EXPECT_THAT(error_of(ring), Mentions("second session"));
}

}  // namespace
