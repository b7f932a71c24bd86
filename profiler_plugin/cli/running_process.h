// The command's side of a running process's page. Nothing that is read from there is trusted.

#ifndef KEYWAY_PROFILER_PLUGIN_CLI_RUNNING_PROCESS_H_
#define KEYWAY_PROFILER_PLUGIN_CLI_RUNNING_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/output/live/dump.h"
#include "keyway/profiler_plugin/output/live/page.h"
#include "keyway/support/own_descriptor.h"

namespace keyway::profiler::cli {

// Every failure throws an Error that says what to do.
class RunningProcess {
 public:
  explicit RunningProcess(pid_t process);
  // Null if the process has no page, or has ended.
  static std::unique_ptr<RunningProcess> TryOpen(pid_t process);

  internal::Dump ReadDump() const;

  // Has the process do a job, and calls `use` with the path of the result.
  void Run(internal::PageRequest request,
           const std::function<void(const std::string& path)>& use) const;

 private:
  RunningProcess() = default;
  bool Open(pid_t process);
  void CheckRunning() const;

  pid_t process_ = 0;
  support::OwnDescriptor page_;
};

// Each process below this one, with its parent. Parents come first.
std::vector<std::pair<pid_t, pid_t>> DescendantsOf(pid_t process);

}  // namespace keyway::profiler::cli

#endif  // KEYWAY_PROFILER_PLUGIN_CLI_RUNNING_PROCESS_H_
