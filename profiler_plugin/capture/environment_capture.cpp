#include "keyway/profiler_plugin/capture/environment_capture.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "keyway/profiler_plugin/capture/last_words.h"
#include "keyway/profiler_plugin/capture/output_names.h"
#include "keyway/profiler_plugin/capture/request.h"
#include "keyway/profiler_plugin/capture/session_access.h"
#include "keyway/profiler_plugin/flight_recorder.h"
#include "keyway/profiler_plugin/profiler.h"
#include "keyway/support/fork_handlers.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"

namespace keyway::profiler::internal {
namespace {

void Say(std::string_view line) { support::QuietWriteLine(STDERR_FILENO, line); }

// A flag that a process shares with all that are forked from it. It is never freed.
std::atomic<bool>& NewFamilyFlag() {
  void* const page = mmap(nullptr, sizeof(std::atomic<bool>), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  return *::new (page) std::atomic<bool>(false);
}

// "run/trace.%p.json.gz" for "run/trace.json.gz".
std::string WithProcessId(std::string path) {
  const std::size_t name = path.rfind('/') + 1;
  return path.insert(std::min(path.find('.', name + 1), path.size()), ".%p");
}

class WholeRunCapture {
 public:
  explicit WholeRunCapture(Request request)
      : request_(std::move(request)), session_(request_.options) {
    if (request_.signal != 0) on_signal_.emplace(session_, request_.signal, request_.path);
    if (request_.crash) crash_reporter_.emplace();
    if (!request_.path.empty() && RankFromEnvironment().world_size > 1 &&
        !absl::StrContains(request_.path, "%r") && !absl::StrContains(request_.path, "%p")) {
      Say("keyway: every rank will write the same file. Put %r in its name in KEYWAY_PROFILE.");
    }
  }

  bool has_output() const { return request_.table || !request_.path.empty(); }

  // It must not allocate, since the program's allocator may still be locked for the fork.
  void OnForkInChild() {
    SessionAccess::ForgetEvents(session_);
    parent_ = std::exchange(current_, getpid());
  }

  void Finish() {
    on_signal_.reset();
    const Profile profile = session_.Stop();
    const bool has_own_file = absl::StrContains(request_.path, "%p");
    // A worker leaves the outputs to its parent. A daemon, whose parent has gone, does not.
    if (!has_own_file && parent_ == getppid()) {
      if (request_.path.empty() || profile.events().empty()) return;
      return Say(absl::StrCat("keyway: the events of forked process ", current_,
                              " were not written. Put %p in the file's name in KEYWAY_PROFILE."));
    }
    if (request_.table) {
      SummaryOptions grouping;
      grouping.group_by_shapes = request_.options.record_shapes;
      FormatOptions format;
      format.sort_by = "self_cpu_us";
      support::QuietWriteAll(STDERR_FILENO, FormatTable(KeyAverages(profile, grouping), format));
    }
    if (request_.path.empty()) return;
    if (has_own_file || TakeSharedName())
      return static_cast<void>(ExportForThisProcess(profile, request_.path, "exit"));
    const std::string path = ExportForThisProcess(profile, WithProcessId(request_.path), "exit");
    Say(absl::StrCat("keyway: another process has the file's name, so this one wrote ",
                     support::Printable(path)));
  }

 private:
  // The first process has a right to the name. Once it has gone without writing, a descendant may.
  // A device or a pipe can be written by all.
  bool TakeSharedName() {
    std::error_code ignored;
    if (std::filesystem::is_other(request_.path, ignored) ||
        absl::StartsWith(request_.path, "/dev/"))
      return true;
    if (current_ != first_ && kill(first_, 0) == 0) return false;
    return !name_is_taken_.exchange(true) || current_ == first_;
  }

  const Request request_;
  const pid_t first_ = getpid();
  pid_t current_ = first_;
  pid_t parent_ = -1;  // If this process was forked since the capture began.
  std::atomic<bool>& name_is_taken_ = NewFamilyFlag();
  Session session_;
  std::optional<SnapshotOnSignal> on_signal_;
  std::optional<CrashReporter> crash_reporter_;
};

WholeRunCapture* capture = nullptr;  // Set once, and never freed.

void Finish() {
  std::string error;
  if (!support::Try(&error, [] { capture->Finish(); })) Say(error);
}

constexpr support::ForkHandlers kForkHandlers = {nullptr, nullptr, [] {
                                                   capture->OnForkInChild();
                                                   ResetLastWordsInChild();
                                                 }};

// The priority puts these before the program's static constructors, and after its destructors.
[[gnu::constructor(101)]] void StartFromEnvironment() {
  if (const char* const value = secure_getenv("KEYWAY_PROFILE")) StartCapture(value);
}
[[gnu::destructor(101)]] void FinishAtExit() { FinishCapture(); }

}  // namespace

void StartCapture(std::string_view value) noexcept {
  if (capture != nullptr || support::MeansOff(value)) return;
  std::string error;
  const bool started = support::Try(&error, [value] {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): Try catches it.
    capture = new WholeRunCapture(ParseRequest(value));
    support::SetForkHandlers(support::ForkStage::kCapture, kForkHandlers);
    if (capture->has_output()) ArrangeLastWords(&Finish);
  });
  if (started) return;
  Say(absl::StrCat("keyway: ignoring KEYWAY_PROFILE: ", absl::StripPrefix(error, "keyway: "), " ",
                   kValidForms));
}

void FinishCapture() noexcept { SayLastWords(); }

}  // namespace keyway::profiler::internal
