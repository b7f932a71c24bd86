// keyway-trace top, dump and record on real processes, and the watchdog.

#include "keyway/profiler_plugin/attach.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <random>
#include <string>
#include <system_error>
#include <thread>

#include "absl/base/config.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/interest.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/profiler_plugin/output/live/dump.h"
#include "keyway/profiler_plugin/output/live/page.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

using kp::internal::PageReply;
using kp::internal::PageRequest;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

const std::string kTool = "profiler_plugin/cli/keyway-trace ";

// Returns false if that has not come true in half a minute.
bool Eventually(const std::function<bool()>& is_true) {
  for (int i = 0; i < 3000; ++i, usleep(10'000)) {
    if (is_true()) return true;
  }
  return false;
}

// For when the test is killed. A fork or a change of user undoes it.
void DieWithParent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

// A child and its descendants, which are killed at the end of the test.
class Job {
 public:
  explicit Job(const std::function<void()>& work) : id_(fork()) {
    if (id_ < 0) std::abort();  // A signal to -1 would go to every process.
    setpgid(id_, id_);
    if (id_ != 0) return;
    DieWithParent();
    dup2(open(TempPath("job.err").c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600), STDERR_FILENO);
    work();
    _exit(0);
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() {
    kill(-id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }

  pid_t id() const { return id_; }
  Outcome Trace(const std::string& command) const {
    return Shell(absl::StrCat(kTool, command, " ", id_));
  }
  std::string DumpWith(const std::string& text) const {
    std::string dump;
    EXPECT_TRUE(Eventually([&] {
      return (dump = Trace("dump").out).find(text) != std::string::npos;
    })) << dump;
    return dump;
  }
  int OpenPage() const {
    DumpWith("process");
    for (const auto& link :
         std::filesystem::directory_iterator(absl::StrCat("/proc/", id_, "/fd"))) {
      if (std::error_code gone; read_symlink(link, gone) == "/memfd:keyway (deleted)")
        return open(link.path().c_str(), O_RDWR | O_CLOEXEC);
    }
    return -1;
  }

 private:
  const pid_t id_;
};

// A flag that a Job and the test share.
std::atomic<bool>& SharedFlag() {
  return *new (mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
      std::atomic<bool>(false);
}

void HangIn(const std::string& name) {
  const keyway::Scope scope(name);
  run([] {
    while (true) pause();
  });
}

void Work() {
  while (true) run([] { usleep(1000); });
}

TEST(AttachTest, TinynetIsLookedAtFromOutside) {
  const Job job([] {
    execlp("env", "env", "KEYWAY_PROFILE=attach", "examples/tinynet/train", "--steps=100000000",
           nullptr);
  });
  job.DumpWith("open events");
  EXPECT_THAT(job.Trace("top --once").out,
              Mentions("train, process ", "Calls a second", "tiny::matmul", "%  backward"));

  const std::string path = TempPath("recorded.json");
  const Outcome recorded = job.Trace("record --seconds=0.3 --shapes --output=" + path);
  ASSERT_EQ(recorded.status, 0) << recorded.err;
  const kp::Profile profile = kp::ReadChromeTrace(path);
  EXPECT_EQ(EventNamed(profile, "tiny::matmul").inputs().at(0).sizes.size(), 2U);
  EXPECT_THAT(job.Trace("record --seconds=0.1 --device=cuda --output=" + path).err,
              Mentions("No CUDA activity", "@keyway//:cupti"));
}

TEST(AttachTest, ADumpShowsEachThreadOfABlockedOrStoppedProcess) {
  const Job job([] {
    kp::AllowAttach();
    std::thread(HangIn, "load\x1b[2J").detach();
    HangIn("serve");
  });
  job.DumpWith("load");
  EXPECT_THAT(job.DumpWith("serve"),
              ContainsRegex("innermost first:\n    run, for .*s\n    serve, for "));
  kill(job.id(), SIGSTOP);
  EXPECT_THAT(job.DumpWith(", stopped"),
              AllOf(Mentions("serve, for ", "load\\"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(job.Trace("top").err, Mentions("is stopped", "SIGCONT"));
}

TEST(AttachTest, AForkedChildHasAPageOfItsOwn) {
#ifdef ABSL_HAVE_THREAD_SANITIZER
  GTEST_SKIP() << "ThreadSanitizer cannot start a thread in the child of a process with threads.";
#endif
  const Job job([] {
    kp::AllowAttach();
    usleep(150'000);
    const bool is_child = fork() == 0;
    DieWithParent();
    HangIn(is_child ? "in the child" : "in the parent");
  });
  job.DumpWith("in the parent, for");
  EXPECT_THAT(job.DumpWith("in the child, for"), Mentions("Collectives", "in the parent, for"));
  const int page = job.OpenPage();
  for (int i = 0; i < 30; ++i, usleep(10'000))
    EXPECT_THAT(kp::internal::ReadDumpText(page).value_or("in the child"), Not(HasSubstr("child")));
  close(page);
}

TEST(AttachTest, AKilledCommandLeavesTheProcessAsItWas) {
  std::atomic<bool>& is_watched = SharedFlag();
  const Job job([&] {
    kp::AllowAttach({0, /*counts_events=*/false});
    for (;; usleep(1000)) is_watched = keyway::CurrentInterest().events;
  });
  job.DumpWith("process");
  EXPECT_FALSE(is_watched);
  const std::string path = TempPath("never.json");
  {
    const Job command([&] {
      Shell(absl::StrCat(kTool, "record --seconds=1000 --output=", path, " ", job.id()));
    });
    EXPECT_TRUE(Eventually([&] { return is_watched.load(); }));
  }
  EXPECT_TRUE(Eventually([&] { return !is_watched; }));
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(AttachTest, NonsenseInThePageDoesNoHarm) {
  const Job job([] { kp::AllowAttach(), Work(); });
  const int page = job.OpenPage();
  ASSERT_TRUE(kp::internal::TryLockPage(page));
  std::uint64_t id = 0;
  for (PageRequest request : {PageRequest{0, 9, 0, 1}, PageRequest{0, PageRequest::kRecord, 64, 1},
                              PageRequest{0, PageRequest::kTop, 0, UINT64_MAX}}) {
    request.id = ++id;
    kp::internal::WritePart(page, request);
    EXPECT_TRUE(Eventually([&] {
      const auto reply = kp::internal::ReadPart<PageReply>(page);
      return reply.id == id && reply.state == PageReply::kFailed;
    }));
  }
  std::mt19937 random(1);
  for (int i = 0; i < 20; ++i, usleep(20'000)) {
    std::string noise(8192, '\0');
    for (char& byte : noise) byte = static_cast<char>(random());
    ASSERT_EQ(i % 4 == 3 ? ftruncate(page, 0) + 8192 : pwrite(page, noise.data(), noise.size(), 0),
              8192);
  }
  close(page);
  job.DumpWith("process");
  EXPECT_THAT(job.Trace("top --once").out, ContainsRegex("\nrun +[0-9.]+%"));
}

TEST(AttachTest, AnotherUserIsRefused) {
  constexpr uid_t kNobody = 65534;
  REQUIRE(Succeeds("setpriv --reuid=65534 --bounding-set=-all true"),
          "only root can act as two users");
  const Job job([] {
    if (setuid(kNobody) != 0) return;
    prctl(PR_SET_DUMPABLE, 1);
    DieWithParent();
    kp::AllowAttach();
    HangIn("secret");
  });
  job.DumpWith("secret");
  // Without its capabilities, root is a user like any other.
  for (const std::string& command :
       {"record --output=" + TempPath("t.json"), std::string("dump"), std::string("top")}) {
    const Outcome outcome = Shell(absl::StrCat("setpriv --bounding-set=-all --inh-caps=-all ",
                                               kTool, command, " ", job.id()));
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.out + outcome.err,
                AllOf(Mentions("another user's"), Not(HasSubstr("secret"))));
  }
}

TEST(AttachTest, WhatCannotBeLookedAtGetsAdvice) {
  const auto dump = [] { return Shell(absl::StrCat(kTool, "dump ", getpid())); };
  EXPECT_THAT(dump().err, Mentions("cannot be looked at", "KEYWAY_PROFILE=attach"));
  EXPECT_THAT(Shell(kTool + "dump 99999999").err, Mentions("does not exist"));
  EXPECT_THAT(Shell(kTool + "top train.py").err, Mentions("not a process id"));

  const int page = memfd_create(kp::internal::kPageName, MFD_CLOEXEC);
  kp::internal::PageHeader header;
  header.process = getpid();
  kp::internal::WritePart(page, header);
  EXPECT_THAT(dump().err, Mentions("damaged"));
  kp::internal::WriteDumpText(
      page, 1, "event\tx\nthread\t-1\ndump\t1e99\t\\033[H\t7\nframe\t\x1b]0;\a\nevent\t\\\tnan\n");
  const Outcome odd = dump();
  EXPECT_EQ(odd.status, 0);
  EXPECT_THAT(odd.out, Not(HasSubstr("\x1b")));
  header.version = 100;
  kp::internal::WritePart(page, header);
  EXPECT_THAT(dump().err, Mentions("has keyway 0.1.0", "the keyway-trace that came with it"));
  close(page);
}

TEST(AttachTest, EachStallIsReportedOnce) {
  std::atomic<bool>& may_go_on = SharedFlag();
  const Job job([&] {
    kp::AllowAttach({/*stall_seconds=*/0.3});
    {
      const keyway::Scope scope("first wait");
      while (!may_go_on) usleep(1000);
    }
    HangIn("second wait");
  });
  job.DumpWith("first wait");
  for (const char* name : {"first wait, for", "second wait, for"}) {
    EXPECT_TRUE(
        Eventually([&] { return ReadFile(TempPath("job.err")).find(name) != std::string::npos; }));
    usleep(500'000);
    may_go_on = true;
  }
  EXPECT_THAT(Lines(ReadFile(TempPath("job.err"))),
              testing::Contains(HasSubstr("keyway: stalled: ")).Times(2));
}

TEST(AttachTest, TheRankThatIsBehindIsNamed) {
  const auto rank = [](int number, std::int64_t finished, std::int64_t open, double quiet_us) {
    kp::internal::Dump dump;
    dump.is_a_rank = dump.counts_events = true;
    dump.process = dump.rank = number;
    dump.finished_collectives = finished;
    dump.open_collectives = open;
    dump.quiet_us = quiet_us;
    return dump;
  };
  using kp::internal::FormatDumps;
  EXPECT_THAT(FormatDumps({rank(0, 5, 1, 9e6), rank(1, 5, 0, 9e6)}), Mentions("wait for rank 1"));
  EXPECT_THAT(FormatDumps({rank(0, 4, 0, 9e6), rank(1, 5, 0, 9e6)}), Mentions("wait for rank 0"));
  EXPECT_THAT(FormatDumps({rank(0, 4, 0, 10), rank(1, 5, 0, 9e6)}), Mentions("wait for rank 0"));
  EXPECT_THAT(FormatDumps({rank(0, 6, 0, 9e6), rank(1, 5, 0, 9e6), rank(2, 6, 1, 9e6)}),
              AllOf(Mentions("wait for rank 1"), Not(HasSubstr("wait for rank 0"))));
  EXPECT_THAT(FormatDumps({rank(0, 5, 1, 9e6), rank(1, 5, 1, 9e6)}), Mentions("All wait"));
  EXPECT_THAT(FormatDumps({rank(0, 5, 1, 100), rank(1, 4, 0, 100)}),
              Mentions("No rank has been waiting"));
}

}  // namespace
