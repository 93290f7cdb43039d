#include "run/process_group.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

namespace convoke::tool {
namespace {

pid_t fork_or_fail() {
  const pid_t pid = ::fork();
  if (pid < 0) fail_with_errno("start a process");
  return pid;
}

[[noreturn]] void become_watchdog(Pipe& lifeline) {
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  ::prctl(PR_SET_NAME, "job-watchdog");
  lifeline.close_writer();
  char byte = 0;
  while (::read(lifeline.reader(), &byte, 1) != 0) {
  }
  ::kill(-::getpid(), SIGKILL);
  ::_exit(EXIT_FAILURE);
}

// Returns only on failure, with errno set.
void execute(const ProcessSpec& spec) {
  if (!spec.reads_stdin) ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  ::dup2(spec.stdout_fd, STDOUT_FILENO);
  ::dup2(spec.stderr_fd, STDERR_FILENO);
  if (!spec.cpus.empty()) bind_this_process(spec.cpus);
  for (const auto& [name, value] : spec.variables) ::setenv(name.c_str(), value.c_str(), 1);
  ::sigprocmask(SIG_SETMASK, &spec.signal_mask, nullptr);

  std::vector<char*> arguments;
  arguments.reserve(spec.command.size() + 1);
  for (const std::string& word : spec.command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  ::execvp(arguments[0], arguments.data());
}

}  // namespace

ProcessGroup::ProcessGroup() {
  ::signal(SIGCHLD, SIG_DFL);  // an inherited SIG_IGN would discard the ranks' statuses
  watchdog_ = fork_or_fail();
  if (watchdog_ == 0) become_watchdog(lifeline_);
  ::setpgid(watchdog_, watchdog_);
}

ProcessGroup::~ProcessGroup() {
  signal(SIGKILL);
  for (const pid_t pid : running_) ::waitpid(pid, nullptr, 0);
  ::waitpid(watchdog_, nullptr, 0);
}

pid_t ProcessGroup::start(const ProcessSpec& spec) {
  Pipe report;
  const pid_t pid = fork_or_fail();
  if (pid == 0) {
    ::setpgid(0, watchdog_);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // for a program that leaves the group
    execute(spec);
    const int error = errno;
    ::_exit(::write(report.writer(), &error, sizeof error) > 0 ? 127 : 126);
  }
  running_.insert(pid);
  report.close_writer();
  int error = 0;
  if (::read(report.reader(), &error, sizeof error) > 0) throw CannotExecute{error};
  return pid;
}

void ProcessGroup::signal(int number) const {
  ::kill(-watchdog_, number);
  for (const pid_t pid : running_) {
    const pid_t group = ::getpgid(pid);
    if (group != watchdog_) ::kill(group == pid ? -pid : pid, number);
  }
}

// The watchdog is left uncollected, so that the group's id cannot go to another process.
std::optional<ProcessExit> ProcessGroup::reap(pid_t preferred) {
  int status = 0;
  const auto ended = [&](pid_t pid) { return ::waitpid(pid, &status, WNOHANG) == pid; };
  auto found = running_.find(preferred);
  if (found == running_.end() || !ended(preferred)) {
    found = std::find_if(running_.begin(), running_.end(), ended);
  }
  if (found == running_.end()) return std::nullopt;
  return ProcessExit{running_.extract(found).value(), status};
}

}  // namespace convoke::tool
