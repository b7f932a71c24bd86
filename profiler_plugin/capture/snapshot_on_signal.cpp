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
#include "keyway/profiler_plugin/capture/output_names.h"
#include "keyway/profiler_plugin/flight_recorder.h"
#include "keyway/profiler_plugin/session.h"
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

class SnapshotOnSignal::Worker {
 public:
  Worker(const Session& session, int signal, std::string path)
      : session_(session),
        path_(std::move(path)),
        subscription_(signal),
        thread_("snapshot", subscription_.mailbox().bell, [this] { Serve(); }) {}

 private:
  void Serve() {
    if (subscription_.mailbox().requester.exchange(0) != getpid()) return;
    // A forked child numbers its snapshots from 1 again.
    if (std::exchange(counted_in_, getpid()) != getpid()) count_ = 0;
    std::string report;
    support::Try(&report, [&] {
      const std::string path =
          internal::ExportForThisProcess(session_.Snapshot(), path_, absl::StrCat(++count_));
      report = "keyway: wrote a snapshot to " + support::Printable(path);
    });
    support::QuietWriteLine(STDERR_FILENO, report);
  }

  const Session& session_;
  const std::string path_;
  int count_ = 0;
  pid_t counted_in_ = 0;  // The process whose snapshots `count_` counts.
  Subscription subscription_;
  support::HelperThread thread_;
};

SnapshotOnSignal::SnapshotOnSignal(const Session& session, int signal, std::string path)
    : worker_(std::make_unique<Worker>(session, signal, std::move(path))) {}

SnapshotOnSignal::~SnapshotOnSignal() = default;

}  // namespace keyway::profiler
