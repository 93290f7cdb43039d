/* One rank of a job that has closed stdin, stdout and stderr, and still writes to them.
 *
 *   closed_streams before|after
 *
 * It closes them before or after it creates its communicator. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "checks.h"

enum { kCount = 1 << 18 };

static void close_streams(void) {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) close(fd);
}

/* Returns a stream that takes a write, or that is anything but closed or /dev/null; or else -1. */
static int find_taken_stream(void) {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    char path[32];
    char target[64] = "/dev/null";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    const int is_open = readlink(path, target, sizeof target - 1) > 0;
    if (write(fd, "spoilt", 6) >= 0 || (is_open && strcmp(target, "/dev/null") != 0)) return fd;
  }
  return -1;
}

int main(int argc, char** argv) {
  require(argc == 2, "usage: closed_streams before|after");
  const int report = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 10);
  if (strcmp(argv[1], "before") == 0) close_streams();
  convoke_comm* comm = NULL;
  succeed(convoke_comm_create(NULL, &comm));
  if (strcmp(argv[1], "after") == 0) close_streams();

  const int size = convoke_comm_size(comm);
  const int rank = convoke_comm_rank(comm);
  int* numbers = NULL;
  int heard = -1;
  succeed(convoke_barrier(comm, NULL));
  succeed(convoke_send(comm, &rank, 1, CONVOKE_INT32, (rank + 1) % size, 0, NULL));
  succeed(convoke_recv(comm, &heard, 1, CONVOKE_INT32, (rank + size - 1) % size, 0, NULL, NULL));
  succeed(convoke_buffer_allocate(CONVOKE_MEMORY_HOST, kCount * sizeof(int), (void**)&numbers));
  for (int i = 0; i < kCount; ++i) numbers[i] = 1;
  const int taken = find_taken_stream();
  succeed(convoke_allreduce(comm, numbers, numbers, kCount, CONVOKE_INT32, CONVOKE_SUM, NULL));

  dup2(report, STDERR_FILENO);
  require(taken < 0, "the library has taken a standard stream's descriptor");
  for (int i = 0; i < kCount; ++i) require(numbers[i] == size, "allreduce got a wrong sum");
  succeed(convoke_comm_destroy(comm));
  return EXIT_SUCCESS;
}
