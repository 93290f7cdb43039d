/* One check for each collective, which covers its `v` form too. */
#include "collectives.h"

/* Where each rank's block lies in a buffer. */
typedef struct Blocks {
  size_t counts[kMostRanks];
  size_t offsets[kMostRanks];
  size_t extent;
  bool packed; /* end to end, in rank order */
} Blocks;

enum { kEveryRank = kMostRanks };

/* The size of the block that goes from one rank to another. A quarter of uneven ones are empty. */
static size_t block_count(const Trial* trial, int from, int to) {
  if (!trial->uneven) return trial->count;
  const uint32_t bits = draw(trial, from, to);
  return bits % 4 == 0 ? 0 : trial->count + bits / 4 % (trial->count / 2 + 2) * (trial->count > 0);
}

/* Most uneven blocks have gaps between them, and an order that differs from rank to rank. */
static void place_blocks(const Trial* trial, Blocks* blocks) {
  blocks->packed = !trial->uneven || draw(trial, kEveryRank, trial->rank) % 3 == 0;
  blocks->extent = 0;
  for (int i = 0; i < trial->size; ++i) {
    const int block = blocks->packed ? i : (trial->rank + trial->size - i) % trial->size;
    if (!blocks->packed) blocks->extent += (size_t)(block + 1) % 3;
    blocks->offsets[block] = blocks->extent;
    blocks->extent += blocks->counts[block];
  }
}

static Blocks blocks_from(const Trial* trial, int sender) {
  Blocks blocks;
  for (int to = 0; to < trial->size; ++to) blocks.counts[to] = block_count(trial, sender, to);
  place_blocks(trial, &blocks);
  return blocks;
}

static Blocks blocks_to(const Trial* trial, int receiver) {
  Blocks blocks;
  for (int from = 0; from < trial->size; ++from) {
    blocks.counts[from] = block_count(trial, from, receiver);
  }
  place_blocks(trial, &blocks);
  return blocks;
}

static const size_t* offsets_of(const Blocks* blocks) {
  return blocks->packed ? NULL : blocks->offsets;
}

static void give_blocks(Stage* stage, const Blocks* blocks) {
  const Trial* trial = stage->trial;
  for (int to = 0; to < trial->size; ++to) {
    stage_give(stage, blocks->offsets[to], blocks->counts[to], input_of(trial, trial->rank, to));
  }
}

/* Wants every rank's input for `block`. */
static void want_blocks(Stage* stage, const Blocks* blocks, int block) {
  const Trial* trial = stage->trial;
  for (int from = 0; from < trial->size; ++from) {
    stage_want(stage, blocks->offsets[from], blocks->counts[from], input_of(trial, from, block));
  }
}

void check_barrier(const Trial* trial) {
  Stage s;
  stage_open(&s, trial, 0, 0, 0);
  stage_finish(&s, convoke_barrier(trial->comm, &s.options));
}

void check_broadcast(const Trial* trial) {
  const bool is_root = trial->rank == trial->root;
  const Pattern message = input_of(trial, trial->root, 0);
  Stage s;
  stage_open(&s, trial, is_root ? trial->count : 0, is_root ? 0 : trial->count, 0);
  (is_root ? stage_give : stage_want)(&s, 0, trial->count, message);
  stage_finish(&s, convoke_broadcast(trial->comm, is_root ? s.send : s.recv, trial->count,
                                     trial->dtype, trial->root, &s.options));
}

/* Stages a sum of which this rank gets the first `ranks` terms, or no result if that is 0. */
static void stage_sum(Stage* stage, const Trial* trial, int ranks) {
  stage_open(stage, trial, trial->count, ranks > 0 ? trial->count : 0, 0);
  stage_give(stage, 0, trial->count, input_of(trial, trial->rank, 0));
  if (ranks > 0) stage_want(stage, 0, trial->count, sum_of(trial, ranks, 0));
}

void check_allreduce(const Trial* trial) {
  Stage s;
  stage_sum(&s, trial, trial->size);
  stage_finish(&s, convoke_allreduce(trial->comm, s.send, s.recv, trial->count, trial->dtype,
                                     CONVOKE_SUM, &s.options));
}

void check_reduce(const Trial* trial) {
  Stage s;
  stage_sum(&s, trial, trial->rank == trial->root ? trial->size : 0);
  stage_finish(&s, convoke_reduce(trial->comm, s.send, s.recv, trial->count, trial->dtype,
                                  CONVOKE_SUM, trial->root, &s.options));
}

void check_scan(const Trial* trial) {
  Stage s;
  stage_sum(&s, trial, trial->rank + 1);
  stage_finish(&s, convoke_scan(trial->comm, s.send, s.recv, trial->count, trial->dtype,
                                CONVOKE_SUM, &s.options));
}

void check_reduce_scatter(const Trial* trial) {
  const Blocks blocks = blocks_from(trial, kEveryRank);
  const size_t count = blocks.counts[trial->rank];
  Stage s;
  stage_open(&s, trial, blocks.extent, count, blocks.offsets[trial->rank]);
  give_blocks(&s, &blocks);
  stage_want(&s, 0, count, sum_of(trial, trial->size, trial->rank));
  stage_finish(&s, trial->uneven ? convoke_reduce_scatterv(trial->comm, s.send, blocks.counts,
                                                           offsets_of(&blocks), s.recv,
                                                           trial->dtype, CONVOKE_SUM, &s.options)
                                 : convoke_reduce_scatter(trial->comm, s.send, s.recv, count,
                                                          trial->dtype, CONVOKE_SUM, &s.options));
}

/* Stages a gathering of `blocks`, which this rank receives or only contributes to. */
static void stage_gather(Stage* stage, const Trial* trial, const Blocks* blocks, bool receives) {
  const size_t count = blocks->counts[trial->rank];
  stage_open(stage, trial, count, receives ? blocks->extent : 0,
             receives ? blocks->offsets[trial->rank] : 0);
  stage_give(stage, 0, count, input_of(trial, trial->rank, 0));
  if (receives) want_blocks(stage, blocks, 0);
}

void check_allgather(const Trial* trial) {
  const Blocks blocks = blocks_to(trial, kEveryRank);
  Stage s;
  stage_gather(&s, trial, &blocks, true);
  stage_finish(&s, trial->uneven ? convoke_allgatherv(trial->comm, s.send, s.recv, blocks.counts,
                                                      offsets_of(&blocks), trial->dtype, &s.options)
                                 : convoke_allgather(trial->comm, s.send, s.recv, trial->count,
                                                     trial->dtype, &s.options));
}

void check_gather(const Trial* trial) {
  const bool is_root = trial->rank == trial->root;
  const Blocks blocks = blocks_to(trial, trial->root);
  const size_t count = blocks.counts[trial->rank];
  Stage s;
  stage_gather(&s, trial, &blocks, is_root);
  stage_finish(&s, trial->uneven ? convoke_gatherv(trial->comm, s.send, count, s.recv,
                                                   is_root ? blocks.counts : NULL,
                                                   is_root ? offsets_of(&blocks) : NULL,
                                                   trial->dtype, trial->root, &s.options)
                                 : convoke_gather(trial->comm, s.send, s.recv, count, trial->dtype,
                                                  trial->root, &s.options));
}

void check_scatter(const Trial* trial) {
  const bool is_root = trial->rank == trial->root;
  const Blocks blocks = blocks_from(trial, trial->root);
  const size_t count = blocks.counts[trial->rank];
  Stage s;
  stage_open(&s, trial, is_root ? blocks.extent : 0, count,
             is_root ? blocks.offsets[trial->rank] : 0);
  if (is_root) give_blocks(&s, &blocks);
  stage_want(&s, 0, count, input_of(trial, trial->root, trial->rank));
  stage_finish(&s, trial->uneven
                       ? convoke_scatterv(trial->comm, s.send, is_root ? blocks.counts : NULL,
                                          is_root ? offsets_of(&blocks) : NULL, s.recv, count,
                                          trial->dtype, trial->root, &s.options)
                       : convoke_scatter(trial->comm, s.send, s.recv, count, trial->dtype,
                                         trial->root, &s.options));
}

void check_alltoall(const Trial* trial) {
  const Blocks out = blocks_from(trial, trial->rank);
  const Blocks in = blocks_to(trial, trial->rank);
  Stage s;
  stage_open(&s, trial, out.extent, in.extent, 0);
  give_blocks(&s, &out);
  want_blocks(&s, &in, trial->rank);
  stage_finish(&s, trial->uneven ? convoke_alltoallv(trial->comm, s.send, out.counts,
                                                     offsets_of(&out), s.recv, in.counts,
                                                     offsets_of(&in), trial->dtype, &s.options)
                                 : convoke_alltoall(trial->comm, s.send, s.recv, trial->count,
                                                    trial->dtype, &s.options));
}
