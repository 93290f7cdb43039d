#include "base/write_signals.hpp"

#include <cerrno>
#include <initializer_list>

namespace convoke {

WriteSignalsDiscarded::WriteSignalsDiscarded() {
  sigemptyset(&blocked_);
  sigaddset(&blocked_, SIGPIPE);
  sigaddset(&blocked_, SIGXFSZ);
  sigset_t previous;
  pthread_sigmask(SIG_BLOCK, &blocked_, &previous);
  for (const int signal : {SIGPIPE, SIGXFSZ}) {
    if (sigismember(&previous, signal) == 1) sigdelset(&blocked_, signal);
  }
}

WriteSignalsDiscarded::~WriteSignalsDiscarded() {
  constexpr timespec kAtOnce = {};
  const int code = errno;
  while (sigtimedwait(&blocked_, nullptr, &kAtOnce) > 0) continue;
  pthread_sigmask(SIG_UNBLOCK, &blocked_, nullptr);
  errno = code;
}

}  // namespace convoke
