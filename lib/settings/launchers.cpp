#include "settings/launchers.hpp"

#include <algorithm>
#include <climits>

#include "base/error.hpp"
#include "base/host_list.hpp"
#include "base/parse.hpp"
#include "os/unix_socket_facts.hpp"

namespace convoke {
namespace {

using Kind = Launcher::Kind;
using Names = std::initializer_list<std::string_view>;

// The first of these variables that is set, or else the last.
std::string_view first_set(const Environment& environment, Names names) {
  for (const std::string_view name : names) {
    if (environment.has(name)) return name;
  }
  return *std::rbegin(names);
}

std::string values_of(const Environment& environment, Names names) {
  std::string values;
  for (const std::string_view name : names) {
    if (environment.has(name)) values += text("{}={};", name, environment.get(name));
  }
  return values;
}

// As "slurm-100-2". It is empty unless all the variables are set.
std::string job_name(std::string_view prefix, const Environment& environment, Names names) {
  std::string job(prefix);
  for (const std::string_view name : names) {
    if (!environment.has(name)) return "";
    job += text("-{}", parse::unquote(environment.get(name)));
  }
  return job;
}

std::string pmix_job(const Environment& environment) {
  return job_name("pmix", environment, {"PMIX_NAMESPACE"});
}

// torchrun's run id is "none" unless the user gives one, so the port is part of the job's name.
// MASTER_ADDR and the count of restarts are not, since they may differ between hosts.
Launcher torchrun_or_script(const Environment& environment) {
  const bool torchrun =
      environment.has(first_set(environment, {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT",
                                              "TORCHELASTIC_USE_AGENT_STORE"}));
  return {.name = torchrun ? "torchrun" : "the environment",
          .kind = torchrun ? Kind::torchrun : Kind::script,
          .rank_variable = "RANK",
          .size_variable = "WORLD_SIZE",
          .local_size = environment.number("LOCAL_WORLD_SIZE"),
          .identity = values_of(environment, {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID",
                                              "TORCHELASTIC_RESTART_COUNT"}),
          .job = job_name("torchrun", environment, {"TORCHELASTIC_RUN_ID", "MASTER_PORT"})};
}

Launcher open_mpi(const Environment& environment) {
  return {.name = "Open MPI",
          .kind = Kind::mpi,
          .rank_variable = "OMPI_COMM_WORLD_RANK",
          .size_variable = "OMPI_COMM_WORLD_SIZE",
          .local_size = environment.number("OMPI_COMM_WORLD_LOCAL_SIZE"),
          .identity = values_of(environment, {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}),
          .job = pmix_job(environment)};
}

// Hydra has no id for a job. But each host's proxy is told the host and port where its mpiexec
// listens, and no two running jobs share those.
std::string hydra_job(const Environment& environment) {
  for (const std::string& command : environment.commands()) {
    const auto words = parse::split(command, '\0');
    if (words.empty() || !words[0].ends_with("hydra_pmi_proxy")) continue;
    const auto option = std::ranges::find(words, "--control-port");
    return words.end() - option >= 2 ? text("mpich-{}", option[1]) : "";
  }
  return "";
}

// MPICH's launcher, Hydra, which Intel MPI and MVAPICH use too, or anything else that speaks PMI.
// With -pmi-port the size is only to be had from PMI_PORT. Asking there would make Hydra drop the
// connection of an MPI library in the same process.
Launcher pmi(const Environment& environment) {
  const bool hydra = environment.has("MPI_LOCALNRANKS");
  const bool by_port = !environment.has("PMI_RANK");
  // One proxy process made the PMI_FD socket of every local rank, so its pid identifies the job.
  const auto fd = parse::number(environment.get("PMI_FD"), 0, INT_MAX);
  const auto proxy = fd ? os::peer_process(static_cast<int>(*fd)) : std::nullopt;
  return {.name = !hydra    ? "PMI"
                  : by_port ? "mpiexec -pmi-port"
                            : "MPICH",
          .kind = hydra ? Kind::mpi : Kind::protocol,
          .rank_variable = by_port ? "PMI_ID" : "PMI_RANK",
          .size_variable = by_port ? "" : "PMI_SIZE",
          .local_size =
              environment.number(first_set(environment, {"MPI_LOCALNRANKS", "PMI_LOCAL_SIZE"})),
          .identity = proxy ? std::to_string(*proxy) : values_of(environment, {"PMI_PORT"}),
          .job = hydra ? hydra_job(environment) : ""};
}

Launcher mvapich(const Environment& environment) {
  return {.name = "MVAPICH",
          .kind = Kind::mpi,
          .rank_variable = "MV2_COMM_WORLD_RANK",
          .size_variable = "MV2_COMM_WORLD_SIZE",
          .local_size = environment.number("MV2_COMM_WORLD_LOCAL_SIZE"),
          .identity = values_of(environment, {"MPIRUN_ID", "PMI_PORT"}),
          .job = job_name("mvapich", environment, {"MPIRUN_ID"})};
}

// HPE's launcher has no variable of its own for the size. It sets PMI's, unless it speaks PMIx.
Launcher pals(const Environment& environment) {
  return {.name = "PALS",
          .kind = Kind::mpi,
          .rank_variable = "PALS_RANKID",
          .size_variable = environment.has("PMI_SIZE") ? "PMI_SIZE" : "",
          .local_size = environment.number("PALS_LOCAL_SIZE"),
          .identity = values_of(environment, {"PALS_APID"}),
          .job = job_name("pals", environment, {"PALS_APID"})};
}

// Job ids are unique only within an instance, and the ranks of one host share its URI.
Launcher flux(const Environment& environment) {
  const bool one_host = environment.number("FLUX_JOB_NNODES") == 1;
  return {.name = "Flux",
          .kind = Kind::flux,
          .rank_variable = "FLUX_TASK_RANK",
          .size_variable = "FLUX_JOB_SIZE",
          .local_size = one_host ? environment.number("FLUX_JOB_SIZE") : std::nullopt,
          .identity = values_of(environment, {"FLUX_JOB_ID", "FLUX_URI"}),
          .job = job_name("flux", environment, {"FLUX_JOB_ID"})};
}

Launcher jsrun(const Environment& environment) {
  return {.name = "jsrun",
          .kind = Kind::scheduler,
          .rank_variable = "JSM_NAMESPACE_RANK",
          .size_variable = "JSM_NAMESPACE_SIZE",
          .local_size = environment.number("JSM_NAMESPACE_LOCAL_SIZE"),
          .identity = values_of(environment, {"LSB_JOBID", "PMIX_NAMESPACE"}),
          .job = job_name("lsf", environment, {"LSB_JOBID", "PMIX_NAMESPACE"})};
}

// In a heterogeneous job, the tasks of every part get the first part's id.
std::string_view slurm_job_variable(const Environment& environment) {
  return first_set(environment, {"SLURM_JOB_ID", "SLURM_JOBID"});
}

std::string_view slurm_step_variable(const Environment& environment) {
  return first_set(environment, {"SLURM_STEP_ID", "SLURM_STEPID"});
}

// sbatch and salloc set SLURM_PROCID and SLURM_NTASKS too, though they start only one process.
bool in_slurm_step(const Environment& environment) {
  constexpr uint64_t kFirstSpecialStep = 0xfffffff0;  // the batch, extern and interactive steps
  const auto step_variable = slurm_step_variable(environment);
  if (environment.has(step_variable)) {
    return environment.number(step_variable).value_or(UINT64_MAX) < kFirstSpecialStep;
  }
  return environment.has("SLURM_STEP_NODELIST") || environment.has("SLURM_STEP_NUM_TASKS");
}

std::string_view slurm_nodes_variable(const Environment& environment) {
  return first_set(environment, {"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"});
}

bool slurm_step_has_one_node(const Environment& environment) try {
  if (const auto count = environment.number("SLURM_STEP_NUM_NODES")) return *count == 1;
  return HostList(environment.get(slurm_nodes_variable(environment))).size() == 1;
} catch (const Error&) {
  return false;  // slurm_store names the bad list, if the job needs it
}

Launcher slurm(const Environment& environment) {
  const auto size_variable = first_set(environment, {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"});
  const bool one_host = slurm_step_has_one_node(environment);
  const Names ids = {slurm_job_variable(environment), slurm_step_variable(environment)};
  return {.name = kSlurm,
          .kind = Kind::scheduler,
          .rank_variable = in_slurm_step(environment) ? "SLURM_PROCID" : "",
          .size_variable = size_variable,
          .local_size = one_host ? environment.number(size_variable) : std::nullopt,
          .identity = values_of(environment, ids),
          .job = job_name("slurm", environment, ids)};
}

Launcher kubernetes(const Environment& /*environment*/) {
  return {.name = "Kubernetes", .kind = Kind::kubernetes, .rank_variable = "JOB_COMPLETION_INDEX"};
}

// PMIx tells the size only through its library.
Launcher pmix(const Environment& environment) {
  return {.name = "PMIx",
          .kind = Kind::protocol,
          .rank_variable = "PMIX_RANK",
          .job = pmix_job(environment)};
}

bool ends_in_any(std::string_view name, Names endings) {
  return std::ranges::any_of(endings, [&](std::string_view end) { return name.ends_with(end); });
}

// X_RANK alone may be a matrix's rank. Beside a larger X_SIZE or X_NPROCS, it is a process's.
std::optional<std::string> size_beside(const Environment& environment, std::string_view name) {
  constexpr std::string_view kRank = "RANK";
  const auto rank = environment.number(name);
  if (!rank || !name.ends_with("_RANK")) return std::nullopt;
  for (const std::string_view ending : {"SIZE", "NPROCS"}) {
    std::string size = text("{}{}", name.substr(0, name.size() - kRank.size()), ending);
    if (environment.number(size) > std::max<uint64_t>(*rank, 1)) return size;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Launcher> find_launchers(const Environment& environment) {
  std::vector<Launcher> found;
  for (const auto describe :
       {torchrun_or_script, open_mpi, pmi, mvapich, pals, flux, jsrun, slurm, kubernetes, pmix}) {
    Launcher launcher = describe(environment);
    if (!launcher.rank_variable.empty() && environment.has(launcher.rank_variable)) {
      found.push_back(std::move(launcher));
    }
  }
  std::ranges::stable_sort(found, {}, &Launcher::kind);
  return found;
}

// Counts of an allocation's slots, such as SLURM_NTASKS or NSLOTS, do not suggest more ranks, since
// the allocation's script runs only once.
std::optional<std::string> sign_of_more_ranks(const Environment& environment) {
  for (const auto& [name, value] : environment.variables) {
    const bool is_rank = ends_in_any(name, {"WORLD_RANK", "GLOBAL_RANK", "LOCAL_RANK", "NODE_RANK",
                                            "RANKID", "ALPS_APP_PE", "MP_CHILD", "PBS_VNODENUM"});
    const bool is_size =
        ends_in_any(name, {"WORLD_SIZE", "NRANKS", "PMI_SIZE", "DMLC_NUM_WORKER"}) ||
        name == "MP_PROCS" || name == "CONVOKE_LOCAL_SIZE";
    const uint64_t number = environment.number(name).value_or(0);
    if ((is_rank && number > 0) || (is_size && number > 1)) return name;
    if (auto size = size_beside(environment, name)) return size;
  }
  return std::nullopt;
}

// The ports lie below those that Linux hands out, and neighbouring jobs and steps get their own.
// Slurm sorts the nodes, so in a heterogeneous job or an arbitrary distribution task 0 may not be
// on the first. No variable says where it is, which is why the first node's own first task serves
// the store.
std::optional<SlurmStore> slurm_store(const Environment& environment) {
  constexpr uint64_t kFirstPort = 20000;
  constexpr uint64_t kPorts = 9000;
  constexpr uint64_t kPortsBetweenJobs = 61;
  const std::string_view variable = slurm_nodes_variable(environment);
  if (!environment.has(variable)) return std::nullopt;

  SlurmStore store;
  try {
    store.host = HostList(environment.get(variable)).first();
  } catch (const Error& error) {
    refuse("{} is no list of nodes, so set CONVOKE_STORE: {}", variable, error.message);
  }
  const uint64_t job = environment.number(slurm_job_variable(environment)).value_or(0);
  const uint64_t step = environment.number(slurm_step_variable(environment)).value_or(0);
  store.port = kFirstPort + (job * kPortsBetweenJobs + step) % kPorts;
  if (environment.has("SLURMD_NODENAME") && environment.has("SLURM_LOCALID")) {
    store.first_on_host = environment.get("SLURMD_NODENAME") == store.host &&
                          environment.number("SLURM_LOCALID") == 0;
  }
  return store;
}

}  // namespace convoke
