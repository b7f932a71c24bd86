// SnapshotOnSignal. The handler only rings a bell, and a helper thread does the rest.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/crash/snapshotter.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/flight_recorder.h"
#include "keyway/profiler_plugin/model/run_mark.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/profiler_plugin/output/timeline/trace_writers.h"
#include "keyway/profiler_plugin/profile.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/profiler_plugin/session/output_names.h"
#include "keyway/profiler_plugin/session/say.h"
#include "keyway/support/helper_thread.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/settings_lock.h"
#include "keyway/support/text.h"
#include "keyway/support/try.h"

namespace keyway::profiler {
namespace {

// Carries requests from the signal handler to one Worker. Mailboxes are static, so that a handler
// that is still running when its Worker is destroyed writes to valid memory.
struct Mailbox {
  // Zero while the mailbox is free. Written under LockSettings, and read by the handler without it.
  std::atomic<int> signal{0};
  // The process that has asked for a snapshot, or zero. A burst of signals counts as one, and a
  // forked child does not act on its parent's.
  std::atomic<pid_t> requester{0};
  support::Bell bell;
};
std::array<Mailbox, 16> mailboxes;
std::array<struct sigaction, NSIG> actions_before_subscribing
    ABSL_GUARDED_BY(support::SettingsMutex());

void OnSignal(int signal) {
  const int saved_errno = errno;
  for (Mailbox& mailbox : mailboxes) {
    if (mailbox.signal != signal) continue;
    mailbox.requester = getpid();
    mailbox.bell.Ring();
  }
  errno = saved_errno;
}

Mailbox* FindMailbox(int signal) {
  const auto found = std::find_if(mailboxes.begin(), mailboxes.end(),
                                  [signal](const Mailbox& box) { return box.signal == signal; });
  return found != mailboxes.end() ? &*found : nullptr;
}

// While a Subscription lives, its signal is delivered to its mailbox.
class Subscription {
 public:
  explicit Subscription(int signal) {
    struct sigaction action = {};
    const bool cannot_return_from = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
                                    signal == SIGFPE || signal == SIGKILL || signal == SIGSTOP;
    if (cannot_return_from || sigaction(signal, nullptr, &action) != 0) {
      throw Error(absl::StrCat("keyway: signal ", signal, " cannot be used for snapshots. ",
                               "Choose another, such as SIGUSR2."));
    }
    const auto lock = support::LockSettings();
    mailbox_ = FindMailbox(0);
    if (mailbox_ == nullptr) {
      throw Error(absl::StrCat("keyway: there are ", mailboxes.size(), " SnapshotOnSignals, ",
                               "which is the limit. Destroy one first."));
    }
    mailbox_->requester = 0;
    const bool is_first = FindMailbox(signal) == nullptr;
    mailbox_->signal = signal;
    action = {};
    action.sa_handler = &OnSignal;
    action.sa_flags = SA_RESTART;
    if (is_first) sigaction(signal, &action, &actions_before_subscribing[signal]);
  }
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  ~Subscription() {
    const auto lock = support::LockSettings();
    const int signal = mailbox_->signal.exchange(0);
    struct sigaction current = {};
    sigaction(signal, nullptr, &current);
    // A handler that the program has installed since is left alone.
    if (FindMailbox(signal) == nullptr && current.sa_handler == &OnSignal)
      sigaction(signal, &actions_before_subscribing[signal], nullptr);
  }

  Mailbox& mailbox() const { return *mailbox_; }

 private:
  Mailbox* mailbox_;
};

}  // namespace

class internal::Snapshotter::Worker {
 public:
  Worker(const Session& session, int signal, OutputName name)
      : session_(session),
        name_(std::move(name)),
        subscription_(signal),
        thread_("snapshot", subscription_.mailbox().bell, [this] { Serve(); }) {}

 private:
  void Serve() {
    if (subscription_.mailbox().requester.exchange(0) != getpid()) return;
    // With %p in the name, a forked child's numbers are free from 1.
    if (std::exchange(counted_in_, getpid()) != getpid()) number_ = 0;
    std::string report;
    support::Try(&report, [&] {
      const Profile profile = session_.Snapshot();
      const OwnName written =
          name_.WriteNumbered(number_, [&](OutputFile& file, const OwnName& /*name*/) {
            TraceOptions options = RankFromEnvironment();
            options.metadata.emplace_back(kSnapshotKey, absl::StrCat(number_));
            WriteTrace(profile, options, file);
          });
      SayWarnings(profile);
      report = "keyway: wrote a snapshot to " + support::Printable(written.path);
    });
    support::QuietWriteLine(STDERR_FILENO, report);
  }

  const Session& session_;
  const OutputName name_;
  int number_ = 0;        // That of the latest snapshot.
  pid_t counted_in_ = 0;  // The process that took it.
  Subscription subscription_;
  support::HelperThread thread_;
};

internal::Snapshotter::Snapshotter(const Session& session, int signal, OutputName name)
    : worker_(std::make_unique<Worker>(session, signal, std::move(name))) {}

internal::Snapshotter::~Snapshotter() = default;

SnapshotOnSignal::SnapshotOnSignal(const Session& session, int signal, std::string path) {
  internal::OutputName name(std::move(path), internal::Origin::Here());
  internal::CheckWritable(name.FirstPath());
  snapshotter_ = std::make_unique<internal::Snapshotter>(session, signal, std::move(name));
}

SnapshotOnSignal::~SnapshotOnSignal() = default;

}  // namespace keyway::profiler
