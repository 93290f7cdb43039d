#include <sys/socket.h>
#include <unistd.h>

#include "loading.hpp"
#include "settings/node_list.hpp"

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

std::string placement(const std::string& variables) {
  const JoinOptions join = load(variables).join;
  const bool socket = join.store && join.store->kind == StoreAddress::Kind::local;
  const std::string store = socket ? "a socket" : join.store ? join.store->describe() : "nothing";
  return text("{} of {} at {}{}", join.rank, join.size, store, join.local ? ", local" : "");
}

std::string store_of(const std::string& variables) {
  return load(variables).join.store->describe();
}

TEST_CASE("each launcher places a rank") {
  CHECK(placement(kTorchrun) == "3 of 4 at tcp://head:29501");
  CHECK(placement("RANK=1 WORLD_SIZE=2 MASTER_ADDR=fd00::1 MASTER_PORT=80") ==
        "1 of 2 at tcp://[fd00::1]:80");
  CHECK(placement(kStep) == "5 of 6 at tcp://n03:26102");
  CHECK(placement(kStep + "MASTER_ADDR=head MASTER_PORT=80") == "5 of 6 at tcp://head:80");
  CHECK(placement(kOpenMpi + kStore) == "1 of 2 at file:///s");
  CHECK(placement(kMpich + kStore) == "2 of 3 at file:///s");
  CHECK(placement("JOB_COMPLETION_INDEX=4 CONVOKE_SIZE=5" + kStore) == "4 of 5 at file:///s");
}

TEST_CASE("a Slurm script or shell is a group of one") {
  CHECK(placement(kBatch) == "0 of 1 at nothing, local");
  CHECK(placement(kBatch + "SLURM_STEP_ID=4294967290") == "0 of 1 at nothing, local");
}

TEST_CASE("the innermost launcher wins") {
  CHECK(placement(kStep + kOpenMpi + kTorchrun) == "3 of 4 at tcp://head:29501");
  CHECK(placement(kStep + kOpenMpi + kStore) == "1 of 2 at file:///s");
  CHECK(placement(kStep + kMpich + kStore) == "2 of 3 at file:///s");
  CHECK(placement(kStep + "PMI_RANK=5 PMI_SIZE=6") == "5 of 6 at tcp://n03:26102");
  CHECK(placement(kStep + "WORLD_SIZE=99") == "5 of 6 at tcp://n03:26102");
  CHECK(placement("JOB_COMPLETION_INDEX=0" + kTorchrun) == "3 of 4 at tcp://head:29501");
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
      {kTorchrun + "MASTER_PORT=65535", "MASTER_PORT is \"65535\""},
      {kStep + "SLURM_STEP_NODELIST=n[1", "SLURM_STEP_NODELIST is"},
      {kStep + kOpenMpi, "set CONVOKE_STORE"},
      {kMpich, "set CONVOKE_STORE"},
      {"JOB_COMPLETION_INDEX=1", "set CONVOKE_SIZE, and CONVOKE_STORE too"},
  }));
  CAPTURE(variables);
  CHECK_THROWS_WITH(load(variables), contains(part));
}

TEST_CASE("Slurm's node lists are read without being expanded") {
  const auto summary = [](std::string_view list) {
    const auto nodes = summarise_node_list(list);
    return nodes ? nodes->first + (nodes->several ? "+" : "") : "bad";
  };
  CHECK(summary("node-a.example") == "node-a.example");
  CHECK(summary("a,b[1-2]") == "a+");
  CHECK(summary("gpu[007]") == "gpu007");
  CHECK(summary("gpu[5-5]") == "gpu5");
  CHECK(summary("gpu[09,11]") == "gpu09+");
  CHECK(summary("rack[1-2]n[03-04]-ib,z") == "rack1n03-ib+");
  CHECK(summary("n[0-18446744073709551615]") == "n0+");
  for (const char* list :
       {"", ",", "a,", "n[", "n]", "n[]", "n[2-1]", "n[a]", "n[1-2-3]", "n[[1]]"}) {
    CHECK(summary(list) == "bad");
  }
}

}  // namespace
}  // namespace convoke::test
