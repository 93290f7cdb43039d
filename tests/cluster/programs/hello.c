/* One rank of a job that starts, does an allreduce and says what that took:
 *
 *   rank 1 of 4: created at 81.250, reduced at 81.253, 12 descriptors, 0 outside listeners
 *
 * The descriptors are those that the library opened. With an argument, an allgather and a broadcast
 * follow. */
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "checks.h"

static int listens_outside(int fd) {
  union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
  } address;
  socklen_t address_size = sizeof address;
  int listens = 0;
  socklen_t flag_size = sizeof listens;
  if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &flag_size) != 0 || !listens) return 0;
  require(getsockname(fd, &address.any, &address_size) == 0, "a listener has no address");
  if (address.any.sa_family == AF_INET) return ntohl(address.v4.sin_addr.s_addr) >> 24 != 127;
  return address.any.sa_family == AF_INET6 && !IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
}

static void add_up_ranks(convoke_comm* comm) {
  const int size = convoke_comm_size(comm);
  int sum = convoke_comm_rank(comm) + 1;
  succeed(convoke_allreduce(comm, &sum, &sum, 1, CONVOKE_INT32, CONVOKE_SUM, NULL));
  require(sum == size * (size + 1) / 2, "allreduce got a wrong sum");
}

static void gather_and_broadcast(convoke_comm* comm) {
  const int size = convoke_comm_size(comm);
  int value = convoke_comm_rank(comm);
  int* ranks = calloc((size_t)size, sizeof *ranks);
  require(ranks != NULL, "out of memory");
  succeed(convoke_allgather(comm, &value, ranks, 1, CONVOKE_INT32, NULL));
  for (int rank = 0; rank < size; ++rank)
    require(ranks[rank] == rank, "allgather got a wrong rank");
  free(ranks);
  succeed(convoke_broadcast(comm, &value, 1, CONVOKE_INT32, size - 1, NULL));
  require(value == size - 1, "broadcast got a wrong value");
}

int main(int argc, char** argv) {
  (void)argv;
  const int inherited_descriptors = count_descriptors();
  /* Counting needs a descriptor, and the library may take all the others. */
  const int spare = dup(STDERR_FILENO);
  const int inherited_listeners = count_entries("/proc/self/fd", listens_outside);

  convoke_comm* comm;
  succeed(convoke_comm_create(NULL, &comm));
  const double created = now();
  add_up_ranks(comm);
  const double reduced = now();

  close(spare);
  const int descriptors = count_descriptors() - inherited_descriptors;
  const int listeners = count_entries("/proc/self/fd", listens_outside) - inherited_listeners;
  if (argc > 1) gather_and_broadcast(comm);
  add_up_ranks(comm); /* so that no rank closes its connections while another counts them */
  printf("rank %d of %d: created at %.6f, reduced at %.6f, %d descriptors, %d outside listeners\n",
         convoke_comm_rank(comm), convoke_comm_size(comm), created, reduced, descriptors,
         listeners);
  succeed(convoke_comm_destroy(comm));
  return EXIT_SUCCESS;
}
