#include "keyway/profiler_plugin/capture/environment_capture.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "keyway/profiler_plugin/capture/output_names.h"
#include "keyway/profiler_plugin/flight_recorder.h"
#include "keyway/profiler_plugin/profiler.h"
#include "keyway/support/fork_handlers.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::string_view kValidForms =
    "Valid forms: table, FILE.json, FILE.json.gz or file=PATH, and any of shapes, flops, memory, "
    "stack, ring, ring=BYTES, signal=USR1, signal=USR2 and crash, separated by commas.";
constexpr std::size_t kDefaultRing = std::size_t{1} << 20;

struct Request {
  Options options;
  bool table = false;
  std::string path;
  int signal = 0;
  bool crash = false;
};

// "4096", "64k" or "1m"; zero if it is none of those.
std::size_t ParseBytes(std::string_view text) {
  int shift = 0;
  if (absl::ConsumeSuffix(&text, "k")) shift = 10;
  if (shift == 0 && absl::ConsumeSuffix(&text, "m")) shift = 20;
  unsigned number = 0;
  return absl::SimpleAtoi(text, &number) ? std::size_t{number} << shift : 0;
}

// Returns whether `item` makes sense.
bool ParseItem(std::string_view item, Request& request) {
  const std::string lower = absl::AsciiStrToLower(item);
  std::string_view word = lower;
  Options& options = request.options;
  const std::pair<std::string_view, bool*> switches[] = {
      {"table", &request.table},      {"shapes", &options.record_shapes},
      {"flops", &options.with_flops}, {"memory", &options.profile_memory},
      {"stack", &options.with_stack}, {"crash", &request.crash}};
  for (const auto& [name, value] : switches) {
    if (word == name) return *value = true;
  }
  // Any other item with an '=' is kept for options, so that a new one never changes a path.
  const bool is_named = absl::StartsWith(word, "file=");
  if (is_named || (!absl::StrContains(word, '=') && word.find_first_of("./") != word.npos)) {
    if (is_named) item.remove_prefix(word.find('=') + 1);
    // Now, since the program may change its folder.
    return !item.empty() && std::exchange(request.path, std::filesystem::absolute(item)).empty();
  }
  if (word == "ring" || absl::ConsumePrefix(&word, "ring=")) {
    options.ring_bytes = word == "ring" ? kDefaultRing : ParseBytes(word);
    return options.ring_bytes != 0;
  }
  if (!absl::ConsumePrefix(&word, "signal=")) return false;
  absl::ConsumePrefix(&word, "sig");
  request.signal = word == "usr1" ? SIGUSR1 : SIGUSR2;
  return word == "usr1" || word == "usr2";
}

Request Parse(std::string_view text) {
  Request request;
  for (const std::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    if (!ParseItem(absl::StripAsciiWhitespace(item), request)) {
      throw Error(absl::StrCat("cannot make sense of '", support::Printable(item), "'."));
    }
  }
  if (request.path.empty() && request.signal != 0) throw Error("signal= needs a file to write.");
  if (request.path.empty() && !request.table && !request.crash) throw Error("it names no output.");
  // Left on only in case of a crash, a session must not fill up.
  if (request.crash && request.path.empty() && !request.table && request.options.ring_bytes == 0) {
    request.options.ring_bytes = kDefaultRing;
  }
  return request;
}

void Say(std::string_view text) { support::QuietWriteAll(STDERR_FILENO, text); }

class WholeRunCapture {
 public:
  explicit WholeRunCapture(Request request)
      : request_(std::move(request)), session_(request_.options) {
    if (request_.signal != 0) on_signal_.emplace(session_, request_.signal, request_.path);
    if (request_.crash) crash_reporter_.emplace();
    if (!request_.path.empty() && RankFromEnvironment().world_size > 1 &&
        !absl::StrContains(request_.path, "%r") && !absl::StrContains(request_.path, "%p")) {
      Say("keyway: every rank will write the same file. Put %r in its name in KEYWAY_PROFILE.\n");
    }
  }

  // In the child of a fork, whose profile is to hold only its own events.
  void StartAgain() { session_ = Session(request_.options); }

  void Finish() {
    // A forked child would write over its parent's file.
    if (getpid() != pid_ && !absl::StrContains(request_.path, "%p")) return;
    on_signal_.reset();
    const Profile profile = session_.Stop();
    if (request_.table) {
      SummaryOptions grouping;
      grouping.group_by_shapes = request_.options.record_shapes;
      FormatOptions format;
      format.sort_by = "self_cpu_us";
      Say(FormatTable(KeyAverages(profile, grouping), format));
    }
    if (!request_.path.empty()) ExportForThisProcess(profile, request_.path, "exit");
  }

 private:
  const Request request_;
  const pid_t pid_ = getpid();
  Session session_;
  std::optional<SnapshotOnSignal> on_signal_;
  std::optional<CrashReporter> crash_reporter_;
};

std::atomic<WholeRunCapture*> capture{nullptr};  // Never freed.

constexpr support::ForkHandlers kForkHandlers = {nullptr, nullptr, [] {
                                                   try {
                                                     if (WholeRunCapture* const running = capture)
                                                       running->StartAgain();
                                                   } catch (const std::exception& error) {
                                                     Say(absl::StrCat(error.what(), "\n"));
                                                     capture = nullptr;
                                                   }
                                                 }};

// The priority puts these before the program's static constructors, and after its destructors.
[[gnu::constructor(101)]] void StartFromEnvironment() {
  if (const char* const value = secure_getenv("KEYWAY_PROFILE")) StartCapture(value);
}
[[gnu::destructor(101)]] void FinishAtExit() { FinishCapture(); }

}  // namespace

void StartCapture(std::string_view value) noexcept {
  if (capture != nullptr || support::MeansOff(value)) return;
  try {
    capture = new WholeRunCapture(Parse(value));
    support::SetForkHandlers(support::ForkStage::kCapture, kForkHandlers);
  } catch (const std::exception& error) {
    Say(absl::StrCat("keyway: ignoring KEYWAY_PROFILE: ",
                     absl::StripPrefix(error.what(), "keyway: "), " ", kValidForms, "\n"));
  }
}

void FinishCapture() noexcept {
  try {
    if (WholeRunCapture* const running = capture.exchange(nullptr)) running->Finish();
  } catch (const std::exception& error) {
    Say(absl::StrCat(error.what(), "\n"));
  }
}

}  // namespace keyway::profiler::internal
