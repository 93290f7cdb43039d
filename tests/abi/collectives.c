/* One rank of a job that checks every operation. The environment configures it.
 *
 * The program is collectives*.c, which need only C99 and convoke.h:
 *
 *   cc -std=c99 -O2 collectives*.c $(pkg-config --cflags --libs convoke) -o collectives
 *
 *   collectives                    everything
 *   collectives quick              every operation, with fewer counts and forms
 *   collectives TOTAL OPERATION... one call of each, on about TOTAL int8 elements, in place if it
 * can
 *
 * COLLECTIVES_MEMORY puts the buffers elsewhere than on the host: see collectives_gpu.c.
 *
 * On success it prints the bytes that each transport sent: "passed: shm 1024, tcp 0". */
#include "collectives.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  kRooted = 1,
  kInPlace = 2, /* it has an in-place form */
  kBlocks = 4,  /* its count is that of one rank's block */
  kUneven = 8
};

typedef struct Operation {
  const char* name;
  void (*check)(const Trial* trial);
  int traits;
} Operation;

static const Operation kOperations[] = {
    {"barrier", check_barrier, 0},
    {"broadcast", check_broadcast, kRooted},
    {"allreduce", check_allreduce, kInPlace},
    {"reduce", check_reduce, kInPlace | kRooted},
    {"scan", check_scan, kInPlace},
    {"reduce_scatter", check_reduce_scatter, kBlocks | kInPlace},
    {"reduce_scatterv", check_reduce_scatter, kBlocks | kInPlace | kUneven},
    {"allgather", check_allgather, kBlocks | kInPlace},
    {"allgatherv", check_allgather, kBlocks | kInPlace | kUneven},
    {"gather", check_gather, kBlocks | kInPlace | kRooted},
    {"gatherv", check_gather, kBlocks | kInPlace | kRooted | kUneven},
    {"scatter", check_scatter, kBlocks | kInPlace | kRooted},
    {"scatterv", check_scatter, kBlocks | kInPlace | kRooted | kUneven},
    {"alltoall", check_alltoall, kBlocks | kInPlace},
    {"alltoallv", check_alltoall, kBlocks | kUneven},
    {"send", check_send, 0},
    {"send_to_self", check_send_to_self, 0},
    {"any_source", check_any_source, kRooted},
    {NULL, NULL, 0}};

/* Primes. Among 8 ranks, the large one still gives each block several of the largest tiles. */
enum { kSmallCount = 61, kMediumTotal = 40009, kLargeTotal = 600011 };

/* The forms of a call, as bits of a number below kForms. */
enum { kFormInPlace = 1, kFormAsynchronous = 2, kForms = 4 };

static Trial trial_on(convoke_comm* comm, const char* name) {
  const Trial trial = {.name = name,
                       .comm = comm,
                       .rank = convoke_comm_rank(comm),
                       .size = convoke_comm_size(comm),
                       .dtype = CONVOKE_INT32};
  return trial;
}

/* Each trial takes the next seed and the next root. */
static void run(Trial* trial, const Operation* operation, size_t count, int form) {
  ++trial->seed;
  if (operation->traits & kRooted) trial->root = (trial->root + 1) % trial->size;
  trial->name = operation->name;
  trial->count = count;
  trial->in_place = (form & kFormInPlace) && (operation->traits & kInPlace);
  trial->asynchronous = form & kFormAsynchronous;
  trial->uneven = operation->traits & kUneven;
  operation->check(trial);
}

/* The count with which an operation's larger buffer holds about `total` elements. */
static size_t count_for(const Trial* trial, const Operation* operation, size_t total) {
  return operation->traits & kBlocks ? total / (size_t)trial->size + 1 : total;
}

static void check_quickly(convoke_comm* comm) {
  Trial trial = trial_on(comm, "");
  for (const Operation* operation = kOperations; operation->name != NULL; ++operation) {
    run(&trial, operation, kSmallCount, kFormAsynchronous);
    run(&trial, operation, count_for(&trial, operation, kMediumTotal), kFormInPlace);
  }
}

static void check_thoroughly(convoke_comm* comm) {
  Trial trial = trial_on(comm, "");
  for (const Operation* operation = kOperations; operation->name != NULL; ++operation) {
    const size_t counts[] = {0,           1,    (size_t)trial.size - 1,
                             kSmallCount, 1009, count_for(&trial, operation, kMediumTotal)};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; ++i) {
      for (int form = 0; form < kForms; ++form) {
        trial.dtype = draw(&trial, 0, 0) % 4 == 0 ? CONVOKE_INT8 : CONVOKE_INT32;
        run(&trial, operation, counts[i], form);
      }
    }
    trial.dtype = CONVOKE_INT32;
    run(&trial, operation, count_for(&trial, operation, kLargeTotal), kFormAsynchronous);
    run(&trial, operation, count_for(&trial, operation, kLargeTotal), kFormInPlace);
  }
}

static void check_one(convoke_comm* comm, const char* name, size_t total) {
  Trial trial = trial_on(comm, name);
  trial.dtype = CONVOKE_INT8;
  const Operation* operation = kOperations;
  while (operation->name != NULL && strcmp(operation->name, name) != 0) ++operation;
  if (operation->name == NULL) fail(&trial, "there is no such operation");
  const int on_stream = gpu_memory() != CONVOKE_MEMORY_HOST ? kFormAsynchronous : 0;
  run(&trial, operation, count_for(&trial, operation, total), kFormInPlace | on_stream);
}

static uint64_t bytes_sent(convoke_comm* comm, convoke_transport transport) {
  const Trial trial = trial_on(comm, "counter");
  uint64_t bytes;
  complete(
      &trial,
      convoke_comm_counter(comm, CONVOKE_COUNTER_BYTES_SENT, CONVOKE_ALL_PEERS, transport, &bytes),
      NULL);
  return bytes;
}

/* What the communicators that have been retired sent. */
static uint64_t sent_over_shm;
static uint64_t sent_over_tcp;

static void retire(convoke_comm* comm) {
  const Trial trial = trial_on(comm, "destroy");
  sent_over_shm += bytes_sent(comm, CONVOKE_TRANSPORT_SHM);
  sent_over_tcp += bytes_sent(comm, CONVOKE_TRANSPORT_TCP);
  complete(&trial, convoke_comm_destroy(comm), NULL);
}

/* Checks that a new group consists of `members` of its parent and works, then destroys it. */
static void check_group(const Trial* parent, convoke_comm* group, const int* members, int size) {
  if (convoke_comm_size(group) != size || members[convoke_comm_rank(group)] != parent->rank) {
    fail(parent, "became %d of %d", convoke_comm_rank(group), convoke_comm_size(group));
  }
  int found[kMostRanks];
  complete(parent, convoke_allgather(group, &parent->rank, found, 1, CONVOKE_INT32, NULL), NULL);
  if (memcmp(found, members, (size_t)size * sizeof *found) != 0) fail(parent, "wrong members");
  check_quickly(group);
  retire(group);
}

/* Rank 1 stays out. The others part by their remainder modulo 2, in descending order. */
static void check_split(convoke_comm* comm, bool asynchronous) {
  Trial trial = trial_on(comm, "split");
  trial.asynchronous = asynchronous;
  const int color = trial.rank == 1 ? CONVOKE_NO_COLOR : trial.rank % 2;
  convoke_request* request;
  const convoke_options options = call_options(asynchronous, &request);
  convoke_comm* part;
  complete(&trial, convoke_comm_split(comm, color, -trial.rank, &options, &part), &request);
  if (color == CONVOKE_NO_COLOR) {
    if (part != NULL) fail(&trial, "got a group without a color");
    return;
  }
  int members[kMostRanks];
  int size = 0;
  for (int rank = trial.size - 1; rank >= 0; --rank) {
    if (rank != 1 && rank % 2 == color) members[size++] = rank;
  }
  check_group(&trial, part, members, size);
}

/* Every third rank stays out, and makes no call. The rest are in descending order. */
static void check_subgroup(convoke_comm* comm, bool asynchronous) {
  Trial trial = trial_on(comm, "subgroup");
  trial.asynchronous = asynchronous;
  if (trial.rank % 3 == 2) return;
  int members[kMostRanks];
  int size = 0;
  for (int rank = trial.size - 1; rank >= 0; --rank) {
    if (rank % 3 != 2) members[size++] = rank;
  }
  convoke_request* request;
  const convoke_options options = call_options(asynchronous, &request);
  convoke_comm* group;
  complete(&trial, convoke_comm_subgroup(comm, members, (size_t)size, 7, &options, &group),
           &request);
  check_group(&trial, group, members, size);
}

static void check_groups(convoke_comm* comm, bool asynchronous) {
  check_split(comm, asynchronous);
  check_subgroup(comm, asynchronous);
}

int main(int argc, char** argv) {
  const bool quick = argc == 2 && strcmp(argv[1], "quick") == 0;
  if (argc == 2 && !quick) {
    fprintf(stderr, "usage: %s [quick | TOTAL OPERATION...]\n", argv[0]);
    return EXIT_FAILURE;
  }
  gpu_load();
  convoke_comm* comm;
  const convoke_status status = convoke_comm_create(NULL, &comm);
  if (status != CONVOKE_OK) {
    fprintf(stderr, "%s: %s\n", convoke_status_name(status), convoke_last_error());
    return EXIT_FAILURE;
  }
  const Trial job = trial_on(comm, "the job");
  if (job.size > kMostRanks) fail(&job, "this program takes at most %d ranks", kMostRanks);
  gpu_start(&job);

  if (argc > 2) {
    for (int i = 2; i < argc; ++i) check_one(comm, argv[i], strtoull(argv[1], NULL, 10));
  } else {
    (quick ? check_quickly : check_thoroughly)(comm);
    check_groups(comm, false);
    if (!quick) check_groups(comm, true);
  }

  retire(comm);
  stage_release();
  printf("passed: shm %" PRIu64 ", tcp %" PRIu64 "\n", sent_over_shm, sent_over_tcp);
  gpu_print_paths();
  return EXIT_SUCCESS;
}
