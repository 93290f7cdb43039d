// One thread grows two ranks to three.
#include "support.hpp"

namespace {

World make_pair() {
  World pair = world_of({0, 1});
  pair.size = 2;
  ncclUniqueId id;
  OK(ncclGetUniqueId(&id));
  pair.together([&](Rank& self) { return ncclCommInitRank(&self.comm, 2, id, self.rank); });
  return pair;
}

void check_and_destroy(World& world) {
  expect_sum(world);
  for (const Rank& self : world.ranks) OK(ncclCommDestroy(self.comm));
}

ncclResult_t start_growing(const World& pair, Rank& self, const ncclUniqueId& id,
                           ncclConfig_t* config) {
  choose_gpu(self.gpu);
  if (self.rank == 2) return ncclCommGrow(nullptr, 3, &id, 2, &self.comm, config);
  return ncclCommGrow(pair.ranks[self.rank].comm, 3, nullptr, -1, &self.comm, config);
}

void check_bad_arguments(ncclComm_t parent) {
  ncclComm_t grown = parent;
  REFUSED(ncclCommGrow(parent, 2, nullptr, -1, &grown, nullptr), "more than the present 2");
  EXPECT(grown == nullptr);
  REFUSED(ncclCommGrow(parent, 3, nullptr, 0, &grown, nullptr), "passes -1");
  REFUSED(ncclCommGrow(nullptr, 3, nullptr, 2, &grown, nullptr), "uniqueId is null");
}

void expect_no_growth(World pair, const char* reason) {
  OK(ncclGroupStart());
  for (Rank& self : pair.ranks) OK(ncclCommGrow(self.comm, 3, nullptr, -1, &self.comm, nullptr));
  REFUSED(ncclGroupEnd(), reason);
  for (const Rank& self : pair.ranks) {
    REFUSED(settle(self.comm), reason);
    OK(ncclCommAbort(self.comm));
  }
}

}  // namespace

void check_growth() {
  World pair = make_pair();
  ncclUniqueId id;
  check_bad_arguments(pair.ranks[0].comm);
  expect_no_growth(pair, "must call ncclCommGetUniqueId");
  for (const Rank& self : pair.ranks) OK(ncclCommGetUniqueId(self.comm, &id));
  expect_no_growth(pair, "different ids");

  // The new rank never comes. One old rank gives up, which ends the other's wait too.
  ncclConfig_t polled = NCCL_CONFIG_INITIALIZER;
  polled.blocking = 0;
  World grown = world_of({0, 1, 2});
  OK(ncclCommGetUniqueId(pair.ranks[0].comm, &id));
  for (const int rank : {0, 1})
    EXPECT(start_growing(pair, grown.ranks[rank], id, &polled) == ncclInProgress);
  OK(ncclCommAbort(grown.ranks[0].comm));
  EXPECT(settle(grown.ranks[1].comm) == ncclRemoteError);
  OK(ncclCommAbort(grown.ranks[1].comm));

  OK(ncclCommGetUniqueId(pair.ranks[0].comm, &id));
  for (Rank& self : grown.ranks) EXPECT(start_growing(pair, self, id, &polled) == ncclInProgress);
  for (const Rank& self : grown.ranks) OK(settle(self.comm));
  for (const Rank& self : grown.ranks) OK(ncclCommDestroy(self.comm));

  OK(ncclCommGetUniqueId(pair.ranks[1].comm, &id));
  grown.together([&](Rank& self) { return start_growing(pair, self, id, nullptr); });
  check_and_destroy(pair);
  check_and_destroy(grown);
}
