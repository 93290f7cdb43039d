#define _GNU_SOURCE
#include "puppet.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APPEND(array, ...) \
  snprintf((array) + strlen(array), sizeof(array) - strlen(array), __VA_ARGS__)

static convoke_comm* current;

/* The test orders commands by their replies. This lets ThreadSanitizer see that order. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

void require(int condition, const char* problem) {
  if (condition) return;
  printf("puppet: %s\n", problem);
  fflush(stdout);
  _exit(EXIT_FAILURE);
}

static double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static const char* find_argument(const Command* command, const char* name) {
  char key[32];
  snprintf(key, sizeof key, " %s=", name);
  const char* found = strstr(command->line, key);
  return found != NULL ? found + strlen(key) : NULL;
}

long argument(const Command* command, const char* name, long otherwise) {
  const char* value = find_argument(command, name);
  return value != NULL ? strtol(value, NULL, 10) : otherwise;
}

int conclude(Command* command, convoke_status status) {
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  if (command->request != NULL) {
    status = convoke_request_wait(command->request, CONVOKE_NO_TIMEOUT);
    convoke_request_outcome(command->request, &outcome);
  } else if (status != CONVOKE_OK) {
    if (command->comm != NULL) convoke_comm_outcome(command->comm, &outcome);
    outcome.message = convoke_last_error();
  }
  command->status = status;
  if (status != CONVOKE_OK) {
    command->ended = seconds_on(CLOCK_MONOTONIC);
    APPEND(command->message, "%s", outcome.message);
    for (size_t i = 0; i < outcome.fault_count; ++i) {
      APPEND(command->faults, "%d ", outcome.ranks_at_fault[i]);
    }
  }
  convoke_request_free(command->request);
  command->request = NULL;
  return status == CONVOKE_OK;
}

/* ---- Communicators -------------------------------------------------------------------------- */

/* Null without store=URL. */
static convoke_store* open_store(const Command* command) {
  const char* value = find_argument(command, "store");
  char url[256];
  convoke_store* store = NULL;
  if (value != NULL && sscanf(value, "%255s", url) == 1) convoke_store_create(url, &store);
  return store;
}

/* The value is the members' process ids. */
static void adopt(Command* command, convoke_status status, convoke_comm* const* made) {
  if (!conclude(command, status)) {
    convoke_comm_destroy(*made);
    return;
  }
  convoke_comm_destroy(current);
  current = *made;
  for (int rank = 0; rank < convoke_comm_size(current); ++rank) {
    convoke_peer_info peer = CONVOKE_PEER_INFO_INIT;
    convoke_comm_peer_info(current, rank, &peer);
    APPEND(command->value, "%d ", peer.pid);
  }
}

static void create(Command* command) {
  convoke_comm_config config = CONVOKE_COMM_CONFIG_INIT;
  config.flags = CONVOKE_CONFIG_RANK;
  config.rank = (int)argument(command, "rank", 0);
  config.size = (int)argument(command, "size", 1);
  config.store = open_store(command);
  convoke_comm* made = NULL;
  adopt(command, convoke_comm_create(&config, &made), &made);
  convoke_store_destroy(config.store);
}

static void shrink(Command* command) {
  const int exclude = (int)argument(command, "exclude", -1);
  convoke_comm* made = NULL;
  adopt(command, convoke_comm_shrink(current, &exclude, exclude >= 0, &command->options, &made),
        &made);
}

static void agree(Command* command) {
  int ok = (int)argument(command, "ok", 1);
  if (conclude(command, convoke_comm_agree(current, &ok, &command->options))) {
    APPEND(command->value, "%d", ok);
  }
}

static void grow(Command* command) {
  const int size = (int)argument(command, "size", 0);
  convoke_store* store = open_store(command);
  convoke_comm* made = NULL;
  adopt(command, convoke_comm_grow(current, size, store, &command->options, &made), &made);
  convoke_store_destroy(store);
}

static void reorder(Command* command) {
  const int key = (int)argument(command, "key", 0);
  convoke_comm* made = NULL;
  adopt(command, convoke_comm_split(current, 0, key, &command->options, &made), &made);
}

static void abort_calls(Command* command) { conclude(command, convoke_comm_abort(current)); }

static void destroy(Command* command) {
  command->comm = NULL;
  conclude(command, convoke_comm_destroy(current));
  current = NULL;
}

static void count(Command* command) {
  const convoke_counter counter = (convoke_counter)argument(command, "counter", 0);
  const convoke_transport transport = (convoke_transport)argument(command, "transport", 0);
  for (int peer = 0; peer < convoke_comm_size(current); ++peer) {
    uint64_t value = 0;
    conclude(command, convoke_comm_counter(current, counter, peer, transport, &value));
    APPEND(command->value, "%llu ", (unsigned long long)value);
  }
}

/* ---- The process ---------------------------------------------------------------------------- */

static void audit(Command* command) {
  (void)command;
  audit_buffers();
}

static void compute(Command* command) {
  const double end = seconds_on(CLOCK_MONOTONIC) + (double)argument(command, "ms", 0) / 1000;
  while (seconds_on(CLOCK_MONOTONIC) < end) continue;
}

static void cpu_time(Command* command) {
  APPEND(command->value, "%.0f", seconds_on(CLOCK_PROCESS_CPUTIME_ID) * 1e9);
}

static void heap_bytes(Command* command) {
  const struct mallinfo2 heap = mallinfo2();
  APPEND(command->value, "%zu", heap.uordblks + heap.hblkhd);
}

static void exit_process(Command* command) {
  if (argument(command, "abruptly", 0)) _exit(EXIT_SUCCESS);
  exit(EXIT_SUCCESS);
}

/* The child tries to use the communicator, and then exits or stays. The value is its id. */
static void fork_child(Command* command) {
  const long stays = argument(command, "stays", 0);
  const pid_t child = fork();
  require(child >= 0, "cannot fork");
  if (child == 0) {
    require(convoke_barrier(current, NULL) != CONVOKE_OK, "a child made its parent's call");
    require(convoke_comm_abort(current) != CONVOKE_OK, "a child aborted its parent's calls");
    if (argument(command, "destroys", 0)) convoke_comm_destroy(current);
    if (stays) pause();
    exit(EXIT_SUCCESS);
  }
  int status = 0;
  require(stays || (waitpid(child, &status, 0) == child && status == 0), "the child failed");
  APPEND(command->value, "%d", (int)child);
}

static volatile sig_atomic_t interruptions;

static void on_alarm(int number) {
  (void)number;
  ++interruptions;
}

/* Interrupts system calls every us=N microseconds. The value is the interruptions so far. */
static void storm(Command* command) {
  const struct sigaction without_restart = {.sa_handler = on_alarm};
  const struct timeval interval = {0, argument(command, "us", 0)};
  const struct itimerval timer = {interval, interval};
  sigaction(SIGALRM, &without_restart, NULL);
  setitimer(ITIMER_REAL, &timer, NULL);
  APPEND(command->value, "%d", (int)interruptions);
}

/* Makes stderr a pipe that nobody reads. */
static void break_stderr(Command* command) {
  (void)command;
  int ends[2];
  require(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0, "cannot replace stderr");
  close(ends[0]);
  close(ends[1]);
}

/* ---- Commands ------------------------------------------------------------------------------- */

static const struct {
  const char* verb;
  void (*run)(Command*);
} kVerbs[] = {{"create", create},     {"shrink", shrink},     {"grow", grow},
              {"reorder", reorder},   {"abort", abort_calls}, {"destroy", destroy},
              {"count", count},       {"audit", audit},       {"compute", compute},
              {"cpu_time", cpu_time}, {"heap", heap_bytes},   {"exit", exit_process},
              {"fork", fork_child},   {"storm", storm},       {"break_stderr", break_stderr},
              {"agree", agree}};

static void* obey(void* owned) {
  Command* command = owned;
  void (*run)(Command*) = communicate;
  for (size_t i = 0; i < sizeof kVerbs / sizeof kVerbs[0]; ++i) {
    if (strcmp(command->verb, kVerbs[i].verb) == 0) run = kVerbs[i].run;
  }
  run(command);
  if (command->status == CONVOKE_OK) command->ended = seconds_on(CLOCK_MONOTONIC);

  pthread_mutex_lock(&turn);
  printf("reply\t%ld\t%s\t%.6f\t%s\t%s\t%s\n", command->id, convoke_status_name(command->status),
         command->ended, command->faults, command->value, command->message);
  fflush(stdout);
  free(command);
  pthread_mutex_unlock(&turn);
  return NULL;
}

static Command* read_command(void) {
  Command* command = calloc(1, sizeof *command);
  require(command != NULL, "out of memory");
  while (fgets(command->line, sizeof command->line, stdin) == NULL) {
    require(!feof(stdin) && errno == EINTR, "stdin has ended");
    clearerr(stdin);
  }
  require(sscanf(command->line, "%ld %31s", &command->id, command->verb) == 2, "a bad command");
  command->options = (convoke_options)CONVOKE_OPTIONS_INIT;
  command->options.timeout_ms = argument(command, "timeout", 0);
  if (argument(command, "async", 0)) command->options.request = &command->request;
  pthread_mutex_lock(&turn);
  command->comm = current;
  pthread_mutex_unlock(&turn);
  return command;
}

int main(void) {
  for (;;) {
    Command* command = read_command();
    if (argument(command, "thread", 0)) {
      pthread_t thread;
      require(pthread_create(&thread, NULL, obey, command) == 0, "cannot start a thread");
      pthread_detach(thread);
    } else {
      obey(command);
    }
  }
}
