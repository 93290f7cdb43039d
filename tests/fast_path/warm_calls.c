/* Makes small allreduces between two ranks in one thread. Rank 1 always goes first, so rank 0,
 * whose later calls go through `measured`, never waits. With an argument, its calls have
 * a timeout, and so are prepared afresh each time. With "moving", they also change buffers. */
#include <convoke.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kWarmUpCalls = 40, kMeasuredCalls = 41 };

static convoke_comm* comms[2];
static float buffers[2][2][2];
static float* values[2];

static void succeed(convoke_status status) {
  if (status == CONVOKE_OK) return;
  fprintf(stderr, "%s\n", convoke_last_error());
  exit(EXIT_FAILURE);
}

static convoke_status sum(int rank, const convoke_options* options) {
  return convoke_allreduce(comms[rank], values[rank], values[rank], 2, CONVOKE_FLOAT32, CONVOKE_SUM,
                           options);
}

__attribute__((noinline)) static convoke_status measured(const convoke_options* options) {
  return sum(0, options);
}

static void finish(convoke_request* request) {
  succeed(convoke_request_wait(request, CONVOKE_NO_TIMEOUT));
  succeed(convoke_request_free(request));
}

int main(int argc, char** argv) {
  const int moves = argc > 1 && strcmp(argv[1], "moving") == 0;
  const convoke_setting store = {"store", "local://warm-calls"};
  convoke_request* requests[2];
  for (int rank = 0; rank < 2; ++rank) {
    const convoke_comm_config config = {
        sizeof config, CONVOKE_CONFIG_RANK, rank, 2, NULL, &store, 1, &requests[rank]};
    succeed(convoke_comm_create(&config, &comms[rank]));
  }
  for (int rank = 0; rank < 2; ++rank) finish(requests[rank]);

  convoke_options asynchronous = CONVOKE_OPTIONS_INIT;
  asynchronous.request = &requests[1];
  convoke_options timed = CONVOKE_OPTIONS_INIT;
  timed.timeout_ms = 600000;
  const convoke_options* options = argc > 1 ? &timed : NULL;
  for (int call = 0; call < kWarmUpCalls + kMeasuredCalls; ++call) {
    for (int rank = 0; rank < 2; ++rank) values[rank] = buffers[rank][moves ? call % 2 : 0];
    values[0][0] = 1;
    values[1][0] = 2;
    succeed(sum(1, &asynchronous));
    succeed(call < kWarmUpCalls ? sum(0, options) : measured(options));
    finish(requests[1]);
    if (values[0][0] != 3) return EXIT_FAILURE;
  }
  for (int rank = 0; rank < 2; ++rank) succeed(convoke_comm_destroy(comms[rank]));
  return EXIT_SUCCESS;
}
