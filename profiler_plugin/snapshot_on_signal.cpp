// SnapshotOnSignal. The handler only posts a semaphore, and a thread does the rest.

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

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
#include "absl/strings/str_replace.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/flight_recorder.h"
#include "keyway/profiler_plugin/session.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/text.h"

namespace keyway::profiler {
namespace {

// Static, so that a handler that is still running when its worker ends has something to post to.
struct Mailbox {
  std::atomic<bool> is_taken{false};
  bool is_initialised = false;
  sem_t requests{};
};
std::array<Mailbox, NSIG> mailboxes;

void OnSignal(int signal) {
  const int saved_errno = errno;
  sem_post(&mailboxes[signal].requests);
  errno = saved_errno;
}

Mailbox& TakeMailbox(int signal) {
  struct sigaction current = {};
  const bool cannot_return_from = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
                                  signal == SIGFPE || signal == SIGKILL || signal == SIGSTOP;
  if (cannot_return_from || sigaction(signal, nullptr, &current) != 0 ||
      mailboxes[signal].is_taken.exchange(true)) {
    throw Error(absl::StrCat("keyway: signal ", signal, " cannot be used for snapshots, or is ",
                             "already. Choose another, such as SIGUSR2."));
  }
  Mailbox& mailbox = mailboxes[signal];
  if (!std::exchange(mailbox.is_initialised, true)) sem_init(&mailbox.requests, 0, 0);
  return mailbox;
}

}  // namespace

class SnapshotOnSignal::Worker {
 public:
  Worker(const Session& session, int signal, std::string path)
      : session_(session), signal_(signal), path_(std::move(path)), mailbox_(TakeMailbox(signal)) {
    DropRequests();
    // The program's own signals must not go to this thread.
    sigset_t all;
    sigset_t previous_mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_mask);
    thread_ = std::make_unique<std::thread>([this] { Serve(); });
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);

    struct sigaction action = {};
    action.sa_handler = &OnSignal;
    action.sa_flags = SA_RESTART;
    sigaction(signal, &action, &previous_);
  }

  ~Worker() {
    sigaction(signal_, &previous_, nullptr);
    if (getpid() == pid_) {
      stopping_ = true;
      sem_post(&mailbox_.requests);
      thread_->join();
    } else {
      [[maybe_unused]] const std::thread* const not_in_this_process = thread_.release();
    }
    mailbox_.is_taken = false;
  }

 private:
  void DropRequests() {
    while (sem_trywait(&mailbox_.requests) == 0) {
    }
  }

  void Serve() {
    pthread_setname_np(pthread_self(), "keyway-snapshot");
    for (int count = 1;; ++count) {
      while (sem_wait(&mailbox_.requests) != 0) {
      }
      DropRequests();  // A burst of signals is one request.
      if (stopping_) return;
      const std::string path =
          absl::StrReplaceAll(support::ExpandProcessId(path_), {{"%n", absl::StrCat(count)}});
      std::string report = absl::StrCat("keyway: wrote a snapshot to ", support::Printable(path));
      try {
        ExportChromeTrace(session_.Snapshot(), path);
      } catch (const std::exception& error) {
        report = error.what();
      }
      support::QuietWriteAll(STDERR_FILENO, report + "\n");
    }
  }

  const Session& session_;
  const int signal_;
  const std::string path_;
  const pid_t pid_ = getpid();
  Mailbox& mailbox_;
  struct sigaction previous_ = {};
  std::atomic<bool> stopping_{false};
  std::unique_ptr<std::thread> thread_;
};

SnapshotOnSignal::SnapshotOnSignal(const Session& session, int signal, std::string path)
    : worker_(std::make_unique<Worker>(session, signal, std::move(path))) {}

SnapshotOnSignal::~SnapshotOnSignal() = default;

}  // namespace keyway::profiler
