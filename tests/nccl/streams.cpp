// How collectives take their place in a stream. Only CONVOKE_OPTION_STREAM can be captured in a
// graph.
#include "spy.hpp"
#include "support.hpp"

namespace {

World world_on(const std::vector<int>& gpus) {
  World world{.size = static_cast<int>(gpus.size())};
  std::vector<ncclComm_t> comms(gpus.size());
  OK(ncclCommInitAll(comms.data(), world.size, gpus.data()));
  for (int rank = 0; rank < world.size; ++rank) {
    choose_gpu(gpus[rank]);
    world.ranks.push_back({rank, gpus[rank], make_stream(), comms[rank]});
  }
  return world;
}

void destroy(const World& world) {
  for (const Rank& self : world.ranks) OK(ncclCommDestroy(self.comm));
}

int count_holds(World world) {
  spy::allreduces_that_held_their_stream = 0;
  expect_sum(world);
  destroy(world);
  return spy::allreduces_that_held_their_stream;
}

// As in a program with a process for each GPU, which puts calls of several groups side by side.
void check_two_communicators_in_a_group() {
  const World worlds[] = {world_on({0}), world_on({0})};
  cudaStream_t stream = worlds[0].ranks[0].stream;
  const Buffer<int> buffer({5, 0, 0}, stream);
  spy::allreduces_that_held_their_stream = 0;
  OK(ncclGroupStart());
  for (const int index : {0, 1}) {
    ncclComm_t comm = worlds[index].ranks[0].comm;
    OK(ncclAllReduce(buffer.at(0), buffer.at(1 + index), 1, ncclInt, ncclSum, comm, stream));
  }
  OK(ncclGroupEnd());
  EXPECT(spy::allreduces_that_held_their_stream == 2 && buffer.values() == std::vector({5, 5, 5}));
  for (const World& world : worlds) destroy(world);
}

// The event cannot happen while an unanswered receive holds the stream.
void check_launch_event() {
  const World world = world_on({0});
  const Rank& self = world.ranks[0];
  const Buffer<int> buffer({5, 0}, self.stream);
  ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
  config.launchCompletionEvent = make_event();
  cudaStream_t other_stream = make_stream();
  const Buffer<int> message({7}, other_stream);
  OK(ncclRecv(buffer.at(0), 1, ncclInt, 0, self.comm, self.stream));
  OK(ncclAllGatherConfig(buffer.at(0), buffer.at(1), 1, ncclInt, self.comm, self.stream, &config));
  EXPECT(!has_happened(config.launchCompletionEvent));
  OK(ncclSend(message.data, 1, ncclInt, 0, self.comm, other_stream));
  EXPECT(buffer.values() == std::vector({7, 7}) && has_happened(config.launchCompletionEvent));
  destroy(world);
}

}  // namespace

void check_streams() {
  EXPECT(count_holds(world_on({0})) == 1);
  if (gpu_count() > 1) EXPECT(count_holds(world_on({0, 1})) == 2);
  // Rank 1 could never start if rank 0 held their stream first.
  World sharing = world_on({0, 0});
  sharing.ranks[1].stream = sharing.ranks[0].stream;
  EXPECT(count_holds(sharing) == 0);
  check_two_communicators_in_a_group();
  check_launch_event();
}
