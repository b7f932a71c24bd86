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
#include "keyway/profiler_plugin/capture/exit_hook.h"
#include "keyway/profiler_plugin/capture/metrics_file.h"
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

// Makes a flag that this process shares with all that are forked from it. It is never freed.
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

// Owns the sessions and outputs that a Request asks for.
class WholeRunCapture {
 public:
  explicit WholeRunCapture(Request request) : request_(std::move(request)) {
    if (request_.stream) {
      Options options = request_.options;
      options.stream_to = request_.path;
      stream_.emplace(options);
    }
    if (keeps_a_profile()) {
      session_.emplace(request_.options);
    } else if (request_.crash) {
      // This session is only for the crash report, which needs the latest events. So it is a ring.
      Options ring = request_.stream ? Options() : request_.options;
      if (ring.ring_bytes == 0) ring.ring_bytes = kDefaultRing;
      session_.emplace(ring);
    }
    if (request_.stats || !request_.metrics.empty()) statistics_.emplace();
    if (!request_.metrics.empty())
      metrics_.emplace(*statistics_, request_.metrics, request_.every_seconds);
    if (request_.signal != 0) on_signal_.emplace(*session_, request_.signal, request_.path);
    if (request_.crash) crash_reporter_.emplace();
    for (const std::string& path : {request_.path, request_.metrics}) {
      if (!path.empty() && RankFromEnvironment().world_size > 1 && !absl::StrContains(path, "%r") &&
          !absl::StrContains(path, "%p")) {
        Say("keyway: every rank will write the same file. Put %r in its name in KEYWAY_PROFILE.");
      }
    }
  }

  bool has_device() const { return !request_.options.device.empty(); }
  bool has_output() const { return keeps_a_profile() || stream_ || statistics_; }

  // It must not allocate, since the program's allocator may still be locked for the fork.
  void OnForkInChild() {
    if (session_) SessionAccess::ForgetEvents(*session_);
    parent_ = std::exchange(current_, getpid());
  }

  // Writes every output. If one fails, the others are still written.
  void Finish() {
    const auto attempt = [](bool is_wanted, auto write) {
      std::string error;
      if (is_wanted && !support::Try(&error, write)) Say(error);
    };
    attempt(stream_.has_value(), [this] {
      for (const std::string& warning : stream_->Stop().warnings())
        Say("keyway: " + support::Printable(warning));
    });
    attempt(metrics_.has_value(), [this] { metrics_->Finish(); });
    attempt(request_.stats && !is_worker(), [this] { PrintTable(statistics_->Read(), true); });
    attempt(keeps_a_profile(), [this] { FinishProfile(); });
  }

 private:
  bool keeps_a_profile() const {
    return request_.table || (!request_.path.empty() && !request_.stream);
  }

  // Whether this is a forked child whose parent is still alive. Such a worker leaves the outputs to
  // its parent. A daemon, whose parent has exited, writes them itself.
  bool is_worker() const { return parent_ == getppid(); }

  static void PrintTable(const Summary& summary, bool with_percentiles) {
    FormatOptions format;
    format.sort_by = "self_cpu_us";
    format.with_percentiles = with_percentiles;
    support::QuietWriteAll(STDERR_FILENO, FormatTable(summary, format));
  }

  void FinishProfile() {
    on_signal_.reset();
    const Profile profile = session_->Stop();
    const bool has_own_file = absl::StrContains(request_.path, "%p");
    if (!has_own_file && is_worker()) {
      if (request_.path.empty() || profile.events().empty()) return;
      return Say(absl::StrCat("keyway: the events of forked process ", current_,
                              " were not written. Put %p in the file's name in KEYWAY_PROFILE."));
    }
    if (request_.table) {
      SummaryOptions grouping;
      grouping.group_by_shapes = request_.options.record_shapes;
      PrintTable(KeyAverages(profile, grouping), false);
    }
    if (request_.path.empty()) return;
    if (has_device() && !request_.table) {
      for (const std::string& warning : profile.warnings())
        Say("keyway: " + support::Printable(warning));
    }
    if (has_own_file || TakeSharedName())
      return static_cast<void>(ExportForThisProcess(profile, request_.path, "exit"));
    const std::string path = ExportForThisProcess(profile, WithProcessId(request_.path), "exit");
    Say(absl::StrCat("keyway: another process has the file's name, so this one wrote ",
                     support::Printable(path)));
  }

  // Whether this process may write to a path that has no %p. The first process always may. If that
  // process has exited without writing, one of its descendants may. Any process may write to a
  // device or a pipe.
  bool TakeSharedName() {
    std::error_code ignored;
    if (std::filesystem::is_other(request_.path, ignored) ||
        absl::StartsWith(request_.path, "/dev/"))
      return true;
    if (current_ != first_ && kill(first_, 0) == 0) return false;
    return !name_is_taken_.exchange(true) || current_ == first_;
  }

  const Request request_;
  const pid_t first_ = getpid();  // The process in which the capture began.
  pid_t current_ = first_;
  pid_t parent_ = -1;  // Set if this process was forked after the capture began.
  std::atomic<bool>& name_is_taken_ = NewFamilyFlag();
  std::optional<Session> stream_;
  std::optional<Session> session_;
  std::optional<Statistics> statistics_;
  std::optional<MetricsFile> metrics_;
  std::optional<SnapshotOnSignal> on_signal_;
  std::optional<CrashReporter> crash_reporter_;
};

WholeRunCapture* capture = nullptr;  // Set once, and never freed.

constexpr support::ForkHandlers kForkHandlers = {nullptr, nullptr, [] {
                                                   capture->OnForkInChild();
                                                   ResetExitHookInChild();
                                                 }};

// The priority puts these before the program's static constructors, and after its destructors.
[[gnu::constructor(101)]] void StartFromEnvironment() {
  if (const char* const value = secure_getenv("KEYWAY_PROFILE")) StartCapture(value);
}
[[gnu::destructor(101)]] void FinishAtExit() { FinishCapture(); }

// A device must be stopped while its vendor's libraries still work, and FinishAtExit is too late
// for that. exit() destroys the calling thread's thread-local objects before anything else, so one
// on the main thread finishes the capture. The atexit handler covers an exit() from another thread.
void FinishBeforeDestructors() {
  struct AtExit {
    ~AtExit() { FinishCapture(); }
  };
  if (gettid() == getpid()) {
    [[maybe_unused]] thread_local const AtExit kOnMainThread;
  }
  static_cast<void>(std::atexit(&FinishCapture));
}

}  // namespace

void StartCapture(std::string_view value) noexcept {
  if (capture != nullptr || support::MeansOff(value)) return;
  std::string error;
  const bool started = support::Try(&error, [value] {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): Try catches it.
    capture = new WholeRunCapture(ParseRequest(value));
    support::SetForkHandlers(support::ForkStage::kCapture, kForkHandlers);
    if (capture->has_output()) InstallExitHook([] { capture->Finish(); });
    if (capture->has_device()) FinishBeforeDestructors();
  });
  if (started) return;
  Say(absl::StrCat("keyway: ignoring KEYWAY_PROFILE: ", absl::StripPrefix(error, "keyway: "), " ",
                   kValidForms));
}

void FinishCapture() noexcept { RunExitHook(); }

}  // namespace keyway::profiler::internal
