#include "os/thread.hpp"

#include <pthread.h>

#include <system_error>

#include "base/error.hpp"

namespace convoke::os {
namespace {

// A new thread inherits its creator's mask. Blocking signals around its creation leaves no moment
// at which it could take one.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    const sigset_t blocked = all_signals_but_faults();
    pthread_sigmask(SIG_SETMASK, &blocked, &previous_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_;
};

}  // namespace

sigset_t all_signals_but_faults() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS}) sigdelset(&signals, fault);
  return signals;
}

std::thread start_thread(const char* name, std::function<void()> body) try {
  const SignalsBlocked blocked;
  return std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  });
} catch (const std::system_error& error) {
  fail(CONVOKE_ERROR_SYSTEM,
       "cannot start a thread: {}. Check `ulimit -u`, and that `ulimit -v` has room for a stack of "
       "`ulimit -s`",
       error.code().message());
}

}  // namespace convoke::os
