// A job's processes, which never outlive the launcher.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "run/cores.hpp"
#include "run/pipe.hpp"

namespace convoke::tool {

using Variables = std::vector<std::pair<std::string, std::string>>;

struct ProcessSpec {
  std::vector<std::string> command;
  Variables variables;
  Cpus cpus;  // empty leaves it unbound
  sigset_t signal_mask{};
  bool reads_stdin = false;
  int stdout_fd = STDOUT_FILENO;
  int stderr_fd = STDERR_FILENO;
};

struct CannotExecute {
  int error;  // an errno
};

struct ProcessExit {
  pid_t pid;
  int wait_status;
};

// The group's leader is a watchdog, which kills the group, grandchildren included, once the
// launcher has gone. That works even when the launcher dies of SIGKILL.
class ProcessGroup {
 public:
  ProcessGroup();
  ~ProcessGroup();

  // Only while this process has one thread. Throws CannotExecute.
  pid_t start(const ProcessSpec& spec);

  void signal(int number) const;

  // Collects a process that has ended: that one if it has, or else any.
  std::optional<ProcessExit> reap(pid_t preferred);

  bool empty() const { return running_.empty(); }

 private:
  Pipe lifeline_;
  pid_t watchdog_ = 0;
  std::set<pid_t> running_;
};

}  // namespace convoke::tool
