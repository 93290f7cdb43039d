#include <sys/socket.h>
#include <unistd.h>

#include "loading.hpp"

namespace convoke::test {
namespace {

const std::string kTorchrun =
    " RANK=3 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 MASTER_ADDR=head MASTER_PORT=29500 "
    "TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=0 ";
const std::string kBatch =
    " SLURM_JOB_ID=100 SLURM_PROCID=0 SLURM_NTASKS=16 SLURM_JOB_NODELIST=n[01-08] ";
const std::string kStep = kBatch +
                          "SLURM_STEP_ID=2 SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=6 "
                          "SLURM_STEP_NUM_NODES=3 SLURM_STEP_NODELIST=n[03-04,07] ";
const std::string kOpenMpi =
    " OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=1 PMIX_NAMESPACE=a ";
const std::string kMpich = " PMI_RANK=2 PMI_SIZE=3 MPI_LOCALNRANKS=1 ";
const std::string kStore = " CONVOKE_STORE=file:///s ";

const std::string kLeftover = " RANK=0 WORLD_SIZE=1 ";

// Each string is what one process adds to its parent's variables, from the outermost on.
using Chain = std::vector<std::string>;

Environment started_through(const Chain& chain) {
  std::vector<Environment> ancestry;
  std::string variables;
  for (const std::string& added : chain) {
    variables += " " + added;
    ancestry.insert(ancestry.begin(), environment_of(variables));
  }
  Environment environment = ancestry.front();
  environment.ancestry = [ancestry] { return ancestry; };
  return environment;
}

std::string nested_placement(const Chain& chain) {
  const JoinOptions join = load_settings({}, started_through(chain)).join;
  const bool socket = join.store && join.store->kind == StoreAddress::Kind::local;
  const std::string store = socket ? "a socket" : join.store ? join.store->describe() : "nothing";
  return text("{} of {} at {}{}", join.rank, join.size, store, join.local ? ", local" : "");
}

std::string placement(const std::string& variables) { return nested_placement({variables}); }

std::string store_of(const std::string& variables) {
  return load(variables).join.store->describe();
}

TEST_CASE("each launcher places a rank") {
  CHECK(placement(kTorchrun) == "3 of 4 at tcp://head:62500");
  CHECK(placement("RANK=1 WORLD_SIZE=2 MASTER_ADDR=fd00::1 MASTER_PORT=80") ==
        "1 of 2 at tcp://[fd00::1]:80");
  CHECK(placement(kStep) == "5 of 6 at tcp://n03:26102");
  CHECK(placement(kStep + "MASTER_ADDR=head MASTER_PORT=80") == "5 of 6 at tcp://head:80");
  CHECK(placement(kOpenMpi + kStore) == "1 of 2 at file:///s");
  CHECK(placement(kMpich + kStore) == "2 of 3 at file:///s");
  CHECK(placement("JOB_COMPLETION_INDEX=4 CONVOKE_SIZE=5" + kStore) == "4 of 5 at file:///s");
}

TEST_CASE("the launchers of other supercomputers place a rank") {
  const auto [variables, one_host] = GENERATE(table<std::string, std::string>({
      {"MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=3 PMI_ID=1 PMI_PORT=a:1",
       "MV2_COMM_WORLD_LOCAL_SIZE=3"},
      {"JSM_NAMESPACE_RANK=1 JSM_NAMESPACE_SIZE=3 PMIX_RANK=1", "JSM_NAMESPACE_LOCAL_SIZE=3"},
      {"FLUX_TASK_RANK=1 FLUX_JOB_SIZE=3 PMI_RANK=1 PMI_SIZE=3", "FLUX_JOB_NNODES=1"},
      {"PALS_RANKID=1 PMI_RANK=1 PMI_SIZE=3", "PALS_LOCAL_SIZE=3"},
      {"PALS_RANKID=1 PMIX_RANK=1 CONVOKE_SIZE=3", "PALS_LOCAL_SIZE=3"},
      {"PMI_ID=1 PMI_PORT=a:1 MPI_LOCALNRANKS=1 CONVOKE_SIZE=3", "MPI_LOCALNRANKS=3"},
  }));
  for (const std::string& around : {std::string(" "), kLeftover, kBatch}) {
    CAPTURE(variables, around);
    CHECK(placement(text("{}{}{}", around, variables, kStore)) == "1 of 3 at file:///s");
    CHECK(placement(text("{}{} {}", around, variables, one_host)) == "1 of 3 at a socket, local");
  }
}

TEST_CASE("a launcher that gives no size takes it from elsewhere") {
  CHECK(placement("PMIX_RANK=1 CONVOKE_SIZE=3" + kStore) == "1 of 3 at file:///s");
  CHECK(placement("PALS_RANKID=1 PMIX_RANK=1 RANK=1 WORLD_SIZE=3" + kStore) ==
        "1 of 3 at file:///s");
  CHECK(placement(kStep + "PMIX_RANK=5") == "5 of 6 at tcp://n03:26102");
}

TEST_CASE("an image's RANK=0 WORLD_SIZE=1 gives way to any launcher") {
  CHECK(placement(kLeftover + kOpenMpi + kStore) == "1 of 2 at file:///s");
  CHECK(nested_placement({kMpich + kStore, kLeftover}) == "2 of 3 at file:///s");
  CHECK(placement(kLeftover + kStep + "MASTER_ADDR=localhost MASTER_PORT=1") ==
        "5 of 6 at tcp://n03:26102");
  CHECK(placement(kLeftover + "JOB_COMPLETION_INDEX=4 CONVOKE_SIZE=5" + kStore) ==
        "4 of 5 at file:///s");
  CHECK(placement(kLeftover) == "0 of 1 at nothing, local");
}

TEST_CASE("the order of the processes tells which launcher is inside") {
  const std::string script = "RANK=7 WORLD_SIZE=12";
  CHECK(nested_placement({kStore + kStep, script}) == "7 of 12 at file:///s");
  CHECK(nested_placement({kStore + script, kOpenMpi}) == "1 of 2 at file:///s");
  CHECK(nested_placement({kStore + kTorchrun, kOpenMpi}) == "1 of 2 at file:///s");
  CHECK(nested_placement({kStore + kOpenMpi, kMpich}) == "2 of 3 at file:///s");
  CHECK(nested_placement({kStore + kMpich, kOpenMpi}) == "1 of 2 at file:///s");
  CHECK(nested_placement({kStore + kStep, kTorchrun + kLeftover}) == "0 of 1 at file:///s");
  CHECK_THROWS_WITH(nested_placement({kStep, "PMIX_RANK=5"}), contains("PMIx gives a rank"));
}

TEST_CASE("launchers that disagree in an unknown order are both named") {
  const auto [variables, first, second] = GENERATE(table<std::string, std::string, std::string>({
      {kOpenMpi + kMpich, "OMPI_COMM_WORLD_SIZE=2", "PMI_SIZE=3"},
      {kOpenMpi + "RANK=0 WORLD_SIZE=2", "OMPI_COMM_WORLD_RANK=1", " RANK=0"},
      {kStep + "RANK=0 WORLD_SIZE=8", "Slurm gives SLURM_PROCID=5", "WORLD_SIZE=8"},
      {kStep + kTorchrun + kLeftover, "torchrun", "Slurm"},
  }));
  CHECK_THROWS_WITH(load(variables + kStore), contains(first) && contains(second));
  CHECK(placement(variables + kStore + "CONVOKE_RANK=8 CONVOKE_SIZE=9") == "8 of 9 at file:///s");
}

TEST_CASE("a group of one is refused if anything hints at more") {
  const auto [variables, hint] = GENERATE(table<std::string, std::string>({
      {"HOROVOD_RANK=0 HOROVOD_SIZE=4", "HOROVOD_SIZE=4"},
      {"MPIRUN_RANK=0 MPIRUN_NPROCS=2", "MPIRUN_NPROCS=2"},
      {"ACME_WORLD_SIZE=2", "ACME_WORLD_SIZE=2"},
      {"LOCAL_RANK=1", "LOCAL_RANK=1"},
      {"ALPS_APP_PE=3", "ALPS_APP_PE=3"},
      {"MP_CHILD=0 MP_PROCS=8", "MP_PROCS=8"},
  }));
  for (const std::string& around : {std::string(), kLeftover, kBatch}) {
    CHECK_THROWS_WITH(load(around + variables), contains(hint));
  }
  CHECK(placement(variables + " CONVOKE_SIZE=1") == "0 of 1 at nothing, local");
  CHECK(load(variables, {.rank = 0, .size = 1}).join.size == 1);
}

TEST_CASE("a matrix's rank and an allocation's slots are no hint of more ranks") {
  CHECK(placement("LORA_RANK=16 BATCH_SIZE=32 LOCAL_RANK=0 NSLOTS=8 PBS_NP=8 SLURM_NPROCS=8") ==
        "0 of 1 at nothing, local");
}

TEST_CASE("the first task on a Slurm step's first node serves the store, whatever its rank") {
  CHECK(load(kStep + "SLURMD_NODENAME=n03 SLURM_LOCALID=0").join.coordinates());
  CHECK(!load(kStep + "SLURMD_NODENAME=n03 SLURM_LOCALID=1").join.coordinates());
  const std::string task_0_elsewhere = kStep + "SLURM_PROCID=0 SLURMD_NODENAME=n07 SLURM_LOCALID=0";
  CHECK(!load(task_0_elsewhere).join.coordinates());
  CHECK(load(task_0_elsewhere + kStore).join.coordinates());
}

TEST_CASE("a Slurm script or shell is a group of one") {
  CHECK(placement(kBatch) == "0 of 1 at nothing, local");
  CHECK(placement(kBatch + "SLURM_STEP_ID=4294967290") == "0 of 1 at nothing, local");
}

TEST_CASE("the innermost launcher wins") {
  CHECK(placement(kStep + kOpenMpi + kTorchrun) == "3 of 4 at tcp://head:62500");
  CHECK(placement(kStep + kOpenMpi + kStore) == "1 of 2 at file:///s");
  CHECK(placement(kStep + kMpich + kStore) == "2 of 3 at file:///s");
  CHECK(placement(kStep + "PMI_RANK=5 PMI_SIZE=6") == "5 of 6 at tcp://n03:26102");
  CHECK(placement(kStep + "WORLD_SIZE=99") == "5 of 6 at tcp://n03:26102");
  CHECK(placement("JOB_COMPLETION_INDEX=0" + kTorchrun) == "3 of 4 at tcp://head:62500");
  CHECK(placement(kTorchrun + "LOCAL_WORLD_SIZE=4 CONVOKE_RANK=7 CONVOKE_SIZE=8" + kStore) ==
        "7 of 8 at file:///s");
  CHECK(placement("RANK=first WORLD_SIZE=many CONVOKE_RANK=1 CONVOKE_SIZE=2" + kStore) ==
        "1 of 2 at file:///s");
}

TEST_CASE("ranks on one host need no store") {
  CHECK(placement(kTorchrun + "LOCAL_WORLD_SIZE=4") == "3 of 4 at a socket, local");
  CHECK(placement(kStep + "SLURM_STEP_NUM_NODES=1") == "5 of 6 at a socket, local");
  CHECK(placement(kOpenMpi + "OMPI_COMM_WORLD_LOCAL_SIZE=2") == "1 of 2 at a socket, local");
  CHECK(placement(kMpich + "MPI_LOCALNRANKS=3") == "2 of 3 at a socket, local");
  CHECK(placement(kMpich + "MPI_LOCALNRANKS=3" + kStore) == "2 of 3 at file:///s, local");
}

TEST_CASE("a job's ranks share their socket with no other job") {
  const std::string torchrun = kTorchrun + "LOCAL_WORLD_SIZE=4 ";
  CHECK(store_of(torchrun) == store_of(torchrun + "RANK=0"));
  CHECK(store_of(torchrun) != store_of(torchrun + "MASTER_PORT=1"));
  CHECK(store_of(torchrun) != store_of(torchrun + "TORCHELASTIC_RESTART_COUNT=1"));
  const std::string step = kStep + "SLURM_STEP_NUM_NODES=1 ";
  CHECK(store_of(step) != store_of(step + "SLURM_STEP_ID=3"));
  CHECK(store_of(kStep) != store_of(kStep + "SLURM_STEP_ID=3"));
  const std::string open_mpi = kOpenMpi + "OMPI_COMM_WORLD_LOCAL_SIZE=2 ";
  CHECK(store_of(open_mpi) != store_of(open_mpi + "PMIX_NAMESPACE=b"));

  int ends[2];
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  const auto mpich = [](int fd) {
    return store_of(kMpich + text("MPI_LOCALNRANKS=3 PMI_FD={}", fd));
  };
  CHECK(mpich(ends[0]) == mpich(ends[1]));
  CHECK(mpich(ends[0]) != mpich(-1));
  ::close(ends[0]);
  ::close(ends[1]);
}

TEST_CASE("torchrun's store is far from its port and its neighbours', and is no ephemeral port") {
  for (const int master : {1, 12345, 29500, 31999, 32768, 60999, 61000, 63999, 64000, 65534}) {
    const auto store_port = [](int port) -> int {
      return load(kTorchrun + text("MASTER_PORT={}", port)).join.store->port;
    };
    CAPTURE(master);
    CHECK(store_port(master) > 60999);
    CHECK(std::abs(store_port(master) - master) >= 1000);
    CHECK(store_port(master) != store_port(master + 1));
  }
}

TEST_CASE("the launcher that numbers the ranks names the job") {
  const auto [variables, name] = GENERATE(table<std::string, std::string>({
      {kStep, "slurm-100-2"},
      {kStep + "CONVOKE_SIZE=6", "slurm-100-2"},
      {kStep + "PMIX_RANK=5 PMIX_NAMESPACE=a", "slurm-100-2"},
      {kTorchrun, "torchrun-none-29500"},
      {kTorchrun + "MASTER_ADDR=localhost TORCHELASTIC_RESTART_COUNT=2", "torchrun-none-29500"},
      {kStep + kTorchrun + "TORCHELASTIC_RUN_ID=night MASTER_PORT=80", "torchrun-night-80"},
      {kStep + kOpenMpi, "pmix-a"},
      {"PMIX_RANK=1 PMIX_NAMESPACE=a CONVOKE_SIZE=3", "pmix-a"},
      {"MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=3 MPIRUN_ID=7 PMI_PORT=a:1", "mvapich-7"},
      {"PALS_RANKID=1 PMI_SIZE=3 PALS_APID=7", "pals-7"},
      {"FLUX_TASK_RANK=1 FLUX_JOB_SIZE=3 FLUX_JOB_ID=f7 FLUX_URI=local://x", "flux-f7"},
      {"JSM_NAMESPACE_RANK=1 JSM_NAMESPACE_SIZE=3 LSB_JOBID=7 PMIX_NAMESPACE=2", "lsf-7-2"},
      {kStep + "CONVOKE_JOB='mine'", "mine"},
      {kStep + kMpich, ""},
      {kStep + "CONVOKE_RANK=5", ""},
      {kStep + "CONVOKE_SIZE=12", ""},
  }));
  CAPTURE(variables);
  CHECK(load(variables + kStore).join.job == name);
}

TEST_CASE("the nearest proxy of MPICH's launcher names the job") {
  const auto name_under = [](std::vector<std::string> commands) {
    for (std::string& command : commands) std::ranges::replace(command, ' ', '\0');
    Environment environment = environment_of(kMpich + kStore);
    environment.commands = [commands] { return commands; };
    return load_settings({}, environment).join.job;
  };
  const std::string proxy = "/usr/bin/hydra_pmi_proxy --control-port a:41 --proxy-id 1 ";
  CHECK(name_under({"train --control-port 9 ", "", proxy}) == "mpich-a:41");
  CHECK(name_under({"hydra_pmi_proxy --control-port b:7 ", proxy}) == "mpich-b:7");
  CHECK(name_under({"hydra_pmi_proxy --upstream-host b ", proxy}).empty());
  CHECK(name_under({"hydra_pmi_proxy --control-port"}).empty());
}

TEST_CASE("ranks that a program or a script numbers get no name from a launcher") {
  CHECK(load(kTorchrun, {.rank = 3, .size = 4}).join.job.empty());
  CHECK(load(kTorchrun + "CONVOKE_JOB=mine", {.rank = 3, .size = 4}).join.job == "mine");
  CHECK(load_settings({}, started_through({kStore + kStep, "RANK=7 WORLD_SIZE=12"}))
            .join.job.empty());
}

TEST_CASE("only a literal loopback store makes a job local") {
  const std::string pair = "CONVOKE_RANK=0 CONVOKE_SIZE=2 CONVOKE_STORE=";
  CHECK(load(pair + "tcp://127.0.0.1:1").join.local);
  CHECK(load(pair + "local://job").join.local);
  CHECK(!load(pair + "tcp://localhost:1").join.local);
}

TEST_CASE("a local size that is the size makes a job local on any store") {
  const std::string job = "CONVOKE_RANK=1 CONVOKE_SIZE=2 CONVOKE_STORE=file:///s ";
  CHECK(placement(job + "CONVOKE_LOCAL_SIZE=2") == "1 of 2 at file:///s, local");
  CHECK(placement(job + "CONVOKE_LOCAL_SIZE=1") == "1 of 2 at file:///s");
  CHECK(placement(job + "CONVOKE_LOCAL_SIZE=1 RANK=1 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2") ==
        "1 of 2 at file:///s");
}

TEST_CASE("a job's local size says nothing of a smaller group that happens to have that size") {
  const std::string job =
      "CONVOKE_RANK=1 CONVOKE_SIZE=4 CONVOKE_LOCAL_SIZE=2 CONVOKE_STORE=file:///s";
  CHECK_FALSE(load(job, {.size = 2}).join.local);
  CHECK(load(job, {.size = 2, .settings = {{"local_size", "2"}}}).join.local);
}

TEST_CASE("a group of one keeps the store that it was given") {
  CHECK(placement(kStore) == "0 of 1 at file:///s");
  CHECK(placement("MASTER_ADDR=head MASTER_PORT=80") == "0 of 1 at tcp://head:80");
  CHECK(placement("MASTER_ADDR=head MASTER_PORT=x") == "0 of 1 at nothing, local");
}

TEST_CASE("errors say which variable is missing or wrong") {
  const auto [variables, part] = GENERATE(table<std::string, std::string>({
      {"CONVOKE_RANK=0", "no size: set CONVOKE_SIZE"},
      {"CONVOKE_SIZE=2", "set CONVOKE_RANK"},
      {"CONVOKE_RANK=0 CONVOKE_SIZE=2", "set CONVOKE_STORE"},
      {"CONVOKE_RANK=2 CONVOKE_SIZE=2", "less than the size, 2 (CONVOKE_SIZE)"},
      {"RANK=0", "RANK is set but WORLD_SIZE is not"},
      {"WORLD_SIZE=2", "CONVOKE_RANK or RANK"},
      {"RANK=0 WORLD_SIZE=2", "set MASTER_ADDR and MASTER_PORT"},
      {"RANK=0 WORLD_SIZE=2 MASTER_ADDR=a", "set MASTER_PORT"},
      {"RANK=0 WORLD_SIZE=2 MASTER_PORT=1", "set MASTER_ADDR"},
      {kTorchrun + "RANK=x", "RANK is \"x\""},
      {kTorchrun + "MASTER_ADDR=a:1", "MASTER_ADDR is \"a:1\""},
      {kTorchrun + "MASTER_PORT=65536", "MASTER_PORT is \"65536\""},
      {kStep + "SLURM_STEP_NODELIST=n[1", "SLURM_STEP_NODELIST is"},
      {kStep + kOpenMpi, "set CONVOKE_STORE"},
      {kMpich, "set CONVOKE_STORE"},
      {"PMIX_RANK=0", "PMIx gives a rank in PMIX_RANK but no size"},
      {"PALS_RANKID=0 PALS_LOCAL_SIZE=4", "PALS gives a rank"},
      {"PMI_ID=0 PMI_PORT=a:1 MPI_LOCALNRANKS=3", "-pmi-port gives a rank in PMI_ID"},
      {"JOB_COMPLETION_INDEX=1", "set CONVOKE_SIZE, and CONVOKE_STORE too"},
  }));
  CAPTURE(variables);
  CHECK_THROWS_WITH(load(variables), contains(part));
}

}  // namespace
}  // namespace convoke::test
