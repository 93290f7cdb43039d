/* One rank of a job that does one allreduce, and says what it sent to each peer:
 *
 *   traffic BYTES [RANK_TO_DROP]
 *
 *   to 2 on node-1 in rack 0: 524288 bytes
 *
 * With a rank to drop, the group shrinks first. */
#include <inttypes.h>

#include "checks.h"

static void add_up_ranks(convoke_comm* comm, size_t count) {
  const int size = convoke_comm_size(comm);
  int* values = malloc(count * sizeof *values);
  require(values != NULL, "no memory");
  for (size_t i = 0; i < count; ++i) values[i] = convoke_comm_rank(comm) + (int)i;
  succeed(convoke_allreduce(comm, values, values, count, CONVOKE_INT32, CONVOKE_SUM, NULL));
  for (size_t i = 0; i < count; ++i) {
    require(values[i] == size * (size - 1) / 2 + size * (int)i, "allreduce got a wrong sum");
  }
  free(values);
}

static void report(const convoke_comm* comm) {
  for (int peer = 0; peer < convoke_comm_size(comm); ++peer) {
    convoke_peer_info info = CONVOKE_PEER_INFO_INIT;
    uint64_t bytes;
    succeed(convoke_comm_peer_info(comm, peer, &info));
    succeed(convoke_comm_counter(comm, CONVOKE_COUNTER_BYTES_SENT, peer, CONVOKE_TRANSPORT_NONE,
                                 &bytes));
    printf("to %d on %s in rack %d: %" PRIu64 " bytes\n", peer, info.host_name, info.rack, bytes);
  }
}

int main(int argc, char** argv) {
  require(argc == 2 || argc == 3, "usage: traffic BYTES [RANK_TO_DROP]");
  convoke_comm* comm;
  succeed(convoke_comm_create(NULL, &comm));
  if (argc == 3) {
    const int dropped = atoi(argv[2]);
    convoke_comm* survivors = NULL;
    if (convoke_comm_rank(comm) != dropped) {
      succeed(convoke_comm_shrink(comm, &dropped, 1, NULL, &survivors));
    }
    succeed(convoke_comm_destroy(comm));
    if (survivors == NULL) return EXIT_SUCCESS;
    comm = survivors;
  }
  add_up_ranks(comm, strtoull(argv[1], NULL, 10) / sizeof(int));
  report(comm);
  succeed(convoke_comm_destroy(comm));
  return EXIT_SUCCESS;
}
