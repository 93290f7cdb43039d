// An NCCL program of three ranks: nccl_program host|device MODE [ID_FILE [RANK [KEY]]]
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <thread>

#include "support.hpp"

namespace {

using Ids = std::array<ncclUniqueId, 2>;

Ids make_ids() {
  Ids ids;
  for (ncclUniqueId& id : ids) OK(ncclGetUniqueId(&id));
  return ids;
}

void publish(const Ids& ids, const std::string& file) {
  std::ofstream(file + ".new").write(reinterpret_cast<const char*>(&ids), sizeof ids);
  std::filesystem::rename(file + ".new", file);
}

Ids await_ids(const std::string& file) {
  Ids ids;
  while (!std::ifstream(file).read(reinterpret_cast<char*>(&ids), sizeof ids)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return ids;
}

void check_and_destroy(World& world) {
  for (const Rank& self : world.ranks) {
    int gpu = -1;
    OK(ncclCommCuDevice(self.comm, &gpu));
    EXPECT(gpu_count() == 0 || gpu == self.gpu);
  }
  check_operations(world);
  check_lifetimes(world);
  world.together([](Rank& self) { return ncclCommFinalize(self.comm); });
  for (const Rank& self : world.ranks) OK(ncclCommDestroy(self.comm));
}

void all_in_one() {
  World world = world_of({0, 1, 2});
  const int gpus[] = {world.ranks[0].gpu, world.ranks[1].gpu, world.ranks[2].gpu};
  ncclComm_t comms[3];
  OK(ncclCommInitAll(comms, 3, gpus));
  for (Rank& self : world.ranks) self.comm = comms[self.rank];
  check_and_destroy(world);
}

// No group is needed, since no call waits.
void check_non_blocking(World& world) {
  const auto started = [](ncclResult_t result) { return result == ncclInProgress; };
  World parts = world;
  for (Rank& self : parts.ranks)
    EXPECT(started(ncclCommSplit(self.comm, 0, 0, &self.comm, nullptr)));
  for (const Rank& self : world.ranks) OK(settle(self.comm));
  std::vector<int> values = {1, 2, 4};
  for (const Rank& self : parts.ranks) {
    int* own = &values[self.rank];
    EXPECT(started(ncclAllReduce(own, own, 1, ncclInt, ncclSum, self.comm, self.stream)));
  }
  for (const Rank& self : parts.ranks) {
    OK(settle(self.comm));
    EXPECT(values[self.rank] == 7);
    OK(ncclCommDestroy(self.comm));
  }
}

// Two communicators meet at the same time.
void by_id(const std::vector<int>& ranks, Ids ids) {
  World world = world_of(ranks);
  World polled = world;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  for (Rank& self : polled.ranks) {
    choose_gpu(self.gpu);
    EXPECT(ncclCommInitRankScalable(&self.comm, 3, self.rank, 1, &ids[1], &config) ==
           ncclInProgress);
  }
  world.together([&](Rank& self) { return ncclCommInitRank(&self.comm, 3, ids[0], self.rank); });
  for (const Rank& self : polled.ranks) OK(settle(self.comm));
  check_non_blocking(polled);
  for (const Rank& self : polled.ranks) OK(ncclCommDestroy(self.comm));
  check_and_destroy(world);
}

// Rank 1 is killed. The others hear who it was, and go on without it.
void survive(int rank, const ncclUniqueId& id) {
  Rank self = world_of({rank}).ranks[0];
  OK(ncclCommInitRank(&self.comm, 3, id, rank));
  Buffer<int> buffer({0}, self.stream);
  const auto sum = [&](ncclComm_t comm) {
    buffer.write(&rank);
    ncclAllReduce(buffer.data, buffer.data, 1, ncclInt, ncclSum, comm, self.stream);
    return buffer.values()[0];
  };
  EXPECT(sum(self.comm) == 3);
  std::puts("running");
  std::fflush(stdout);
  while (settle(self.comm) == ncclSuccess) sum(self.comm);
  EXPECT(settle(self.comm) == ncclRemoteError && last_error_has("rank 1"));
  int lost = 1;
  ncclComm_t rest = nullptr;
  OK(ncclCommShrink(self.comm, &lost, 1, &rest, nullptr, NCCL_SHRINK_ABORT));
  OK(ncclCommAbort(self.comm));
  EXPECT(sum(rest) == 2);
  OK(ncclCommDestroy(rest));
}

// Ranks 0 and 1 meet. Then rank 1 makes the id by which rank 2 joins them.
void grow(int rank, const ncclUniqueId& first_id, const std::string& file) {
  World world = world_of({rank});
  ncclComm_t& comm = world.ranks[0].comm;
  if (rank == 2) {
    const Ids ids = await_ids(file);
    OK(ncclCommGrow(nullptr, 3, ids.data(), rank, &comm, nullptr));
  } else {
    ncclComm_t parent = nullptr;
    OK(ncclCommInitRank(&parent, 2, first_id, rank));
    if (rank == 1) {
      Ids ids = {};
      OK(ncclCommGetUniqueId(parent, ids.data()));
      publish(ids, file);
    }
    OK(ncclCommGrow(parent, 3, nullptr, -1, &comm, nullptr));
    OK(ncclCommDestroy(parent));
  }
  expect_sum(world);
  OK(ncclCommDestroy(comm));
}

void meet(int rank, const ncclUniqueId& id) {
  World world = world_of({rank});
  OK(ncclCommInitRank(&world.ranks[0].comm, 3, id, rank));
  expect_sum(world);
  OK(ncclCommDestroy(world.ranks[0].comm));
}

void use_key(const std::string& key) {
  ncclEncryptionConfig_t config = NCCL_ENCRYPTION_CONFIG_INITIALIZER;
  config.mode = NCCL_ENCRYPTION_MODE_PSK;
  config.psk = key.c_str();
  OK(ncclSetEncryption(&config));
}

}  // namespace

int main(int count, char** values) {
  const std::vector<std::string> arguments(values + 1, values + count);
  if (arguments.at(0) == "device") use_gpus();
  const std::string& mode = arguments.at(1);
  if (mode == "thread") {
    check_misuse();
    all_in_one();
    by_id({0, 1, 2}, make_ids());
    check_growth();
    if (gpu_count() > 0) check_streams();
    return 0;
  }
  if (mode == "settings") {
    check_settings();
    return 0;
  }

  // The ids come from the last rank, though Convoke's own stores are rank 0's.
  const int rank = std::stoi(arguments.at(3));
  if (arguments.size() > 4) use_key(arguments[4]);
  if (rank == 2) publish(make_ids(), arguments.at(2));
  if (mode == "process") by_id({rank}, await_ids(arguments.at(2)));
  if (mode == "meet") meet(rank, await_ids(arguments.at(2))[0]);
  if (mode == "grow") grow(rank, await_ids(arguments.at(2))[0], arguments.at(2) + ".grow");
  if (mode == "survive") survive(rank, await_ids(arguments.at(2))[0]);
}
