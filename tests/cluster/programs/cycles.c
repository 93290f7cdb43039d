/* One rank of a job that is created, does an alltoall and is destroyed, again and again.
 *
 *   cycles COUNT
 *
 * prints what the process holds before them, after a tenth and after all, and their mean time. */
#include <malloc.h>
#include <string.h>

#include "checks.h"

enum { kMostRanks = 64 };

static void run_cycle(int cycle) {
  convoke_comm* comm;
  succeed(convoke_comm_create(NULL, &comm));
  const int rank = convoke_comm_rank(comm);
  const int size = convoke_comm_size(comm);
  require(size <= kMostRanks, "too many ranks");
  int sent[kMostRanks];
  int received[kMostRanks];
  for (int peer = 0; peer < size; ++peer) sent[peer] = (cycle * size + rank) * size + peer;
  succeed(convoke_alltoall(comm, sent, received, 1, CONVOKE_INT32, NULL));
  for (int peer = 0; peer < size; ++peer) {
    require(received[peer] == (cycle * size + peer) * size + rank, "alltoall got a wrong element");
  }
  succeed(convoke_comm_destroy(comm));
}

static long status_field(const char* name) {
  FILE* file = fopen("/proc/self/status", "r");
  require(file != NULL, "cannot open /proc/self/status");
  char line[256];
  do {
    require(fgets(line, sizeof line, file) != NULL, "/proc/self/status lacks a field");
  } while (strncmp(line, name, strlen(name)) != 0);
  fclose(file);
  return strtol(line + strlen(name), NULL, 10);
}

/* The kernel still lists a thread for a moment after it has been joined. */
static long settled_threads(void) {
  const struct timespec moment = {.tv_nsec = 1000000};
  for (const double limit = now() + 1; status_field("Threads:") > 1 && now() < limit;) {
    nanosleep(&moment, NULL);
  }
  return status_field("Threads:");
}

static void report(const char* moment) {
  const long threads = settled_threads();
  const size_t heap = mallinfo2().uordblks;
  printf("%s: %d descriptors, %ld threads, %zu heap bytes, %ld KiB mapped\n", moment,
         count_descriptors(), threads, heap, status_field("VmSize:"));
}

static double time_cycles(int first, int end) {
  const double start = now();
  for (int cycle = first; cycle < end; ++cycle) run_cycle(cycle);
  return now() - start;
}

int main(int argc, char** argv) {
  require(argc == 2 && atoi(argv[1]) >= 10, "usage: cycles COUNT, which is at least 10");
  const int count = atoi(argv[1]);
  report("before");
  double seconds = time_cycles(0, count / 10);
  report("early");
  seconds += time_cycles(count / 10, count);
  report("after");
  printf("mean: %.3f ms\n", seconds / count * 1e3);
  return EXIT_SUCCESS;
}
