#include "keyway/profiler_plugin/cli/live_commands.h"

#include <sys/types.h>
#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/cli/command_line.h"
#include "keyway/profiler_plugin/cli/convert.h"
#include "keyway/profiler_plugin/cli/running_process.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/live/dump.h"
#include "keyway/profiler_plugin/output/live/page.h"
#include "keyway/support/text.h"

namespace keyway::profiler::cli {

namespace {

using internal::PageRequest;

pid_t ProcessNamed(const std::string& word) {
  pid_t process = 0;
  if (!absl::SimpleAtoi(word, &process) || process <= 0)
    FailUsage(absl::StrCat("'", support::Printable(word), "' is not a process id"));
  return process;
}

// A child that cannot be looked at is reported, and does not keep the others from being seen.
std::unique_ptr<RunningProcess> TryOpenChild(pid_t process) {
  try {
    return RunningProcess::TryOpen(process);
  } catch (const Error& error) {
    std::cerr << error.what() << "\n";
    return nullptr;
  }
}

// The one process to work on. A launcher stands for none of its ranks.
std::unique_ptr<RunningProcess> OpenTheProcess(const CommandLine& line) {
  if (line.paths.size() != 1) FailUsage("name one process");
  const pid_t process = ProcessNamed(line.paths[0]);
  std::unique_ptr<RunningProcess> running = RunningProcess::TryOpen(process);
  // A launcher may have keyway in it too. It is then quiet while its processes are not.
  const auto is_quiet = [](const RunningProcess& each) {
    return each.ReadDump().quiet_us >= internal::kLeastWaitUs;
  };
  if (running != nullptr && !is_quiet(*running)) return running;
  std::vector<pid_t> children;
  for (const auto& [id, parent] : DescendantsOf(process)) {
    const std::unique_ptr<RunningProcess> child = TryOpenChild(id);
    if (children.size() < 16 && child != nullptr && (running == nullptr || !is_quiet(*child)))
      children.push_back(id);
  }
  if (children.empty())
    return running != nullptr ? std::move(running) : std::make_unique<RunningProcess>(process);
  const std::string advice =
      absl::StrCat("Name one of its processes: ", absl::StrJoin(children, ", "), ".");
  if (running == nullptr)
    throw Error(absl::StrCat("keyway-trace: process ", process, " is a launcher. ", advice));
  std::cerr << absl::StrCat("keyway-trace: process ", process,
                            " runs no operator now, and may be a launcher. ", advice, "\n");
  return running;
}

// A launcher may have a rank in its environment, as under Slurm, and a rank's workers inherit its.
// `children` has each process with its nearest ancestor that has a page.
void MarkRoles(const std::vector<std::pair<pid_t, pid_t>>& children,
               std::map<pid_t, internal::Dump>& dumps) {
  const auto is_its_own = [&](pid_t id, pid_t parent) {
    const internal::Dump& dump = dumps[id];
    return dump.begun_collectives() > 0 ||
           (dump.is_a_rank && dump.rank != dumps[parent].rank && !dump.IsIn("_worker_loop"));
  };
  for (const auto& [id, parent] : children) {
    if (dumps.count(parent) != 0 && dumps[parent].begun_collectives() == 0 &&
        is_its_own(id, parent))
      dumps[parent].is_a_rank = false;
  }
  for (const auto& [id, parent] : children)
    dumps[id].is_worker =
        dumps.count(parent) != 0 && dumps[parent].is_a_rank && !is_its_own(id, parent);
}

}  // namespace

void ShowTop(const CommandLine& line) {
  const std::unique_ptr<RunningProcess> process = OpenTheProcess(line);
  const char* const fresh_screen = line.once                    ? ""
                                   : isatty(STDOUT_FILENO) != 0 ? "\033[H\033[2J"
                                                                : "\n";
  do {
    process->Run({0, PageRequest::kTop, 0, 1000}, [&](const std::string& path) {
      std::string text(std::size_t{1} << 16, '\0');
      text.resize(std::ifstream(path)
                      .read(text.data(), static_cast<std::streamsize>(text.size()))
                      .gcount());
      std::cout << fresh_screen + FormatTop(internal::DecodeTop(text), process->ReadDump())
                << std::flush;
    });
    // This gives another command its turn.
    if (!line.once) std::this_thread::sleep_for(std::chrono::milliseconds(30));
  } while (!line.once && std::cout);
}

std::string DumpProcesses(const CommandLine& line) {
  std::map<pid_t, internal::Dump> dumps;
  std::vector<std::pair<pid_t, pid_t>> children;
  for (const std::string& word : line.paths) {
    const pid_t named = ProcessNamed(word);
    std::vector<std::pair<pid_t, pid_t>> family = DescendantsOf(named);
    family.insert(family.begin(), {named, 0});
    bool has_any = false;
    std::map<pid_t, pid_t> nearest;  // For each process, itself or else an ancestor, with a page.
    for (const auto& [id, parent] : family) {
      const std::unique_ptr<RunningProcess> process =
          id == named ? RunningProcess::TryOpen(id) : TryOpenChild(id);
      const pid_t ancestor = nearest[parent];
      nearest[id] = process != nullptr ? id : ancestor;
      if (process == nullptr) continue;
      has_any = true;
      dumps[id] = process->ReadDump();
      children.emplace_back(id, ancestor);
    }
    if (!has_any) dumps[named] = RunningProcess(named).ReadDump();
  }
  MarkRoles(children, dumps);
  std::vector<internal::Dump> all;
  all.reserve(dumps.size());
  for (auto& [id, dump] : dumps) all.push_back(std::move(dump));
  return FormatDumps(std::move(all));
}

std::string RecordProcess(const CommandLine& line) {
  if (!(line.seconds > 0 && line.seconds * 1000 <= PageRequest::kMostMilliseconds))
    FailUsage("--seconds must be above 0, and at most 3600");
  if (line.output.empty()) FailUsage("record needs --output=FILE");
  CheckFormatOf(line.output);
  internal::CheckWritable(line.output);
  const std::uint32_t flags = (line.shapes ? PageRequest::kShapes : 0) |
                              (line.stack ? PageRequest::kStacks : 0) |
                              (line.recorded_device.empty() ? 0 : PageRequest::kCuda);
  std::string warnings;
  OpenTheProcess(line)->Run(
      {0, PageRequest::kRecord, flags, static_cast<std::uint64_t>(line.seconds * 1000)},
      [&](const std::string& path) { warnings = Convert(path, line.output, "", ""); });
  // Detaching it is safe only while no other thread uses CUDA.
  if (!line.recorded_device.empty() && !absl::StrContains(warnings, "No CUDA activity"))
    warnings += "CUPTI stays attached to the process, whose launches may be slower from now on.\n";
  return warnings;
}

}  // namespace keyway::profiler::cli
