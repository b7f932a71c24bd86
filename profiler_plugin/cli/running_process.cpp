#include "keyway/profiler_plugin/cli/running_process.h"

#include <fcntl.h>
#include <sys/types.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/version.h"
#include "keyway/profiler_plugin/output/live/dump.h"
#include "keyway/profiler_plugin/output/live/page.h"
#include "keyway/support/own_descriptor.h"
#include "keyway/support/processes.h"
#include "keyway/support/text.h"

namespace keyway::profiler::cli {

namespace {

namespace fs = std::filesystem;
using internal::PageHeader;
using internal::PageReply;
using std::chrono::steady_clock;

template <class... Parts>
[[noreturn]] void Fail(pid_t process, const Parts&... parts) {
  throw Error(absl::StrCat("keyway-trace: process ", process, " ", parts...));
}

// A field of /proc/PID/status, or nothing.
std::string StatusField(const std::string& folder, std::string_view name) {
  std::ifstream status(folder + "/status");
  for (std::string line; std::getline(status, line);) {
    if (absl::StartsWith(line, absl::StrCat(name, ":\t"))) return line.substr(name.size() + 2);
  }
  return "";
}

std::string FolderOf(pid_t process) { return absl::StrCat("/proc/", process); }

// In a container, a process or a thread knows itself by another id.
std::int64_t InnermostId(const std::string& folder) {
  const std::string ids = StatusField(folder, "NSpid");
  std::int64_t id = 0;
  return absl::SimpleAtoi(
             ids.empty() ? StatusField(folder, "Pid") : ids.substr(ids.rfind('\t') + 1), &id)
             ? id
             : 0;
}

bool IsStopped(pid_t process) {
  return absl::StartsWithIgnoreCase(StatusField(FolderOf(process), "State"), "t");
}

bool IsLinkTo(const fs::path& link, const char* name) {
  std::error_code ignored;
  return fs::read_symlink(link, ignored) == absl::StrCat("/memfd:", name, " (deleted)");
}

// Opens one of the process's descriptors, if that is a file in memory with this name. The process
// can change it at any moment, so the file is checked once it is held and before it is opened.
bool OpenInMemory(const fs::path& link, const char* name, int flags, support::OwnDescriptor& file) {
  support::OwnDescriptor held;
  if (!IsLinkTo(link, name) || !held.Reset(open(link.c_str(), O_PATH | O_CLOEXEC))) return false;
  const std::string own = absl::StrCat("/proc/self/fd/", held.get());
  std::error_code ignored;
  return IsLinkTo(own, name) && fs::is_regular_file(own, ignored) &&
         file.Reset(open(own.c_str(), flags | O_CLOEXEC)) && fcntl(file.get(), F_GET_SEALS) >= 0;
}

std::string VersionText(std::int64_t version) {
  return absl::StrCat(version / 10'000, ".", version / 100 % 100, ".", version % 100);
}

void Pause() { std::this_thread::sleep_for(std::chrono::milliseconds(10)); }

}  // namespace

RunningProcess::RunningProcess(pid_t process) {
  // A process that has just begun may need a moment to make its page.
  for (int tries = 0; tries < 30; ++tries, Pause()) {
    if (Open(process)) return;
    if (support::HasEnded(process)) Fail(process, "does not exist.");
  }
  Fail(process,
       "cannot be looked at. Start it with python -m keyway, or with KEYWAY_PROFILE=attach if it "
       "has keyway in it.");
}

std::unique_ptr<RunningProcess> RunningProcess::TryOpen(pid_t process) {
  std::unique_ptr<RunningProcess> running(new RunningProcess);
  return running->Open(process) ? std::move(running) : nullptr;
}

bool RunningProcess::Open(pid_t process) {
  process_ = process;
  std::error_code error;
  for (fs::directory_iterator link(FolderOf(process) + "/fd", error);
       !error && link != fs::directory_iterator(); link.increment(error)) {
    if (!OpenInMemory(link->path(), internal::kPageName, O_RDWR, page_)) continue;
    const auto header = internal::ReadPart<PageHeader>(page_.get());
    if (header.magic != PageHeader().magic || header.process != InnermostId(FolderOf(process)))
      continue;
    if (header.version != KEYWAY_VERSION) {
      Fail(process, "has keyway ", VersionText(header.version), ", and this is ",
           VersionText(KEYWAY_VERSION), ". Use the keyway-trace that came with it.");
    }
    return true;
  }
  if (error == std::errc::permission_denied && !support::HasEnded(process))
    Fail(
        process,
        "is another user's, or has made itself not dumpable. Run this as the user who started it.");
  return false;
}

internal::Dump RunningProcess::ReadDump() const {
  std::optional<std::string> text;
  for (int tries = 0; tries < 30 && !(text = internal::ReadDumpText(page_.get())); ++tries) Pause();
  if (!text) Fail(process_, "has a damaged page. Try again.");
  internal::Dump dump = internal::DecodeDump(*text);
  dump.process = process_;
  dump.is_stopped = IsStopped(process_);
  const std::chrono::duration<double, std::micro> now = steady_clock::now().time_since_epoch();
  dump.stale_us = std::max(now.count() - dump.taken_us, 0.0);
  std::map<std::int64_t, std::string> names;
  std::error_code error;
  for (fs::directory_iterator task(FolderOf(process_) + "/task", error);
       !error && task != fs::directory_iterator(); task.increment(error))
    names[InnermostId(task->path())] = StatusField(task->path(), "Name");
  for (internal::Dump::Thread& thread : dump.threads) thread.name = names[thread.id];
  return dump;
}

void RunningProcess::CheckRunning() const {
  if (support::HasEnded(process_)) Fail(process_, "has ended.");
  if (IsStopped(process_)) Fail(process_, "is stopped. Only dump works until it gets SIGCONT.");
}

void RunningProcess::Run(internal::PageRequest request,
                         const std::function<void(const std::string& path)>& use) const {
  const auto wait_until = [this](std::chrono::milliseconds patience, const char* problem,
                                 auto is_done) {
    for (const auto deadline = steady_clock::now() + patience; !is_done(); Pause()) {
      CheckRunning();
      if (steady_clock::now() > deadline) Fail(process_, problem);
    }
  };
  using std::chrono::seconds;
  wait_until(seconds(5), "is busy with another keyway-trace. Try again later.",
             [&] { return internal::TryLockPage(page_.get()); });
  request.id = steady_clock::now().time_since_epoch().count();
  internal::WritePart(page_.get(), request);
  PageReply reply;
  const auto has_reply = [&] {
    return (reply = internal::ReadPart<PageReply>(page_.get())).id == request.id;
  };
  wait_until(seconds(30), "does not answer. Try dump.", has_reply);
  wait_until(std::chrono::milliseconds(request.milliseconds) + seconds(600),
             "has not finished the job. Try dump.",
             [&] { return has_reply() && reply.state != PageReply::kRunning; });
  support::OwnDescriptor result;
  const bool has_result = OpenInMemory(absl::StrCat(FolderOf(process_), "/fd/", reply.descriptor),
                                       internal::kResultName, O_RDONLY, result);
  internal::UnlockPage(page_.get());
  if (!has_result) Fail(process_, "has lost the result. Try again.");
  if (reply.state == PageReply::kDone) return use(absl::StrCat("/proc/self/fd/", result.get()));
  std::string error(500, '\0');
  error.resize(std::max<ssize_t>(read(result.get(), error.data(), error.size()), 0));
  Fail(process_, "says: ", support::Printable(absl::StripPrefix(error, "keyway: ")));
}

std::vector<std::pair<pid_t, pid_t>> DescendantsOf(pid_t process) {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (fs::directory_iterator each("/proc", error); !error && each != fs::directory_iterator();
       each.increment(error)) {
    if (pid_t id = 0, parent = 0; absl::SimpleAtoi(each->path().filename().string(), &id) &&
                                  absl::SimpleAtoi(StatusField(each->path(), "PPid"), &parent))
      children.emplace(parent, id);
  }
  std::vector<std::pair<pid_t, pid_t>> found = {{process, 0}};
  for (std::size_t i = 0; i < found.size(); ++i) {
    const pid_t parent = found[i].first;
    for (auto [child, end] = children.equal_range(parent); child != end; ++child)
      found.emplace_back(child->second, parent);
    children.erase(parent);
  }
  found.erase(found.begin());
  return found;
}

}  // namespace keyway::profiler::cli
