/* One rank of a job whose result shows who took part:
 *
 *   member VALUE [hold | grow]
 *
 * passes a marker around, adds up all ranks' values, and prints "sum 12". With `hold` it then waits
 * for a line on stdin. With `grow` it first admits one more rank. */
#include <string.h>

#include "../cluster/programs/checks.h"

static const char kMarker[] = "a marker for the job's eyes only";

static void pass_marker(convoke_comm* comm) {
  const int rank = convoke_comm_rank(comm);
  const int last = convoke_comm_size(comm) - 1;
  char text[sizeof kMarker] = "";
  if (rank == 0) memcpy(text, kMarker, sizeof text);
  succeed(convoke_broadcast(comm, text, sizeof text, CONVOKE_UINT8, 0, NULL));
  if (rank == last) succeed(convoke_send(comm, text, sizeof text, CONVOKE_UINT8, 0, 0, NULL));
  if (rank == 0) succeed(convoke_recv(comm, text, sizeof text, CONVOKE_UINT8, last, 0, NULL, NULL));
  require(memcmp(text, kMarker, sizeof text) == 0, "the marker has changed");
}

int main(int argc, char** argv) {
  require(argc > 1, "usage: member VALUE [hold | grow]");
  const char* mode = argc > 2 ? argv[2] : "";
  convoke_comm* comm;
  succeed(convoke_comm_create(NULL, &comm));
  if (strcmp(mode, "grow") == 0) {
    convoke_comm* smaller = comm;
    puts("growing");
    fflush(stdout);
    succeed(convoke_comm_grow(smaller, convoke_comm_size(smaller) + 1, NULL, NULL, &comm));
    succeed(convoke_comm_destroy(smaller));
  }

  pass_marker(comm);
  int sum = atoi(argv[1]);
  succeed(convoke_allreduce(comm, &sum, &sum, 1, CONVOKE_INT32, CONVOKE_SUM, NULL));
  printf("sum %d\n", sum);
  fflush(stdout);
  if (strcmp(mode, "hold") == 0) getchar();
  succeed(convoke_comm_destroy(comm));
  return EXIT_SUCCESS;
}
