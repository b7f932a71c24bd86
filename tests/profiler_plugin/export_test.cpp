#include "keyway/profiler_plugin/export.h"

#include <pthread.h>
#include <sys/resource.h>

#include <cstdint>
#include <locale>
#include <memory>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/dispatcher/thread_state.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

// With every kind of thing that a CPU session records.
kp::Profile Record() {
  static keyway::Op<void(const Tensor&, const std::vector<Tensor>&, double)> op{"e::op.out"};
  keyway::Library lib;
  lib.Default(op, [](auto&&...) { kp::ReportAllocation(&op, 4096), leaf(); });
  kp::SetFlopFormula(op, [](const std::vector<kp::Input>&) { return std::uint64_t{12}; });
  kp::Options options;
  options.with_flops = options.profile_memory = options.with_stack = true;
  kp::Session session(options);
  std::int64_t number = 0;
  std::unique_ptr<keyway::Scope> stray;
  for (int i = 0; i < 50; ++i) {
    {
      const keyway::GraphScope graph(i % 2, "g");
      op(Cpu(0, {2, i % 3}), {Cpu(0, {5})}, 0.25);
      run([&] { number = kp::MarkForward(), stray = std::make_unique<keyway::Scope>("stray"); });
    }
    stray.reset();
    session.Step();
  }
  std::thread([&] {
    pthread_setname_np(pthread_self(), "autograd");
    run([&] { kp::MarkBackward(number); });
  }).join();
  const keyway::Scope open("open");
  return session.Stop();
}

std::string Exported(const kp::Profile& profile, const std::string& name = "out.json",
                     const kp::TraceOptions& options = {}) {
  kp::ExportChromeTrace(profile, TempPath(name), options);
  return ReadFile(TempPath(name));
}

TEST(ExportTest, ReadsBackToTheSameEventsAndSummary) {
  const kp::Profile profile = Record();
  kp::SummaryOptions all;
  all.group_by_overload = all.group_by_shapes = all.group_by_graph = all.group_by_thread = true;
  all.group_by_stack = 2;
  for (const char* name : {"out.json", "out.json.gz"}) {
    EXPECT_EQ(Exported(profile, name), Exported(profile, name));
    const kp::Profile back = kp::ReadChromeTrace(TempPath(name));
    EXPECT_EQ(Outline(back), Outline(profile));
    EXPECT_EQ(kp::FormatJson(kp::KeyAverages(back, all)),
              kp::FormatJson(kp::KeyAverages(profile, all)));
    for (std::size_t i = 0; i < profile.events().size(); ++i) {
      const auto facts = [i](const kp::Profile& p) {
        const kp::KinetoEvent e = p.events()[i];
        return std::tuple(e.start_ns(), e.end_ns(), e.dispatch_key(), e.dtypes(), e.scalar_inputs(),
                          e.sequence_number(), e.forward_thread_id(), e.correlation_id());
      };
      ASSERT_EQ(facts(back), facts(profile));
    }
  }
  EXPECT_EQ(Shell("gzip -t " + TempPath("out.json.gz")).status, 0);
}

TEST(ExportTest, HasKinetosMetadataAndFlows) {
  const std::string text = Exported(Record(), "out.json", {3, 8, {{"job \"1\"", "a\nb"}}});
  EXPECT_THAT(text, testing::StartsWith(
                        R"({"schemaVersion": 1, "distributedInfo": {"rank": 3, "world_size": 8})"));
  EXPECT_THAT(text, Mentions(R"("job \"1\"": "a\u000ab")", "(autograd)",
                             R"({"ph": "s", "cat": "fwdbwd")", R"("bp": "e")",
                             R"("finished": false)", R"("Input Dims": [[2, 0], [[5]], []])"));
  EXPECT_THAT(ErrorOf([] { Exported({}, "x.json", {0, 0, {{"traceEvents", ""}}}); }),
              Mentions("already has"));
  EXPECT_THAT(ErrorOf([] { Exported({}, "x.json", {2, 2, {}}); }), Mentions("rank"));
  EXPECT_TRUE(ReadText(Exported({})).events().empty());
}

TEST(ExportTest, AnyNameSurvivesInAnyLocale) {
  struct Commas : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    std::string do_grouping() const override { return "\1"; }
  };
  const std::locale previous = std::locale::global(std::locale(std::locale(), new Commas));
  std::string ascii;
  for (int c = 0; c < 128; ++c) ascii += static_cast<char>(c);
  const std::vector<std::string> names = {ascii, "", "größe 🙂\u2028", std::string(3'000'000, 'x')};
  kp::Session session;
  for (const std::string& name : names) const keyway::Scope scope(name);
  {
    const keyway::Scope scope("a\xff\xe6\x97z");
  }
  const kp::Profile back = ReadText(Exported(session.Stop()));
  std::locale::global(previous);
  ASSERT_EQ(back.events().size(), 5U);
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(back.events()[i].name() == names[i]) << i;
  EXPECT_EQ(back.events()[4].name(), "a\uFFFD\uFFFDz");
}

TEST(ExportTest, CarriesWhatWasDroppedAndWhy) {
  kp::Options options;
  options.max_bytes = 0;
  options.device = "tpu";
  kp::Session session(options);
  leaf();
  const kp::Profile back = ReadText(Exported(session.Stop()));
  EXPECT_EQ(back.dropped_events(), 1U);
  EXPECT_THAT(back.warnings(), testing::ElementsAre(Mentions("No TPU activity", "no tracer")));
}

TEST(ExportTest, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const kp::Profile profile = Record();
  ASSERT_EQ(Shell("mkdir " + TempPath("full")).status, 0);
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  for (const char* name : {"full/old.json", "full/old.json.gz"}) {
    const std::string path = WriteTempFile(name, "precious");
    const rlimit small{100, limit.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    std::string error;
    const bool written = kp::TryExportChromeTrace(profile, path, &error) ||
                         kp::TryExportFoldedStacks(profile, path, nullptr);
    setrlimit(RLIMIT_FSIZE, &limit);
    EXPECT_FALSE(written);
    EXPECT_THAT(error, Mentions(name, "too large"));
    EXPECT_EQ(ReadFile(path), "precious");
  }
  EXPECT_EQ(Shell("ls -A " + TempPath("full")).out, "old.json\nold.json.gz\n");
  EXPECT_THAT(ErrorOf([&] { kp::ExportChromeTrace(profile, "/dev/full"); }), Mentions("No space"));
  EXPECT_THAT(ErrorOf([&] { kp::ExportChromeTrace(profile, "/no/such/t.json"); }),
              Mentions("No such"));
  EXPECT_THAT(ErrorOf([&] { kp::ExportChromeTrace(profile, TempPath("full")); }),
              Mentions("directory"));
}

TEST(ExportTest, WritesThroughALinkAndKeepsTheMode) {
  const std::string target = WriteTempFile("target.json", "");
  ASSERT_EQ(Shell("chmod 600 " + target + "; ln -s " + target + " " + TempPath("link.json")).status,
            0);
  const std::string text = Exported({}, "link.json");
  EXPECT_EQ(ReadFile(target), text);
  EXPECT_EQ(Shell("stat -c %a " + target).out, "600\n");
}

TEST(ExportTest, AProfileWhoseEventsWouldPassItsCapIsWrittenInPieces) {
  kp::Options options;
  options.max_bytes = 2 << 20;
  kp::Session session(options);
  const keyway::Scope open("open");
  const keyway::ThreadState state = keyway::ThreadState::Capture();
  for (int step = 0; step < 2; ++step) {
    run([] {
      for (int i = 0; i < 50'000; ++i) leaf();
    });
    std::thread([&] {
      const keyway::ScopedThreadState working(state);
      run([] { leaf(); });
    }).join();
    session.Step();
  }
  const kp::Profile profile = session.Stop();
  const kp::Summary summary = kp::KeyAverages(profile);
  for (const char* name : {"pieces.json", "pieces.pftrace"}) {
    kp::ExportChromeTrace(profile, TempPath(name));
    const kp::Profile read = kp::ReadChromeTrace(TempPath(name));
    EXPECT_THAT(read.warnings(), testing::IsEmpty());
    EXPECT_EQ(EventNamed(read, "open").children().size(), 4U);
    const kp::Summary again = kp::KeyAverages(read);
    ASSERT_EQ(again.rows().size(), summary.rows().size());
    for (const kp::FunctionEvent& row : summary.rows()) {
      EXPECT_EQ(RowNamed(again, row.name).count, row.count);
      // Pieces keep equal times apart by a nanosecond.
      EXPECT_NEAR(RowNamed(again, row.name).self_cpu_us, row.self_cpu_us,
                  0.01 + (row.self_cpu_us / 100));
    }
  }
  // Each piece names its threads.
  const std::string json = ReadFile(TempPath("pieces.json"));
  EXPECT_GT(json.rfind("thread_name"), json.find("\"dur\""));
}

}  // namespace
