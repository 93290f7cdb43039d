// Split, shrink, revoke and abort, on three ranks.
#include <map>
#include <thread>
#include <utility>

#include "support.hpp"

namespace {

// Checks that the communicators' ranks are these ranks of the first world, and destroys them.
void expect_members(World world, const std::vector<int>& members) {
  std::erase_if(world.ranks, [](const Rank& self) { return self.comm == nullptr; });
  std::map<int, Buffer<int>> buffers;
  world.together([&](Rank& self) {
    int size = 0;
    int rank = 0;
    OK(ncclCommCount(self.comm, &size));
    OK(ncclCommUserRank(self.comm, &rank));
    EXPECT(size == std::ssize(members) && members[rank] == self.rank);
    const auto& buffer =
        buffers.try_emplace(self.rank, std::vector(size, self.rank), self.stream).first->second;
    return ncclAllGather(buffer.at(rank), buffer.data, 1, ncclInt, self.comm, self.stream);
  });
  for (const Rank& self : world.ranks) {
    choose_gpu(self.gpu);
    OK(ncclCommDestroy(self.comm));  // it lets the call finish
    EXPECT(buffers.at(self.rank).values() == members);
  }
}

World split(World world, int left_out = -1) {
  world.together([&](Rank& self) {
    const int color = self.rank == left_out ? NCCL_SPLIT_NOCOLOR : 5;
    return ncclCommSplit(self.comm, color, left_out < 0 ? 0 : -self.rank, &self.comm, nullptr);
  });
  return world;
}

World shrink(World world, int left_out, int flags) {
  world.together([&](Rank& self) {
    ncclComm_t parent = std::exchange(self.comm, nullptr);
    if (self.rank == left_out) return ncclSuccess;
    return ncclCommShrink(parent, &left_out, 1, &self.comm, nullptr, flags);
  });
  return world;
}

void check_mismatch_and_revoke(World& world) {
  World copy = split(world);
  std::vector<int> values(9);
  OK(ncclGroupStart());
  for (const Rank& self : copy.ranks) {
    int* own = &values[3 * self.rank];
    OK(ncclAllReduce(own, own, 1 + self.rank, ncclInt, ncclSum, self.comm, self.stream));
  }
  EXPECT(ncclGroupEnd() == ncclInvalidUsage && last_error_has("elements"));

  for (const Rank& self : copy.ranks) {
    EXPECT(settle(self.comm) == ncclInvalidUsage);
    OK(ncclCommRevoke(self.comm, NCCL_REVOKE_DEFAULT));
    OK(settle(self.comm));
    EXPECT(ncclCommFinalize(self.comm) == ncclInvalidUsage && last_error_has("revoked"));
  }
  expect_members(split(copy, 0), {2, 1});
  expect_members(shrink(copy, 2, NCCL_SHRINK_ABORT), {0, 1});
  for (const Rank& self : copy.ranks) OK(ncclCommDestroy(self.comm));
}

// A receive that no rank will answer holds a stream or, in host memory, a thread.
void check_abort(World& world) {
  for (const Rank& self : split(world).ranks) {
    choose_gpu(self.gpu);
    const Buffer<int> buffer({7}, self.stream);
    std::thread receiver([&] {
      const ncclResult_t result =
          ncclRecv(buffer.data, 1, ncclInt, self.rank, self.comm, self.stream);
      EXPECT(gpu_count() > 0 || (result != ncclSuccess && last_error_has("abort")));
    });
    ncclResult_t state = ncclSuccess;
    while (gpu_count() == 0 && state == ncclSuccess) OK(ncclCommGetAsyncError(self.comm, &state));
    if (gpu_count() > 0) receiver.join();
    OK(ncclCommAbort(self.comm));
    if (receiver.joinable()) receiver.join();
    EXPECT(buffer.values() == std::vector{gpu_count() > 0 ? -1 : 7});  // a stream finds poison
  }
}

}  // namespace

void check_lifetimes(World& world) {
  expect_members(split(world, 1), {2, 0});
  expect_members(shrink(world, 0, NCCL_SHRINK_DEFAULT), {1, 2});
  check_mismatch_and_revoke(world);
  // In a job of processes, one's abort could reach another that is still in the split.
  if (world.ranks.size() > 1) check_abort(world);
  expect_members(split(world), {0, 1, 2});
}
