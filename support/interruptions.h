// Guards that keep a thread from being interrupted for a moment. A signal or a cancellation that
// arrives meanwhile is delivered later.

#ifndef KEYWAY_SUPPORT_INTERRUPTIONS_H_
#define KEYWAY_SUPPORT_INTERRUPTIONS_H_

#include <pthread.h>

#include <csignal>
#include <exception>
#include <initializer_list>

namespace keyway::support {

// Blocks every signal except those raised by a fault: a fault whose signal is blocked ends the
// process without running its handler. It costs two system calls, and is async-signal-safe.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS})
      sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

// Holds back pthread_cancel, if `needed`. Cancellation unwinds the stack as an exception does, and
// ends the process if it meets a noexcept function or a catch (...) that does not throw it on.
class CancellationBlocked {
 public:
  explicit CancellationBlocked(bool needed = true) : needed_(needed) {
    if (__builtin_expect(needed_, 0)) pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_);
  }
  CancellationBlocked(const CancellationBlocked&) = delete;
  CancellationBlocked& operator=(const CancellationBlocked&) = delete;
  ~CancellationBlocked() {
    if (__builtin_expect(needed_, 0)) pthread_setcancelstate(previous_, nullptr);
  }

 private:
  bool needed_;
  int previous_;
};

// Call this in a catch (...) block, to let a thread cancellation continue. A cancellation is not a
// C++ exception, so std::current_exception() is null for it.
[[gnu::always_inline]] inline void RethrowIfCancelled() {
  if (!std::current_exception()) throw;
}

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_INTERRUPTIONS_H_
