/* Two ranks pass a message back and forth: ping_pong BYTES ROUND_TRIPS
 *
 * Rank 0 prints the time of one way, as fi_pingpong counts it: "4.210 us over fabric". */
#include <string.h>

#include "../cluster/programs/checks.h"

static void play(convoke_comm* comm, char* out, char* in, size_t bytes, long round_trips) {
  const int rank = convoke_comm_rank(comm);
  for (long turn = 0; turn < 2 * round_trips; ++turn) {
    succeed(turn % 2 == rank
                ? convoke_send(comm, out, bytes, CONVOKE_UINT8, 1 - rank, 0, NULL)
                : convoke_recv(comm, in, bytes, CONVOKE_UINT8, 1 - rank, 0, NULL, NULL));
  }
}

int main(int argc, char** argv) {
  require(argc == 3, "usage: ping_pong BYTES ROUND_TRIPS");
  const size_t bytes = strtoull(argv[1], NULL, 10);
  const long round_trips = atol(argv[2]);
  require(bytes > 0 && round_trips > 0, "both numbers must be positive");
  char* out = malloc(bytes);
  char* in = calloc(bytes, 1);
  require(out != NULL && in != NULL, "out of memory");
  for (size_t i = 0; i < bytes; ++i) out[i] = (char)(i % 251 + 1);

  convoke_comm* comm;
  succeed(convoke_comm_create(NULL, &comm));
  require(convoke_comm_size(comm) == 2, "this takes two ranks");
  play(comm, out, in, bytes, 10);
  const double start = now();
  play(comm, out, in, bytes, round_trips);
  const double seconds = now() - start;
  require(memcmp(in, out, bytes) == 0, "the message changed on its way");

  uint64_t over_fabric = 0;
  succeed(convoke_comm_counter(comm, CONVOKE_COUNTER_BYTES_SENT, CONVOKE_ALL_PEERS,
                               CONVOKE_TRANSPORT_FABRIC, &over_fabric));
  if (convoke_comm_rank(comm) == 0) {
    printf("%.3f us over %s\n", seconds * 1e6 / 2 / (double)round_trips,
           over_fabric >= bytes * round_trips ? "fabric" : "another transport");
  }
  succeed(convoke_comm_destroy(comm));
  free(out);
  free(in);
  return EXIT_SUCCESS;
}
