#include "run/supervisor.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>

namespace convoke::tool {
namespace {

using namespace std::chrono_literals;

constexpr Duration kGrace = 2s;         // for the other ranks to print their own errors
constexpr Duration kTimeToExit = 3s;    // between SIGTERM and SIGKILL
constexpr Duration kRepeatGap = 500ms;  // a quicker second SIGINT is the first, sent two ways

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string describe_end(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return text("exited with status {}", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  return text("was killed by signal {} ({})", signal, ::strsignal(signal));
}

}  // namespace

HeldSignals::HeldSignals() {
  for (const int signal :
       {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT}) {
    ::sigaddset(&held_, signal);
  }
  ::pthread_sigmask(SIG_BLOCK, &held_, &original_mask_);
}

HeldSignals::~HeldSignals() { ::pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr); }

siginfo_t HeldSignals::take(Time deadline) const {
  const Duration left = std::clamp<Duration>(deadline - Clock::now(), 0s, 1h);
  const timespec limit{.tv_sec = left / 1s, .tv_nsec = left % 1s / 1ns};
  siginfo_t info{};
  return ::sigtimedwait(&held_, &info, &limit) > 0 ? info : siginfo_t{};
}

int HeldSignals::pending_request_to_end() {
  sigset_t pending;
  ::sigpending(&pending);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    if (::sigismember(&pending, signal) != 1) continue;
    struct sigaction action = {};
    ::sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) return signal;  // nohup's ignored SIGHUP is held too
  }
  return 0;
}

void Supervisor::start(int rank, ProcessSpec spec) {
  spec.signal_mask = signals_.original_mask();
  if (!options_.relay_output) {
    rank_of_[processes_.start(spec)] = rank;
    return;
  }
  Pipe out;
  Pipe err;
  spec.stdout_fd = out.writer();
  spec.stderr_fd = err.writer();
  rank_of_[processes_.start(spec)] = rank;
  relay_.add(std::move(out), STDOUT_FILENO);
  relay_.add(std::move(err), STDERR_FILENO);
}

bool Supervisor::abandon_start_if_signalled() {
  const int signal = HeldSignals::pending_request_to_end();
  if (signal == 0) return false;
  say(text("got signal {} ({}) with {} of {} ranks started", signal, ::strsignal(signal),
           rank_of_.size(), options_.ranks));
  status_ = 128 + signal;
  // Ranks that catch the signal would wait for those that never started.
  enter(Stage::terminating, kTimeToExit);
  return true;
}

int Supervisor::wait() {
  relay_.start();
  while (!processes_.empty()) {
    const siginfo_t signal = signals_.take(stage_ends_);
    if (signal.si_signo == SIGCHLD) {
      // When several SIGCHLDs merge, the one that is kept names the first process to end.
      while (const auto exit = processes_.reap(signal.si_pid)) note(*exit);
    } else if (signal.si_signo != 0) {
      forward(signal.si_signo);
    } else if (Clock::now() >= stage_ends_) {
      escalate();
    }
  }
  // A signal that came before the first rank must not end the launcher before it has said so.
  while (signals_.take(Clock::now()).si_signo != 0) {
  }
  return status_;
}

void Supervisor::forward(int signal) {
  ::sigaddset(&forwarded_, signal);
  processes_.signal(signal);
  if (signal == SIGTSTP) ::raise(SIGSTOP);
  if (signal != SIGINT) return;

  first_interrupt_ = std::min(first_interrupt_, Clock::now());
  if (Clock::now() - first_interrupt_ > kRepeatGap) {
    if (status_ == 0) status_ = 128 + SIGINT;
    enter(Stage::terminating, 0s);
  }
}

void Supervisor::note(const ProcessExit& exit) {
  const int status = shell_status(exit.wait_status);
  if (status == 0 || stage_ > Stage::grace) return;

  const bool was_asked_for =
      WIFSIGNALED(exit.wait_status) && ::sigismember(&forwarded_, WTERMSIG(exit.wait_status)) == 1;
  if (status_ == 0 || !was_asked_for) {
    say(text("rank {} (pid {}) {}{}", rank_of_.at(exit.pid), exit.pid,
             describe_end(exit.wait_status), status_ == 0 ? "" : ", after the first failure"));
  }
  if (status_ != 0) return;
  status_ = status;
  if (!options_.keep_going) enter(Stage::grace, kGrace);
}

void Supervisor::escalate() {
  if (stage_ == Stage::grace) {
    say("ending the other ranks");
    processes_.signal(SIGTERM);
    processes_.signal(SIGCONT);
    enter(Stage::terminating, kTimeToExit);
  } else {
    say("killing the ranks that are still running");
    processes_.signal(SIGKILL);
    enter(Stage::killing, kForever);
  }
}

void Supervisor::enter(Stage stage, Duration limit) {
  stage_ = stage;
  stage_ends_ = after(Clock::now(), limit);
}

}  // namespace convoke::tool
