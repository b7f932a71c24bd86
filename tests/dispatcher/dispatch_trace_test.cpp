#include "keyway/dispatcher/dispatch_trace.h"

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/library.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/shell.h"

namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::Not;

// From the environment, in a real optimised program.

constexpr const char* kProgram = "tests/dispatcher/traced_program_opt";
constexpr const char* kCall = " [call] op=[nn::add], key=[Autograd]";
constexpr const char* kRedispatch = "  [redispatch] op=[nn::add], key=[CPU]";
constexpr const char* kBoxed = " [callBoxed] op=[nn::relu], key=[CPU]";

std::string Stderr(const std::string& command) {
  const Outcome outcome = Shell(command);
  EXPECT_EQ(outcome.status, 0) << command;
  EXPECT_EQ(outcome.out, "finished\n") << command;
  return outcome.err;
}

std::string Traced(const std::string& value, const std::string& rest = "") {
  return Stderr("KEYWAY_SHOW_DISPATCH_TRACE='" + value + "' " + kProgram + rest);
}

TEST(EnvironmentTest, PrintsPyTorchsForm) {
  for (const char* value : {"1", "on", "TRUE", " 1 , "}) {
    EXPECT_THAT(Lines(Traced(value)), ElementsAre(kCall, kRedispatch, kBoxed));
  }
}

TEST(EnvironmentTest, IsOffUnlessAsked) {
  EXPECT_EQ(Stderr(kProgram), "");
  for (const char* value : {"0", "", "off", "OFF", "False", "0,stack"}) {
    EXPECT_EQ(Traced(value), "");
  }
}

TEST(EnvironmentTest, HonoursPyTorchsVariableOnlyWhenOursIsUnset) {
  const std::string torch = std::string("TORCH_SHOW_DISPATCH_TRACE=1 ") + kProgram;
  EXPECT_EQ(Lines(Stderr(torch)).size(), 3U);
  EXPECT_EQ(Stderr("KEYWAY_SHOW_DISPATCH_TRACE= " + torch), "");
}

TEST(EnvironmentTest, NonsenseGivesOneWarning) {
  for (const char* value : {"3", "-1", "1,opp=x", "op=", "stack=0", "file=/no/such/x", "\x1b[2J"}) {
    EXPECT_THAT(Lines(Traced(value)),
                ElementsAre(testing::AllOf(Mentions("KEYWAY_SHOW_DISPATCH_TRACE", "Valid forms"),
                                           Not(testing::HasSubstr("\x1b")))));
  }
}

TEST(EnvironmentTest, FiltersByGlob) {
  EXPECT_THAT(Lines(Traced("op=*::r?lu")), ElementsAre(kBoxed));
  EXPECT_THAT(Lines(Traced("1,key=C*")), ElementsAre(kRedispatch, kBoxed));
  EXPECT_THAT(Lines(Traced("op=nn::add,op=nn::relu,key=-CPU")), ElementsAre(kCall));
}

TEST(EnvironmentTest, ShowsTheCallersStackWithoutOurFrames) {
  const std::string command = "KEYWAY_SHOW_DISPATCH_TRACE=stack=3,op=nn::add,key=CPU ";
  for (const char* program : {kProgram, "tests/dispatcher/traced_program_debug_info"}) {
    EXPECT_THAT(Lines(Stderr(command + program)),
                ElementsAre(kRedispatch, ContainsRegex("#0 .*AddAutograd"),
                            ContainsRegex("#1 .*TrainStep"), ContainsRegex("#2 main")));
  }
  EXPECT_THAT(Stderr(command + "tests/dispatcher/traced_program_debug_info"),
              ContainsRegex("TrainStep.* at tests/dispatcher/traced_program.cpp:[0-9]+\n"));
}

TEST(EnvironmentTest, ThreadsNeverInterleaveAndGoToAFile) {
  EXPECT_EQ(Traced("2,thread,file=" + TempPath("trace.%p.log"), " threads"), "");
  std::map<std::string, int> records;
  std::string thread;
  for (const std::string& line : Lines(Shell("cat " + TempPath("trace.[0-9]*.log")).out)) {
    const std::string prefix = line.substr(0, line.find(']'));
    if (line.find(" op=[nn::add]") != std::string::npos) ++records[thread = prefix];
    ASSERT_EQ(prefix, thread) << line;
  }
  EXPECT_EQ(records.size(), 4U);
  EXPECT_THAT(records, testing::Each(testing::Pair(testing::StartsWith("[tid "), 1000)));
}

TEST(EnvironmentTest, AClosedOrFullOutputDoesNotStopTheProgram) {
  EXPECT_EQ(Traced("1", " 2>&-"), "");
  EXPECT_EQ(Traced("1", " 2>/dev/full"), "");
  EXPECT_EQ(Traced("2", " threads 2> >(exit)"), "");
  const std::string program = std::string("KEYWAY_SHOW_DISPATCH_TRACE=2 ") + kProgram + " threads";
  EXPECT_EQ(Stderr("ulimit -f 1; " + program + " 2>" + TempPath("limited")), "");
  const std::string fifo = TempPath("unread");
  EXPECT_EQ(Stderr("mkfifo " + fifo + "; " + program + " 2<>" + fifo), "");
}

// From code.

keyway::Op<int(const Tensor&, std::int64_t)> op{"nn::op.T(Tensor self, int dim) -> int"};

class ScopedTraceTest : public testing::Test {
 protected:
  ScopedTraceTest() {
    lib.Kernel(op, kCpu, [](const Tensor& t, std::int64_t) { return t.value; }, keyway::kOverride,
               {"cpu.cpp", 7});
  }

  auto Start(std::string_view options) {
    return std::make_unique<keyway::ScopedDispatchTrace>(
        options, [this](std::string_view text) { log += text; });
  }

  keyway::Library lib;
  std::string log;
};

TEST_F(ScopedTraceTest, LevelTwoSaysWhyAndExplainSaysTheSame) {
  lib.Keys({kAutograd});
  lib.Fallthrough(kLogging, keyway::kOverride, {"log.cpp", 3});
  const keyway::IncludeKeys included(kLogging, {"main.cpp", 1});
  const keyway::ExcludeKeys excluded(kAutograd, {"main.cpp", 2});
  const Tensor tensor({kCpu, kAutograd}, 0, {2, 3});
  const auto trace = Start("2");
  const std::string explanation = keyway::Explain(op, tensor, -1);
  EXPECT_EQ(log, "");
  op(tensor, -1);
  EXPECT_EQ(log,
            " [call] op=[nn::op.T], key=[CPU]\n"
            "   | keys: {CPU}\n"
            "   | argument 0 'self': Tensor float[2, 3], keys {Autograd, CPU}\n"
            "   | argument 1 'dim': int64_t -1\n"
            "   | included: {Logging at main.cpp:1}\n"
            "   | excluded: {Autograd at main.cpp:2}\n"
            "   | fallthroughs: {Logging at log.cpp:3}\n"
            "   | runs: kernel registered at cpu.cpp:7\n");
  EXPECT_EQ(explanation, log);
}

TEST_F(ScopedTraceTest, ExplainRunsNothing) {
  lib.Fallback(kLogging, [](keyway::BoxedCall&) { ADD_FAILURE(); });
  lib.Default(op, [](const Tensor&, std::int64_t) { return ADD_FAILURE(), 0; });
  keyway::Callbacks pair;
  pair.end = [](const keyway::Event&, void*, std::uint64_t) { ADD_FAILURE(); };
  const auto registration = keyway::AddCallbacks(pair);
  EXPECT_THAT(keyway::Explain(op, Tensor({kLogging}), 0), Mentions("runs: fallback registered"));
  EXPECT_THAT(keyway::Explain(op, {}, 0), Mentions("key=[Undefined]", "runs: default kernel"));
  EXPECT_THAT(keyway::Explain(op, Tensor({kAutograd}), 0), Mentions("runs: nothing"));
}

TEST_F(ScopedTraceTest, IndentsRightAfterAnExceptionAndEscapesNames) {
  const auto odd = keyway::Key::Layer(4, "a\n\x1b[0m");
  lib.Fallback(odd, [](keyway::BoxedCall& call) { call.Redispatch(); });
  auto trace = Start("1");
  EXPECT_THAT(ErrorOf([&] { op(Tensor({odd}), 0); }), Mentions("no kernel"));
  op(Cpu(), 0);
  trace.reset();
  op(Cpu(), 0);
  EXPECT_THAT(Lines(log), ElementsAre(R"( [call] op=[nn::op.T], key=[a\n\x1b[0m])",
                                      "  [redispatch] op=[nn::op.T], key=[Undefined]",
                                      " [call] op=[nn::op.T], key=[CPU]"));
}

TEST_F(ScopedTraceTest, NamesAnEndlessRedispatchInAnyBuild) {
  lib.Kernel(op, kAutograd, [](keyway::KeySet keys, const Tensor& t, std::int64_t dim) {
    return op.Redispatch(keys, t, dim);
  });
  const auto trace = Start("1");
  EXPECT_THAT(ErrorOf([] { op(Tensor({kAutograd}), 0); }), Mentions("endless redispatch"));
}

TEST_F(ScopedTraceTest, GivesAGreatDepthAsANumber) {
  lib.Kernel(op, kAutograd,
             [](const Tensor& t, std::int64_t left) { return left > 1 ? op(t, left - 1) : 0; });
  const auto trace = Start("1");
  op(Tensor({kAutograd}), 300);
  const std::string line = "[call] op=[nn::op.T], key=[Autograd]";
  EXPECT_EQ(Lines(log).at(255), std::string(256, ' ') + line);
  EXPECT_EQ(Lines(log).at(299), std::string(256, ' ') + "(depth 300) " + line);
}

TEST_F(ScopedTraceTest, ASinkMayCallOperatorsAndThrowBesideAnother) {
  int calls = 0;
  const keyway::ScopedDispatchTrace rude("1", [&](std::string_view) {
    calls += op(Cpu(1), 0);
    throw keyway::Error("rude");
  });
  const auto trace = Start("op=nn::op");
  EXPECT_EQ(op(Cpu(5), 0), 5);
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(Lines(log).size(), 1U);
}

TEST_F(ScopedTraceTest, BadOptionsThrow) {
  EXPECT_THAT(ErrorOf([&] { Start("loud"); }), Mentions("'loud'", "Valid forms"));
}

}  // namespace
