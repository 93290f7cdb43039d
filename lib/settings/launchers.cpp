#include "settings/launchers.hpp"

#include <unistd.h>

#include <climits>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/parse.hpp"
#include "os/unix_socket_facts.hpp"
#include "rendezvous/stores/address.hpp"
#include "rendezvous/stores/meeting.hpp"
#include "settings/node_list.hpp"

namespace convoke {
namespace {

using Names = std::initializer_list<std::string_view>;

// The first of these variables that is set, or else the last.
std::string_view first_set(const Environment& environment, Names names) {
  for (const std::string_view name : names) {
    if (environment.has(name)) return name;
  }
  return *std::rbegin(names);
}

std::optional<uint64_t> lenient_number(const Environment& environment, std::string_view name) {
  return parse::number(parse::trim(environment.get(name)), 0, UINT64_MAX);
}

std::optional<int> read_number(const Environment& environment, std::string_view name, int least,
                               int most) {
  if (!environment.has(name)) return std::nullopt;
  const auto value = parse::number(parse::trim(environment.get(name)), least, most);
  if (!value) {
    refuse("{} is \"{}\", but it must be a number from {} to {}", name,
           parse::printable(environment.get(name)), least, most);
  }
  return static_cast<int>(*value);
}

std::string values_of(const Environment& environment, Names names) {
  std::string values;
  for (const std::string_view name : names) {
    if (environment.has(name)) values += text("{}={};", name, environment.get(name));
  }
  return values;
}

std::shared_ptr<const StoreAddress> tcp_store_at(std::string host, int port) {
  return std::make_shared<const StoreAddress>(
      StoreAddress{.host = std::move(host), .port = static_cast<uint16_t>(port)});
}

struct Launcher {
  std::string_view name;
  std::string_view rank_variable;
  std::string_view size_variable;
  bool one_host = false;
  std::string identity;  // the same for all of the job's ranks, and for no other job on the host
  std::shared_ptr<const StoreAddress> (*store)(const Environment&) = nullptr;
};

bool same_number(const Environment& environment, std::string_view a, std::string_view b) {
  const auto value = lenient_number(environment, a);
  return value && value == lenient_number(environment, b);
}

bool under_torchrun(const Environment& environment) {
  return environment.has("TORCHELASTIC_RUN_ID") || environment.has("TORCHELASTIC_RESTART_COUNT") ||
         environment.has("TORCHELASTIC_USE_AGENT_STORE");
}

std::optional<Launcher> torchrun(const Environment& environment) {
  if (!environment.has("RANK")) return std::nullopt;
  return Launcher{
      .name = under_torchrun(environment) ? "torchrun" : "the launcher",
      .rank_variable = "RANK",
      .size_variable = "WORLD_SIZE",
      .one_host = same_number(environment, "LOCAL_WORLD_SIZE", "WORLD_SIZE"),
      .identity = values_of(environment, {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID",
                                          "TORCHELASTIC_RESTART_COUNT"}),
  };
}

std::optional<Launcher> open_mpi(const Environment& environment) {
  if (!environment.has("OMPI_COMM_WORLD_RANK")) return std::nullopt;
  return Launcher{
      .name = "Open MPI",
      .rank_variable = "OMPI_COMM_WORLD_RANK",
      .size_variable = "OMPI_COMM_WORLD_SIZE",
      .one_host = same_number(environment, "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"),
      .identity = values_of(environment, {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}),
  };
}

// sbatch and salloc set SLURM_PROCID and SLURM_NTASKS too, though they start only one process.
bool in_slurm_step(const Environment& environment) {
  constexpr uint64_t kFirstSpecialStep = 0xfffffff0;  // the batch, extern and interactive steps
  const auto step_variable = first_set(environment, {"SLURM_STEP_ID", "SLURM_STEPID"});
  if (!environment.has("SLURM_PROCID")) return false;
  if (environment.has(step_variable)) {
    return lenient_number(environment, step_variable).value_or(UINT64_MAX) < kFirstSpecialStep;
  }
  return environment.has("SLURM_STEP_NODELIST") || environment.has("SLURM_STEP_NUM_TASKS");
}

std::optional<Launcher> pmi(const Environment& environment) {
  if (!environment.has("PMI_RANK")) return std::nullopt;
  // `srun --mpi=pmi2` sets PMI's variables as well as its own, which say more.
  if (!environment.has("MPI_LOCALNRANKS") && in_slurm_step(environment) &&
      same_number(environment, "PMI_RANK", "SLURM_PROCID") &&
      same_number(environment, "PMI_SIZE",
                  first_set(environment, {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}))) {
    return std::nullopt;
  }
  // MPICH's launcher gives no job id, but one of its processes made every local rank's socket.
  const auto fd = parse::number(environment.get("PMI_FD"), 0, INT_MAX);
  const auto proxy = fd ? os::peer_process(static_cast<int>(*fd)) : std::nullopt;
  return Launcher{
      .name = "PMI",
      .rank_variable = "PMI_RANK",
      .size_variable = "PMI_SIZE",
      .one_host = same_number(environment, "MPI_LOCALNRANKS", "PMI_SIZE"),
      .identity = proxy ? std::to_string(*proxy) : values_of(environment, {"PMI_PORT"}),
  };
}

std::string_view slurm_nodes_variable(const Environment& environment) {
  return first_set(environment, {"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"});
}

// The ports lie below those that Linux hands out, and neighbouring jobs and steps get their own.
std::shared_ptr<const StoreAddress> slurm_store(const Environment& environment) {
  constexpr uint64_t kFirstPort = 20000;
  constexpr uint64_t kPorts = 9000;
  constexpr uint64_t kPortsBetweenJobs = 61;
  const std::string_view variable = slurm_nodes_variable(environment);
  if (!environment.has(variable)) return nullptr;
  const auto nodes = summarise_node_list(environment.get(variable));
  if (!nodes) {
    refuse("{} is \"{}\", which is no list of nodes: set CONVOKE_STORE", variable,
           parse::printable(environment.get(variable)));
  }
  const auto id = [&](Names names) {
    return lenient_number(environment, first_set(environment, names)).value_or(0);
  };
  const uint64_t slot = id({"SLURM_JOB_ID", "SLURM_JOBID"}) * kPortsBetweenJobs +
                        id({"SLURM_STEP_ID", "SLURM_STEPID"});
  return tcp_store_at(nodes->first, static_cast<int>(kFirstPort + slot % kPorts));
}

std::optional<Launcher> slurm(const Environment& environment) {
  if (!in_slurm_step(environment)) return std::nullopt;
  const auto nodes = summarise_node_list(environment.get(slurm_nodes_variable(environment)));
  const auto node_count = lenient_number(environment, "SLURM_STEP_NUM_NODES");
  return Launcher{
      .name = "Slurm",
      .rank_variable = "SLURM_PROCID",
      .size_variable = first_set(environment, {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}),
      .one_host = node_count ? *node_count == 1 : nodes && !nodes->several,
      .identity =
          values_of(environment, {"SLURM_JOB_ID", "SLURM_JOBID", "SLURM_STEP_ID", "SLURM_STEPID"}),
      .store = slurm_store,
  };
}

std::optional<Launcher> kubernetes(const Environment& environment) {
  if (!environment.has("JOB_COMPLETION_INDEX")) return std::nullopt;
  return Launcher{.name = "Kubernetes", .rank_variable = "JOB_COMPLETION_INDEX"};
}

// Launchers nest, and each passes on the variables of those around it: the innermost comes first.
std::optional<Launcher> find_launcher(const Environment& environment) {
  for (const auto detect : {torchrun, open_mpi, pmi, slurm, kubernetes}) {
    if (std::optional<Launcher> launcher = detect(environment)) return launcher;
  }
  return std::nullopt;
}

std::shared_ptr<const StoreAddress> socket_for(const Launcher& launcher) {
  const std::string identity =
      launcher.identity.empty() ? text("parent {}", ::getppid()) : launcher.identity;
  const uint64_t hash = mix(mix(::getuid(), launcher.name), identity);
  return parse_store_url(text("local://job-{:016x}", hash));
}

std::shared_ptr<const StoreAddress> master_store(const Environment& environment) {
  if (!environment.has("MASTER_ADDR") || !environment.has("MASTER_PORT")) return nullptr;
  const auto master = parse::host_and_port(parse::trim(environment.get("MASTER_ADDR")));
  if (!master || master->port != 0) {
    refuse("MASTER_ADDR is \"{}\", but it must be a host's name or address",
           parse::printable(environment.get("MASTER_ADDR")));
  }
  const int offset = under_torchrun(environment) ? 1 : 0;  // torchrun holds MASTER_PORT itself
  const auto port = read_number(environment, "MASTER_PORT", 1, UINT16_MAX - offset);
  return tcp_store_at(master->host, port.value_or(0) + offset);
}

std::shared_ptr<const StoreAddress> implied_store(const Environment& environment,
                                                  const std::optional<Launcher>& launcher) {
  if (launcher && launcher->one_host) return socket_for(*launcher);
  if (auto store = master_store(environment)) return store;
  return launcher && launcher->store != nullptr ? launcher->store(environment) : nullptr;
}

[[noreturn]] void refuse_without_store(const Environment& environment, int size) {
  std::string_view alternative;
  if (environment.has("MASTER_ADDR")) {
    alternative = "; or set MASTER_PORT, since MASTER_ADDR is set";
  } else if (environment.has("MASTER_PORT")) {
    alternative = "; or set MASTER_ADDR, since MASTER_PORT is set";
  } else if (environment.has("RANK")) {
    alternative = "; or set MASTER_ADDR and MASTER_PORT";
  }
  refuse(
      "{} ranks that may be on several hosts need a store to meet through: set CONVOKE_STORE to "
      "tcp://host:port on the first rank's host, file:///dir or redis://host:port{}",
      size, alternative);
}

[[noreturn]] void refuse_without_size(const std::optional<Launcher>& launcher, bool has_store) {
  const std::string_view store = has_store ? "" : ", and CONVOKE_STORE too";
  if (!launcher) refuse("a rank is given but no size: set CONVOKE_SIZE{}", store);
  if (launcher->size_variable.empty()) {
    refuse("{} gives a rank in {} but no size: set CONVOKE_SIZE{}", launcher->name,
           launcher->rank_variable, store);
  }
  refuse("{} is set but {} is not: set it, or CONVOKE_SIZE", launcher->rank_variable,
         launcher->size_variable);
}

}  // namespace

void place_in_job(const Environment& environment, std::optional<int> rank, std::optional<int> size,
                  std::optional<int> local_size, JoinOptions& join) {
  std::optional<Launcher> launcher = find_launcher(environment);
  std::string_view rank_source = "CONVOKE_RANK";
  std::string_view size_source = "CONVOKE_SIZE";
  if (!rank && launcher) {
    rank_source = launcher->rank_variable;
    rank = read_number(environment, rank_source, 0, kLargestJob - 1);
  }
  if (!size && (launcher || environment.has("WORLD_SIZE"))) {
    size_source = launcher ? launcher->size_variable : "WORLD_SIZE";
    size = read_number(environment, size_source, 1, kLargestJob);
  }
  if (rank && !size) refuse_without_size(launcher, join.store || environment.has("MASTER_ADDR"));

  join.rank = rank.value_or(0);
  join.size = size.value_or(1);
  if (!rank && join.size > 1) {
    refuse("the size is {} ({}) but no rank is given: set CONVOKE_RANK{}", join.size, size_source,
           size_source == "WORLD_SIZE" ? " or RANK" : "");
  }
  if (join.rank >= join.size) {
    refuse("the rank is {} ({}), but it must be less than the size, {} ({})", join.rank,
           rank_source, join.size, size_source);
  }

  // What the launcher knows of its own job says nothing about a group of another size.
  if (launcher &&
      lenient_number(environment, launcher->size_variable) != static_cast<uint64_t>(join.size))
    launcher.reset();
  try {
    if (!join.store) join.store = implied_store(environment, launcher);
  } catch (const Error&) {
    if (join.size > 1) throw;  // a group of one is not stopped by another program's variables
  }
  if (!join.store && join.size > 1) refuse_without_store(environment, join.size);
  const bool one_host = local_size ? *local_size == join.size : launcher && launcher->one_host;
  join.local = one_host || !join.store || join.store->implies_one_host();
}

}  // namespace convoke
