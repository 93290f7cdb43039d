/* One rank of a job that measures the library's own memory. The environment configures it.
 *
 *   footprint MIB
 *
 * runs the collectives in place on a buffer of that size, and prints how far the peak resident size
 * rose above that of the process and its buffer alone: "growth: 2048 KiB". Shared pages count. */
#include <convoke.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(int condition, const char* problem) {
  if (condition) return;
  fprintf(stderr, "%s\n", problem);
  exit(EXIT_FAILURE);
}

static void succeed(convoke_status status) {
  if (status != CONVOKE_OK) require(0, convoke_last_error());
}

static long status_kib(const char* field) {
  FILE* file = fopen("/proc/self/status", "r");
  require(file != NULL, "cannot open /proc/self/status");
  char line[256];
  do {
    require(fgets(line, sizeof line, file) != NULL, "/proc/self/status lacks a field");
  } while (strncmp(line, field, strlen(field)) != 0);
  fclose(file);
  return strtol(line + strlen(field), NULL, 10);
}

static void run_collectives(convoke_comm* comm, float* all, size_t count) {
  const int size = convoke_comm_size(comm);
  const size_t block = count / (size_t)size;
  float* own = all + block * (size_t)convoke_comm_rank(comm);
  const convoke_dtype dtype = CONVOKE_FLOAT32;

  succeed(convoke_allreduce(comm, all, all, count, dtype, CONVOKE_SUM, NULL));
  for (size_t i = 0; i < count; ++i) require(all[i] == (float)size, "allreduce got a wrong sum");
  succeed(convoke_reduce_scatter(comm, all, own, block, dtype, CONVOKE_SUM, NULL));
  succeed(convoke_allgather(comm, own, all, block, dtype, NULL));
  succeed(convoke_alltoall(comm, all, all, block, dtype, NULL));
  succeed(convoke_scan(comm, all, all, count, dtype, CONVOKE_MAX, NULL));
  succeed(convoke_reduce(comm, all, all, count, dtype, CONVOKE_SUM, 0, NULL));
  succeed(convoke_broadcast(comm, all, count, dtype, 0, NULL));
  for (size_t i = 0; i < block * (size_t)size; ++i) {
    require(all[i] == (float)(size * size * size), "the collectives got a wrong result");
  }
}

int main(int argc, char** argv) {
  require(argc == 2, "usage: footprint MIB");
  const size_t count = (strtoull(argv[1], NULL, 10) << 20) / sizeof(float);
  float* buffer = malloc(count * sizeof(float));
  require(buffer != NULL, "cannot allocate the buffer");
  for (size_t i = 0; i < count; ++i) buffer[i] = 1;
  const long before = status_kib("VmRSS:");

  convoke_comm* comm;
  succeed(convoke_comm_create(NULL, &comm));
  run_collectives(comm, buffer, count);
  printf("growth: %ld KiB\n", status_kib("VmHWM:") - before);
  succeed(convoke_comm_destroy(comm));
  free(buffer);
  return EXIT_SUCCESS;
}
