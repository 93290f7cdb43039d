/* A job that loses a rank, goes on without it, and admits a replacement:
 *
 *   convoke run --keep-going -n 4 -- build/release/examples/elastic
 *
 * It adds up the numbers from 1 to 10 * size, one for each rank in each step. */
#define _POSIX_C_SOURCE 200809L
#include <convoke.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

extern char** environ;

enum { kSteps = 10, kFatalStep = 5 };

typedef struct {
  int64_t step;
  int64_t sum;
} Progress;

static void check(convoke_status status) {
  if (status == CONVOKE_OK) return;
  fprintf(stderr, "%s\n", convoke_last_error());
  exit(EXIT_FAILURE);
}

/* A scheduler or a person can do this as well. A replacement needs only the job's environment
 * (CONVOKE_STORE, CONVOKE_SECRET and CONVOKE_SIZE) and a free rank. */
static void start_replacement(char* program, int rank) {
  char setting[32];
  snprintf(setting, sizeof setting, "CONVOKE_RANK=%d", rank);
  char* command[] = {"env", setting, program, "replacement", NULL};
  if (posix_spawnp(NULL, "env", NULL, NULL, command, environ) == 0) return;
  fprintf(stderr, "cannot start a replacement\n");
  exit(EXIT_FAILURE);
}

/* The survivors close ranks, so the replacements take the last numbers. */
static convoke_comm* replace_lost_ranks(convoke_comm* failed, char* program) {
  const int size = convoke_comm_size(failed);
  convoke_comm* survivors = NULL;
  check(convoke_comm_shrink(failed, NULL, 0, NULL, &survivors));
  convoke_comm_destroy(failed);

  if (convoke_comm_rank(survivors) == 0) {
    for (int rank = convoke_comm_size(survivors); rank < size; ++rank) {
      start_replacement(program, rank);
    }
  }
  convoke_comm* grown = NULL;
  check(convoke_comm_grow(survivors, size, NULL, NULL, &grown));
  convoke_comm_destroy(survivors);
  return grown;
}

/* A replacement knows nothing, so it learns the progress from rank 0, which is a survivor. */
static void share(Progress* progress, convoke_comm* comm) {
  check(convoke_broadcast(comm, progress, 2, CONVOKE_INT64, 0, NULL));
}

int main(int argc, char** argv) {
  convoke_comm* comm = NULL;
  check(convoke_comm_create(NULL, &comm));
  const int size = convoke_comm_size(comm);
  const int is_doomed = argc == 1 && convoke_comm_rank(comm) == 1;

  Progress progress = {0, 0};
  share(&progress, comm);
  while (progress.step < kSteps) {
    if (is_doomed && progress.step == kFatalStep) raise(SIGKILL);

    const int64_t number = progress.step * size + convoke_comm_rank(comm) + 1;
    int64_t sum = 0;
    const convoke_status status =
        convoke_allreduce(comm, &number, &sum, 1, CONVOKE_INT64, CONVOKE_SUM, NULL);
    if (status == CONVOKE_ERROR_PEER_LOST) {
      printf("rank %d: %s\n", convoke_comm_rank(comm), convoke_last_error());
    } else {
      check(status);
    }

    /* The call may have failed on some ranks only. Either all count this step, or none does. */
    int ok = status == CONVOKE_OK;
    check(convoke_comm_agree(comm, &ok, NULL));
    if (ok) {
      progress.sum += sum;
      ++progress.step;
    } else {
      comm = replace_lost_ranks(comm, argv[0]);
      share(&progress, comm);
    }
  }

  const int64_t last = (int64_t)kSteps * size;
  const int is_right = progress.sum == last * (last + 1) / 2;
  printf("rank %d of %d: the sum is %lld, which is %s\n", convoke_comm_rank(comm), size,
         (long long)progress.sum, is_right ? "right" : "wrong");
  convoke_comm_destroy(comm);
  while (wait(NULL) > 0) continue; /* the launcher ends the job when its own ranks have exited */
  return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
