// SnapshotOnSignal. The handler only posts a semaphore, and a thread does the rest.

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <exception>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/capture/output_names.h"
#include "keyway/profiler_plugin/flight_recorder.h"
#include "keyway/profiler_plugin/recorder/recorder_lock.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/text.h"

namespace keyway::profiler {
namespace {

// Static, so that a handler that is still running when its worker ends has something to post to.
struct Mailbox {
  std::atomic<int> signal{0};  // Zero while it is free. Written under the RecorderLock.
  bool is_initialised = false;
  sem_t requests{};
};
std::array<Mailbox, 16> mailboxes;
std::array<struct sigaction, NSIG> previous_actions;  // Under the RecorderLock.

void OnSignal(int signal) {
  const int saved_errno = errno;
  for (Mailbox& mailbox : mailboxes) {
    if (mailbox.signal == signal) sem_post(&mailbox.requests);
  }
  errno = saved_errno;
}

Mailbox* FindMailbox(int signal) {
  const auto found = std::find_if(mailboxes.begin(), mailboxes.end(),
                                  [signal](const Mailbox& box) { return box.signal == signal; });
  return found != mailboxes.end() ? &*found : nullptr;
}

// Has a signal posted to a semaphore for as long as it lives.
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
    const internal::RecorderLock lock;
    mailbox_ = FindMailbox(0);
    if (mailbox_ == nullptr) {
      throw Error(absl::StrCat("keyway: there are ", mailboxes.size(), " SnapshotOnSignals, ",
                               "which is the limit. Destroy one first."));
    }
    if (!std::exchange(mailbox_->is_initialised, true)) sem_init(&mailbox_->requests, 0, 0);
    DropRequests();
    const bool is_first = FindMailbox(signal) == nullptr;
    mailbox_->signal = signal;
    action = {};
    action.sa_handler = &OnSignal;
    action.sa_flags = SA_RESTART;
    if (is_first) sigaction(signal, &action, &previous_actions[signal]);
  }
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  ~Subscription() {
    const internal::RecorderLock lock;
    const int signal = mailbox_->signal.exchange(0);
    if (FindMailbox(signal) == nullptr) sigaction(signal, &previous_actions[signal], nullptr);
  }

  // Returns after the signal, or Wake. A burst of them counts as one.
  void Wait() {
    while (sem_wait(&mailbox_->requests) != 0) {
    }
    DropRequests();
  }
  void Wake() { sem_post(&mailbox_->requests); }

 private:
  void DropRequests() {
    while (sem_trywait(&mailbox_->requests) == 0) {
    }
  }

  Mailbox* mailbox_;
};

}  // namespace

class SnapshotOnSignal::Worker {
 public:
  Worker(const Session& session, int signal, std::string path)
      : session_(session), path_(std::move(path)), subscription_(signal) {
    // The program's own signals must not go to this thread.
    sigset_t all;
    sigset_t previous_mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_mask);
    thread_ = std::make_unique<std::thread>([this] { Serve(); });
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
  }

  ~Worker() {
    if (getpid() == pid_) {
      stopping_ = true;
      subscription_.Wake();
      thread_->join();
    } else {
      [[maybe_unused]] const std::thread* const not_in_this_process = thread_.release();
    }
  }

 private:
  void Serve() {
    pthread_setname_np(pthread_self(), "keyway-snapshot");
    for (int count = 1;; ++count) {
      subscription_.Wait();
      if (stopping_) return;
      std::string report;
      try {
        report =
            "keyway: wrote a snapshot to " + support::Printable(internal::ExportForThisProcess(
                                                 session_.Snapshot(), path_, absl::StrCat(count)));
      } catch (const std::exception& error) {
        report = error.what();
      }
      support::QuietWriteAll(STDERR_FILENO, report + "\n");
    }
  }

  const Session& session_;
  const std::string path_;
  const pid_t pid_ = getpid();
  Subscription subscription_;
  std::atomic<bool> stopping_{false};
  std::unique_ptr<std::thread> thread_;
};

SnapshotOnSignal::SnapshotOnSignal(const Session& session, int signal, std::string path)
    : worker_(std::make_unique<Worker>(session, signal, std::move(path))) {}

SnapshotOnSignal::~SnapshotOnSignal() = default;

}  // namespace keyway::profiler
