#include "run/run.hpp"

#include <sys/resource.h>

#include <cerrno>
#include <cstring>

#include "random_token.hpp"
#include "rendezvous/stores/address.hpp"
#include "run/nccl_preload.hpp"
#include "run/supervisor.hpp"
#include "run/torchrun.hpp"
#include "settings/environment.hpp"

namespace convoke::tool {
namespace {

bool is_set(const char* variable) { return Environment::of_this_process().has(variable); }

// Otherwise the job would fail only once most of its ranks had started.
void check_limits(const RunOptions& options) {
  constexpr rlim_t kOwnDescriptors = 16;
  const rlim_t ranks = options.ranks;
  // Two pipes for each rank here, or else a connection from each rank to every other.
  const rlim_t descriptors = (options.relay_output ? 2 : 1) * ranks + kOwnDescriptors;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) == 0 && descriptors > limit.rlim_cur) {
    refuse("{} ranks need {} open files, but the limit is {}: raise it with `ulimit -n`", ranks,
           descriptors, limit.rlim_cur);
  }
  if (::getuid() != 0 && ::getrlimit(RLIMIT_NPROC, &limit) == 0 && ranks >= limit.rlim_cur) {
    refuse("{} ranks are too many for the limit of {} processes: raise it with `ulimit -u`", ranks,
           limit.rlim_cur);
  }
}

void check(const RunOptions& options) {
  if (options.command.empty()) refuse("name a program, as in: convoke run -n 4 -- ./program");
  if (options.host_index >= options.hosts) {
    refuse("--host-index is {}, but with --hosts {} it must be from 0 to {}", options.host_index,
           options.hosts, options.hosts - 1);
  }
  if (options.ranks > kLargestJob / options.hosts) {
    refuse("{} ranks on each of {} hosts are too many: a job has at most {}", options.ranks,
           options.hosts, kLargestJob);
  }
  if (options.hosts > 1 && options.store.empty() && !is_set("CONVOKE_STORE")) {
    refuse("a job on several hosts needs a place to meet: add --store FIRST_HOST:PORT");
  }
  if (!options.store.empty()) parse_store_url(options.store);
  check_limits(options);
}

Variables job_variables(const RunOptions& options) {
  Variables variables = torchrun_job_variables(options);
  variables.emplace_back("CONVOKE_SIZE", std::to_string(options.ranks * options.hosts));
  variables.emplace_back("CONVOKE_LOCAL_SIZE", std::to_string(options.ranks));
  if (!options.store.empty()) variables.emplace_back("CONVOKE_STORE", options.store);
  if (options.replace_gloo) variables.emplace_back("CONVOKE_REPLACE_GLOO", "1");
  if (options.replace_nccl) variables.emplace_back("LD_PRELOAD", preload_with_nccl_drop_in());
  if (options.hosts > 1) return variables;

  if (options.store.empty()) variables.emplace_back("CONVOKE_STORE", "local://" + random_token());
  if (!is_set("CONVOKE_SECRET") && !is_set("CONVOKE_SECRET_FILE")) {
    variables.emplace_back("CONVOKE_SECRET", random_token());
  }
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
    if (supervisor.abandon_start_if_signalled()) return;
    const int rank = options.host_index * options.ranks + local;
    ProcessSpec spec{.command = options.command, .variables = torchrun_rank_variables(rank, local)};
    spec.variables.insert(spec.variables.end(), variables.begin(), variables.end());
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
