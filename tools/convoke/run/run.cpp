#include "run/run.hpp"

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "random_token.hpp"
#include "rendezvous/stores/meeting.hpp"
#include "run/supervisor.hpp"

namespace convoke::tool {
namespace {

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

void check(const RunOptions& options) {
  if (options.command.empty()) refuse("name a program, as in: convoke run -n 4 -- ./program");
  if (options.host_index >= options.hosts) {
    refuse("--host-index is {}, but with --hosts {} it must be from 0 to {}", options.host_index,
           options.hosts, options.hosts - 1);
  }
  if (options.ranks > INT_MAX / options.hosts) {
    refuse("{} ranks on each of {} hosts are too many", options.ranks, options.hosts);
  }
  if (options.hosts > 1 && options.store.empty() && !is_set("CONVOKE_STORE")) {
    refuse("a job on several hosts needs a place to meet: add --store tcp://FIRST_HOST:PORT");
  }
  if (!options.store.empty()) parse_store_url(options.store);
}

Variables job_variables(const RunOptions& options) {
  Variables variables{{"CONVOKE_SIZE", std::to_string(options.ranks * options.hosts)},
                      {"CONVOKE_LOCAL_SIZE", std::to_string(options.ranks)}};
  if (!options.store.empty()) variables.emplace_back("CONVOKE_STORE", options.store);
  if (options.hosts > 1) return variables;

  if (options.store.empty()) variables.emplace_back("CONVOKE_STORE", "local://" + random_token());
  if (!is_set("CONVOKE_SECRET")) variables.emplace_back("CONVOKE_SECRET", random_token());
  return variables;
}

// Keeps a pipe from being given the number of a standard stream that was closed.
void fill_closed_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

void start_ranks(const RunOptions& options, Supervisor& supervisor) {
  const Variables variables = job_variables(options);
  std::vector<Cpus> shares;
  if (options.bind) shares = share_out(usable_cores(), options.ranks);

  for (int local = 0; local < options.ranks; ++local) {
    const int rank = options.host_index * options.ranks + local;
    ProcessSpec spec{.command = options.command, .variables = variables};
    spec.variables.emplace_back("CONVOKE_RANK", std::to_string(rank));
    if (!shares.empty()) spec.cpus = shares[local];
    // The ranks are not the terminal's foreground group, so reading it would stop them.
    spec.reads_stdin = rank == 0 && ::isatty(STDIN_FILENO) == 0;
    supervisor.start(rank, std::move(spec));
  }
}

}  // namespace

int run(const RunOptions& options) {
  check(options);
  fill_closed_standard_streams();
  Supervisor supervisor(options);
  try {
    start_ranks(options, supervisor);
  } catch (const CannotExecute& failure) {
    const std::string& program = options.command.front();
    const bool is_here = failure.error == ENOENT && program.find('/') == std::string::npos &&
                         ::access(program.c_str(), X_OK) == 0;
    supervisor.say(text("cannot run '{}': {}{}", program, std::strerror(failure.error),
                        is_here ? text("; it is not on PATH, so write ./{}", program) : ""));
    return failure.error == ENOENT ? 127 : 126;
  }
  return supervisor.wait();
}

}  // namespace convoke::tool
