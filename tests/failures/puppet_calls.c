/* The puppet's collectives, sends and receives. They take:
 *
 *   count, dtype, op, root, peer   the call's arguments
 *   repeat=N                       how many times; 0 is until one fails
 *   longer=R                       in a `v` form, this rank takes block R to be one element longer
 *   shared=1                       an allreduce works in place, in a buffer from the allocator
 *   again=1 weights=W              an allreduce of the last failed call's input, as it was left
 *
 * Element i of rank r's input is (r + 1) * (i + step + 1), and `weights` is the sum of r + 1. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "puppet.h"

enum { kMostRanks = 32, kCanary = 0xA5 };

typedef struct Buffers {
  uint32_t* in;
  uint32_t* out;
  size_t in_count;
  size_t out_count;
  uint32_t weight;
  uint32_t step;
  int shared;
  struct Buffers* next;
} Buffers;

/* The buffers of failed calls, newest first. Inputs are unreadable, and outputs hold a canary. */
static Buffers* quarantine;
static pthread_mutex_t quarantine_mutex = PTHREAD_MUTEX_INITIALIZER;

static int is(const Command* command, const char* verb) { return strcmp(command->verb, verb) == 0; }

static uint32_t* map(size_t count) {
  void* data = mmap(NULL, count * 4, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(data != MAP_FAILED, "out of memory");
  return data;
}

static uint32_t* share(size_t count) {
  void* data = NULL;
  require(convoke_buffer_allocate(CONVOKE_MEMORY_HOST, count * 4, &data) == CONVOKE_OK,
          "out of memory");
  return data;
}

static Buffers* allocate(const Command* command, size_t count) {
  const size_t all = count * (size_t)convoke_comm_size(command->comm);
  const int exchanges = strstr(command->verb, "alltoall") != NULL;
  const int gathers = strstr(command->verb, "gather") != NULL;
  Buffers* buffers = calloc(1, sizeof *buffers);
  require(buffers != NULL, "out of memory");
  buffers->in_count = (exchanges || is(command, "reduce_scatter") ? all : count) + 1;
  buffers->out_count = (exchanges || gathers ? all : count) + 1;
  buffers->in = map(buffers->in_count);
  buffers->shared = is(command, "allreduce") && argument(command, "shared", 0);
  buffers->out = (buffers->shared ? share : map)(buffers->out_count);
  buffers->weight = (uint32_t)convoke_comm_rank(command->comm) + 1;
  return buffers;
}

static void release(Buffers* buffers) {
  munmap(buffers->in, buffers->in_count * 4);
  if (buffers->shared) {
    convoke_buffer_free(buffers->out);
  } else {
    munmap(buffers->out, buffers->out_count * 4);
  }
  free(buffers);
}

static void fill(uint32_t* data, size_t count, uint32_t weight, size_t first) {
  for (size_t i = 0; i < count; ++i) data[i] = weight * (uint32_t)(first + i + 1);
}

static int holds(const uint32_t* data, size_t count, uint32_t weight, size_t first) {
  uint32_t difference = 0;
  for (size_t i = 0; i < count; ++i) difference |= data[i] ^ (weight * (uint32_t)(first + i + 1));
  return difference == 0;
}

static void put_in_quarantine(Buffers* buffers) {
  require(holds(buffers->in, buffers->in_count, buffers->weight, buffers->step),
          "a failed call changed its input");
  require(mprotect(buffers->in, buffers->in_count * 4, PROT_NONE) == 0, "cannot protect an input");
  memset(buffers->out, kCanary, buffers->out_count * 4);
  pthread_mutex_lock(&quarantine_mutex);
  buffers->next = quarantine;
  quarantine = buffers;
  pthread_mutex_unlock(&quarantine_mutex);
}

static Buffers* take_from_quarantine(void) {
  pthread_mutex_lock(&quarantine_mutex);
  Buffers* buffers = quarantine;
  if (buffers != NULL) quarantine = buffers->next;
  pthread_mutex_unlock(&quarantine_mutex);
  if (buffers == NULL) return NULL;
  const unsigned char* out = (const unsigned char*)buffers->out;
  require(out[0] == kCanary && memcmp(out, out + 1, buffers->out_count * 4 - 1) == 0,
          "an output was written after its call had failed");
  require(mprotect(buffers->in, buffers->in_count * 4, PROT_READ) == 0, "cannot read an input");
  return buffers;
}

void audit_buffers(void) {
  for (Buffers* buffers; (buffers = take_from_quarantine()) != NULL;) release(buffers);
}

static convoke_status call(const Command* command, const Buffers* buffers, size_t count) {
  convoke_comm* comm = command->comm;
  const convoke_options* options = &command->options;
  const convoke_dtype dtype = (convoke_dtype)argument(command, "dtype", CONVOKE_UINT32);
  const convoke_op op = (convoke_op)argument(command, "op", CONVOKE_SUM);
  const int root = (int)argument(command, "root", 0);
  const int peer = (int)argument(command, "peer", 0);
  uint32_t* in = buffers->in;
  uint32_t* out = buffers->out;
  if (buffers->shared) in = memcpy(out, in, count * 4);

  const long longer = argument(command, "longer", -1);
  size_t even[kMostRanks];
  size_t counts[kMostRanks];
  for (int rank = 0; rank < kMostRanks; ++rank) {
    even[rank] = count;
    counts[rank] = count + (rank == longer);
  }

  if (is(command, "barrier")) return convoke_barrier(comm, options);
  if (is(command, "broadcast")) {
    uint32_t* buffer = convoke_comm_rank(comm) == root ? in : out;
    return convoke_broadcast(comm, buffer, count, dtype, root, options);
  }
  if (is(command, "allreduce")) return convoke_allreduce(comm, in, out, count, dtype, op, options);
  if (is(command, "reduce")) return convoke_reduce(comm, in, out, count, dtype, op, root, options);
  if (is(command, "reduce_scatter")) {
    return convoke_reduce_scatter(comm, in, out, count, dtype, op, options);
  }
  if (is(command, "allgather")) return convoke_allgather(comm, in, out, count, dtype, options);
  if (is(command, "allgatherv")) {
    return convoke_allgatherv(comm, in, out, counts, NULL, dtype, options);
  }
  if (is(command, "gatherv")) {
    return convoke_gatherv(comm, in, counts[convoke_comm_rank(comm)], out, even, NULL, dtype, root,
                           options);
  }
  if (is(command, "alltoall")) return convoke_alltoall(comm, in, out, count, dtype, options);
  if (is(command, "alltoallv")) {
    return convoke_alltoallv(comm, in, counts, NULL, out, even, NULL, dtype, options);
  }
  if (is(command, "send")) return convoke_send(comm, in, count, dtype, peer, 0, options);
  require(is(command, "recv"), "an unknown verb");
  return convoke_recv(comm, out, count, dtype, peer, 0, NULL, options);
}

static int is_right(const Command* command, const Buffers* buffers, size_t count) {
  const long rank = convoke_comm_rank(command->comm);
  const long size = convoke_comm_size(command->comm);
  const long root = argument(command, "root", 0);
  const uint32_t weights = (uint32_t)argument(command, "weights", size * (size + 1) / 2);
  const uint32_t* out = buffers->out;
  const size_t step = buffers->step;
  const size_t own_block = step + (size_t)rank * count;

  if (is(command, "barrier") || is(command, "send")) return 1;
  if (is(command, "recv")) return holds(out, count, argument(command, "peer", 0) + 1, step);
  if (is(command, "broadcast")) return rank == root || holds(out, count, root + 1, step);
  if ((is(command, "reduce") || is(command, "gatherv")) && rank != root) return 1;
  if (is(command, "reduce_scatter")) return holds(out, count, weights, own_block);
  if (is(command, "reduce") || is(command, "allreduce")) return holds(out, count, weights, step);
  const size_t first = strstr(command->verb, "alltoall") != NULL ? own_block : step;
  for (long source = 0; source < size; ++source) {
    if (!holds(out + source * count, count, source + 1, first)) return 0;
  }
  return 1;
}

/* The value is the number of calls that succeeded. */
void communicate(Command* command) {
  const size_t count = (size_t)argument(command, "count", 1);
  const long repeat = argument(command, "repeat", 1);
  const long again = argument(command, "again", 0);
  Buffers* buffers = again ? take_from_quarantine() : allocate(command, count);
  require(buffers != NULL, "no call has failed");
  long done = 0;
  for (; repeat == 0 || done < repeat; ++done, ++buffers->step) {
    if (!again) fill(buffers->in, buffers->in_count, buffers->weight, buffers->step);
    if (!conclude(command, call(command, buffers, count))) break;
    require(is_right(command, buffers, count), "a call succeeded with a wrong result");
  }
  snprintf(command->value, sizeof command->value, "%ld", done);
  if (command->status == CONVOKE_OK) {
    release(buffers);
  } else {
    put_in_quarantine(buffers);
  }
}
