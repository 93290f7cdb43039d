/* trainer CALL KIB STEP_MS
 *
 * One rank of a job that sleeps for a step, as if its GPU computed, and then makes a call. It never
 * ends. A number on its input makes each later step so many milliseconds longer. */
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "../cluster/programs/checks.h"

/* Each rank passes a block on to the next. */
static convoke_status pass_on(convoke_comm* comm, float* in, float* out, size_t count) {
  const int rank = convoke_comm_rank(comm);
  const int size = convoke_comm_size(comm);
  convoke_request* request = NULL;
  convoke_options options = CONVOKE_OPTIONS_INIT;
  options.request = &request;
  succeed(convoke_send(comm, in, count, CONVOKE_FLOAT32, (rank + 1) % size, 0, &options));
  convoke_status status =
      convoke_recv(comm, out, count, CONVOKE_FLOAT32, (rank + size - 1) % size, 0, NULL, NULL);
  if (status == CONVOKE_OK) status = convoke_request_wait(request, CONVOKE_NO_TIMEOUT);
  convoke_request_free(request);
  return status;
}

static convoke_status call(convoke_comm* comm, const char* name, float* in, float* out,
                           size_t count) {
  const size_t block = count / (size_t)convoke_comm_size(comm);
  if (strcmp(name, "allgather") == 0)
    return convoke_allgather(comm, in, out, block, CONVOKE_FLOAT32, NULL);
  if (strcmp(name, "alltoall") == 0)
    return convoke_alltoall(comm, in, out, block, CONVOKE_FLOAT32, NULL);
  if (strcmp(name, "gather") == 0)
    return convoke_gather(comm, in, out, block, CONVOKE_FLOAT32, 0, NULL);
  if (strcmp(name, "broadcast") == 0)
    return convoke_broadcast(comm, in, count, CONVOKE_FLOAT32, 0, NULL);
  if (strcmp(name, "send") == 0) return pass_on(comm, in, out, count);
  return convoke_allreduce(comm, in, out, count, CONVOKE_FLOAT32, CONVOKE_SUM, NULL);
}

static void read_lateness(int* milliseconds) {
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  char line[32] = "";
  if (poll(&input, 1, 0) == 1 && read(STDIN_FILENO, line, sizeof line - 1) > 0)
    *milliseconds = atoi(line);
}

int main(int argc, char** argv) {
  require(argc == 4, "usage: trainer CALL KIB STEP_MS");
  const size_t count = (size_t)atoi(argv[2]) * 1024 / sizeof(float);
  float* in = calloc(count, sizeof *in);
  float* out = calloc(count, sizeof *out);
  convoke_comm* comm = NULL;
  succeed(convoke_comm_create(NULL, &comm));
  succeed(call(comm, argv[1], in, out, count));
  fputs("training\n", stderr);

  int lateness = 0;
  do {
    read_lateness(&lateness);
    poll(NULL, 0, atoi(argv[3]) + lateness);
  } while (call(comm, argv[1], in, out, count) == CONVOKE_OK);
  fprintf(stderr, "failed: %s\n", convoke_last_error());
  for (;;) pause();
}
