/* Takes steps with the recipe in docs/failures.md, and prints each step's sum:
 *
 *   steps STEPS COUNT [STEP MICROSECONDS]
 *
 * With the last two, this rank is killed that long after it begins that step. */
#define _POSIX_C_SOURCE 200809L
#include <convoke.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static convoke_status take_step(convoke_comm** current, const float* in, float* out, size_t count) {
  convoke_comm* comm = *current;
#include "recipe.inc"
  *current = comm;
  return CONVOKE_OK;
}

static void die_in(long microseconds) {
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
  const struct itimerspec when = {.it_value = {.tv_nsec = 1 + 1000 * microseconds}};
  timer_t timer = NULL;
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) || timer_settime(timer, 0, &when, NULL))
    abort();
}

int main(int argc, char** argv) {
  const long steps = strtol(argv[1], NULL, 10);
  const size_t count = strtoul(argv[2], NULL, 10);
  const long fatal_step = argc == 5 ? strtol(argv[3], NULL, 10) : -1;
  float* in = calloc(2 * count, sizeof *in);
  float* out = in + count;

  convoke_comm* comm = NULL;
  convoke_status status = convoke_comm_create(NULL, &comm);
  const int identity = convoke_comm_rank(comm);
  for (long step = 1; step <= steps && status == CONVOKE_OK; ++step) {
    if (step == fatal_step) die_in(strtol(argv[4], NULL, 10));
    /* The sum shows who took part, and whether all of them were in this step. */
    for (size_t i = 0; i < count; ++i) in[i] = (float)((i % 2 == 0 ? 1 : step) << identity);
    status = take_step(&comm, in, out, count);
    if (status != CONVOKE_OK) break;
    for (size_t i = 2; i < count; ++i) {
      if (out[i] != out[i % 2]) out[1] = -1;
    }
    dprintf(STDOUT_FILENO, "step %ld: %.0f %.0f\n", step, out[0], out[1]);
  }
  free(in);
  if (status != CONVOKE_OK) {
    dprintf(STDOUT_FILENO, "%s\n", convoke_last_error());
    return EXIT_FAILURE;
  }
  if (fatal_step > 0) pause();
  convoke_comm_destroy(comm);
  return EXIT_SUCCESS;
}
