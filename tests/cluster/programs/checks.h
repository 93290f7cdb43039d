/* What the start-up programs share. They count what a process holds through /proc. */
#pragma once

#include <convoke.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline void require(int condition, const char* problem) {
  if (condition) return;
  fprintf(stderr, "%s\n", problem);
  exit(EXIT_FAILURE);
}

static inline void succeed(convoke_status status) {
  if (status == CONVOKE_OK) return;
  fprintf(stderr, "%s: %s\n", convoke_status_name(status), convoke_last_error());
  exit(EXIT_FAILURE);
}

/* Seconds on the clock that Python's time.monotonic reads. */
static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Counts the numbered entries of a folder that `wanted` accepts, or all if it is null. */
static inline int count_entries(const char* path, int (*wanted)(int number)) {
  DIR* folder = opendir(path);
  require(folder != NULL, "cannot read /proc");
  int count = 0;
  for (const struct dirent* entry; (entry = readdir(folder)) != NULL;) {
    count += entry->d_name[0] != '.' && (wanted == NULL || wanted(atoi(entry->d_name)));
  }
  closedir(folder);
  return count;
}

static inline int count_descriptors(void) { return count_entries("/proc/self/fd", NULL); }
