/* One rank of a job that makes many communicators, uses each, and keeps them all.
 *
 *   many_groups split|subgroup|root COUNT [full]
 *
 * prints what the process then holds, or else prints the first failure and waits to be killed. With
 * `full`, the program first takes every free descriptor for itself. */
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

#include "checks.h"

enum { kMostRanks = 64, kMostGroups = 1000, kOwnFiles = 400 };

/* An alltoall connects every pair. */
static convoke_status use(convoke_comm* comm, int salt) {
  const int rank = convoke_comm_rank(comm);
  const int size = convoke_comm_size(comm);
  int sent[kMostRanks];
  int received[kMostRanks];
  for (int peer = 0; peer < size; ++peer) sent[peer] = (salt * size + rank) * size + peer;
  const convoke_status status = convoke_alltoall(comm, sent, received, 1, CONVOKE_INT32, NULL);
  for (int peer = 0; peer < size && status == CONVOKE_OK; ++peer) {
    require(received[peer] == (salt * size + peer) * size + rank, "alltoall got a wrong element");
  }
  return status;
}

static convoke_status make(const char* kind, convoke_comm* world, convoke_comm** group) {
  if (strcmp(kind, "root") == 0) return convoke_comm_create(NULL, group);
  if (strcmp(kind, "split") == 0) return convoke_comm_split(world, 0, 0, NULL, group);
  int everyone[kMostRanks];
  for (int rank = 0; rank < kMostRanks; ++rank) everyone[rank] = rank;
  return convoke_comm_subgroup(world, everyone, (size_t)convoke_comm_size(world), 0, NULL, group);
}

static void print_failure(void) {
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  succeed(convoke_last_outcome(&outcome));
  printf("at fault:");
  for (size_t i = 0; i < outcome.fault_count; ++i) printf(" %d", outcome.ranks_at_fault[i]);
  printf("; %s: %s\n", convoke_status_name(outcome.status), outcome.message);
}

/* Counts the files that the program can open with a number that select() accepts. */
static int count_selectable(void) {
  int files[kOwnFiles];
  int count = 0;
  for (; count < kOwnFiles; ++count) {
    files[count] = open("/dev/null", O_RDONLY);
    if (files[count] < 0 || files[count] >= FD_SETSIZE) break;
  }
  for (int i = 0; i < count; ++i) close(files[i]);
  return count;
}

static void print_holdings(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  printf("%d descriptors, %d threads, soft limit %ld, ", count_descriptors(),
         count_entries("/proc/self/task", NULL), (long)limit.rlim_cur);
  printf("%d selectable\n", count_selectable());
}

int main(int argc, char** argv) {
  const int count = argc >= 3 ? atoi(argv[2]) : 0;
  require(count > 0 && count <= kMostGroups, "usage: many_groups split|subgroup|root COUNT [full]");
  convoke_comm* world;
  succeed(convoke_comm_create(NULL, &world));
  require(convoke_comm_size(world) <= kMostRanks, "too many ranks");
  succeed(use(world, 0));
  while (argc > 3 && open("/dev/null", O_RDONLY) >= 0) continue;

  convoke_comm* groups[kMostGroups] = {NULL};
  int made = 0;
  while (made < count && make(argv[1], world, &groups[made]) == CONVOKE_OK &&
         use(groups[made], made) == CONVOKE_OK) {
    ++made;
  }
  if (made < count) {
    print_failure();
    fflush(stdout);
    pause(); /* so that no rank learns of the failure from another's exit */
  }
  print_holdings();
  for (int i = 0; i < count; ++i) succeed(use(groups[i], i + 1));
  succeed(use(world, 1));
  return 0;
}
