// Work that crosses threads, scope arguments, counters and backends, in a profile and in each file.

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/dispatcher/thread_state.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using keyway::Scope;
using testing::ElementsAre;
using testing::Pair;
using testing::VariantWith;

void OnWorker(const Body& body) {
  std::thread([&, state = keyway::ThreadState::Capture()] {
    const keyway::ScopedThreadState restore(state);
    body();
  }).join();
}

// The parameter says how the profile reaches the test.
class CarriedTest : public testing::TestWithParam<std::string> {
 protected:
  static kp::Profile Record(const Body& body, kp::Options options = {}) {
    const std::string path = TempPath(GetParam());
    if (GetParam() == "stream.pftrace") options.stream_to = path;
    kp::Session session(options);
    body();
    kp::Profile profile = session.Stop();
    if (GetParam() == "memory") return profile;
    if (options.stream_to.empty()) kp::ExportChromeTrace(profile, path);
    return kp::ReadChromeTrace(path);
  }
};
INSTANTIATE_TEST_SUITE_P(, CarriedTest,
                         testing::Values("memory", "trace.json", "trace.pftrace",
                                         "stream.pftrace"));

TEST_P(CarriedTest, AWorkersEventsHaveTheParentAndGraphOfTheirHandOver) {
  const kp::Profile profile = Record([] {
    const keyway::GraphScope graph(4, "g");
    const Scope request("request");
    OnWorker([] {
      run([] { leaf(); });
      OnWorker([] { const Scope second("second"); });
    });
    std::thread([] { const Scope other("other"); }).join();
  });
  EXPECT_EQ(Outline(profile), "graph_4_g(request(run(leaf) second)) other");
  EXPECT_NE(EventNamed(profile, "run").thread_id(), EventNamed(profile, "request").thread_id());
  EXPECT_EQ(EventNamed(profile, "leaf").graph_id(), 4);
  EXPECT_EQ(EventNamed(profile, "second").graph_id(), 4);
  EXPECT_EQ(EventNamed(profile, "other").graph_id(), std::nullopt);

  // Each thread's time is its own: the request waited, and has that as its self time.
  const kp::Summary summary = kp::KeyAverages(profile);
  EXPECT_EQ(RowNamed(summary, "request").self_cpu_us, RowNamed(summary, "request").cpu_total_us);
  double of_threads = 0;
  for (const char* root : {"graph_4_g", "run", "second", "other"})
    of_threads += RowNamed(summary, root).cpu_total_us;
  EXPECT_NEAR(summary.self_cpu_us(), of_threads, 1e-6);
}

TEST_P(CarriedTest, AWorkerGoesBackToItsOwnWork) {
  const kp::Profile profile = Record([] {
    keyway::ThreadState state;
    {
      const Scope submit("submit");
      state = keyway::ThreadState::Capture();
    }
    std::thread([&] {
      const Scope loop("loop");
      {
        const keyway::ScopedThreadState restore(state);
        const Scope task("task");
      }
      const Scope idle("idle");
    }).join();
  });
  EXPECT_EQ(Outline(profile), "submit(task) loop(idle)");
}

TEST_P(CarriedTest, ARequestThatEndsOnItsWorkerIsStillTheParent) {
  const kp::Profile profile = Record([] {
    const keyway::EventToken request = keyway::BeginScope("request");
    OnWorker([&] {
      leaf();
      keyway::EndEvent(request);
    });
  });
  EXPECT_EQ(Outline(profile), "request~(leaf)");
}

TEST_P(CarriedTest, ASessionForThisThreadFollowsItsWorkAndNoOther) {
  kp::Options options;
  options.all_threads = false;
  keyway::ThreadState stale;
  Record([&] { stale = keyway::ThreadState::Capture(); }, options);
  const auto body = [&] {
    const Scope request("request");
    std::thread([&, state = keyway::ThreadState::Capture()] {
      for (int i = 0; i < 2; ++i) {
        leaf();
        const keyway::ScopedThreadState restore(state);
        const Scope task("task");
      }
      kp::ReportCounter("unwanted", 1);
      const keyway::ScopedThreadState restore(stale);
      leaf();
    }).join();
  };
  const kp::Profile profile = Record(body, options);
  EXPECT_EQ(Outline(profile), "request(task task)");
  EXPECT_THAT(profile.counters(), ElementsAre());
}

TEST_P(CarriedTest, ScopesKeepTheirArguments) {
  const std::string text = "[\"a\n" + std::string(5000, 'x');
  const kp::Profile profile = Record([&] {
    for (int i = 0; i < 3; ++i) {
      const Scope scope("s",
                        {{"External id", -i}, {"hash", UINT64_MAX}, {"rate", 0.5}, {"t", text}});
    }
    const keyway::GraphScope graph(1, "g", {{"layer", "conv1"}});
    keyway::EndEvent(keyway::BeginScope("e", {}, {{"size", 7U}}));
  });
  EXPECT_THAT(profile.events()[2].scope_arguments(),
              ElementsAre(Pair("External id", VariantWith<std::int64_t>(-2)),
                          Pair("hash", VariantWith<std::uint64_t>(UINT64_MAX)),
                          Pair("rate", VariantWith<double>(0.5)),
                          Pair("t", VariantWith<std::string>(text))));
  EXPECT_THAT(EventNamed(profile, "graph_1_g").scope_arguments(),
              ElementsAre(Pair("layer", VariantWith<std::string>("conv1"))));
  EXPECT_THAT(EventNamed(profile, "e").scope_arguments(),
              ElementsAre(Pair("size", VariantWith<std::int64_t>(7))));
  EXPECT_EQ(RowNamed(kp::KeyAverages(profile), "s").count, 3);
}

TEST_P(CarriedTest, CountersKeepTheirValuesAndTimes) {
  const kp::Profile profile = Record([] {
    const Scope scope("s");
    kp::ReportCounter("queue \"a\"", 3);
    kp::ReportCounter("loss", NAN);
    std::thread([] { kp::ReportCounter("loss", 0.25); }).join();
  });
  const auto counters = profile.counters();
  ASSERT_EQ(counters.size(), 2U);
  EXPECT_THAT(std::pair(counters[0].name, counters[0].value), Pair("queue \"a\"", 3));
  EXPECT_THAT(std::pair(counters[1].name, counters[1].value), Pair("loss", 0.25));
  EXPECT_GE(counters[0].time_ns, EventNamed(profile, "s").start_ns());
  EXPECT_LE(counters[1].time_ns, EventNamed(profile, "s").end_ns());
  EXPECT_EQ(profile.dropped_events(), 1U);
  EXPECT_THAT(profile.warnings(), testing::Contains(Mentions("not finite")));
  EXPECT_EQ(Record([] { kp::ReportCounter("alone", 1); }).counters().size(), 1U);
}

TEST_P(CarriedTest, AnEventSaysWhichBackendRanItUnderALayer) {
  static keyway::Op<void(const Tensor&)> op{"h::op"};
  keyway::Library lib;
  for (const keyway::Key key : {kCpu, kGpu, kAutograd}) lib.Kernel(op, key, [](const Tensor&) {});
  const kp::Profile profile = Record([] {
    for (const keyway::Key backend : {kGpu, kCpu, kCpu}) op(Tensor({backend, kAutograd}));
    leaf();
  });
  EXPECT_EQ(profile.events()[0].dispatch_key(), "Autograd");
  kp::SummaryOptions options;
  options.group_by_backend = true;
  std::string rows;
  for (const auto& row : kp::KeyAverages(profile, options).rows())
    absl::StrAppend(&rows, row.name, "/", row.backend, "*", row.count, " ");
  EXPECT_EQ(rows, "h::op/GPU*1 h::op/CPU*2 leaf/*1 ");
  EXPECT_EQ(RowNamed(kp::KeyAverages(profile), "h::op").count, 3);
}

TEST_P(CarriedTest, ACallThatFellBackNamesBothBackends) {
  static keyway::Op<void(const Tensor&)> native{"h::native"};
  static keyway::Op<void(const Tensor&)> emulated{"h::emulated"};
  keyway::Library lib;
  lib.Kernel(native, kGpu, [](const Tensor&) {});
  lib.Kernel(emulated, kCpu, [](const Tensor&) {});
  lib.Fallback(kAutograd, [](keyway::BoxedCall& call) { call.Redispatch(); });
  lib.Fallback(kGpu, [](keyway::BoxedCall& call) {
    const keyway::Scope scope("copy");
    native(Tensor({kGpu}));
    const int way = call.args()[0].As<Tensor>().value;
    if (way == 0) call.Redispatch();
    if (way == 1) call.Redispatch({kCpu});
    if (way == 2) call.op().RedispatchBoxed({kCpu}, {call.args()[0]});
  });
  const kp::Profile profile = Record([] {
    for (const int way : {0, 1, 2, 3}) emulated(Tensor({kCpu, kGpu, kAutograd}, way));
    emulated(Cpu());
  });
  kp::SummaryOptions options;
  options.group_by_backend = true;
  const kp::Summary summary = kp::KeyAverages(profile, options);
  std::string rows;
  for (const auto& row : summary.rows())
    absl::StrAppend(&rows, row.name, "/", row.fell_back_from, ">", row.backend, "*", row.count,
                    " ");
  EXPECT_THAT(rows, Mentions("h::emulated/GPU>CPU*3", "h::emulated/GPU>GPU*1", "h::emulated/>CPU*1",
                             "h::native/>GPU*4"));
  EXPECT_THAT(kp::FormatTable(summary), Mentions("Fell Back From"));
}

TEST(HandOverTest, NoFileMakesAnEventItsOwnAncestor) {
  const kp::Profile profile = ReadText(
      TraceOf({Slice("user_annotation", "a", 0, 9,
                     R"("External id":1,"Parent id":2,"Is graph":true,"Graph id":5)"),
               Slice("user_annotation", "b", 0, 5, R"("External id":2,"Parent id":2)"),
               Slice("user_annotation", "c", 0, 5, R"("External id":3,"Parent id":9)", 2)}));
  EXPECT_EQ(Outline(profile), "a(b) c");
}

}  // namespace
