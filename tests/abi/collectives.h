/* What the files of the `collectives` program share. */
#ifndef COLLECTIVES_H
#define COLLECTIVES_H

#include <convoke.h>
#include <stdbool.h>

enum { kMostRanks = 256 };

/* One call to make and check. */
typedef struct Trial {
  const char* name;
  convoke_comm* comm;
  int rank;
  int size;
  convoke_dtype dtype; /* CONVOKE_INT8 or CONVOKE_INT32 */
  size_t count;
  int root;
  bool in_place;
  bool asynchronous;
  bool uneven;   /* use the operation's `v` form */
  uint32_t seed; /* the same on every rank, and new in every trial */
} Trial;

/* A scramble of the trial's seed and two numbers. */
uint32_t draw(const Trial* trial, int first, int second);

/* Describes the trial and the problem on stderr, and exits. */
__attribute__((noreturn, format(printf, 2, 3))) void fail(const Trial* trial, const char* format,
                                                          ...);

/* Options for a call that leaves a request in *request if `asynchronous`, and else blocks. */
convoke_options call_options(bool asynchronous, convoke_request** request);

/* Sees a call through to success, given the status and the request, if any, that it left. */
void complete(const Trial* trial, convoke_status status, convoke_request** request);

/* ---- Data ----------------------------------------------------------------------------------- */

/* Element i is weight * noise(first + i) + bias. A sum of patterns is thus a pattern too, and any
 * result can be checked without a second copy of the data. */
typedef struct Pattern {
  uint32_t weight;
  uint32_t bias;
  uint64_t first;
} Pattern;

/* What a rank contributes to one block. */
Pattern input_of(const Trial* trial, int rank, int block);

/* The sum of what the first `ranks` ranks contribute to one block. */
Pattern sum_of(const Trial* trial, int ranks, int block);

typedef struct Span {
  size_t start; /* in elements, from the start of the stage */
  size_t count;
  Pattern pattern;
} Span;

/* The buffers of one call, amid guard bytes, and what they must hold after it. All stages use the
 * same memory, so only one is open at a time. */
typedef struct Stage {
  const Trial* trial;
  void* send; /* null if empty, as is `recv` */
  void* recv;
  size_t send_start;
  size_t recv_start;
  size_t extent;
  Span spans[2 * kMostRanks];
  int span_count;
  convoke_request* request;
  convoke_options options;
} Stage;

/* In place, the smaller buffer lies `own_block` elements into the larger. */
void stage_open(Stage* stage, const Trial* trial, size_t send_count, size_t recv_count,
                size_t own_block);

/* Fills part of `send`. It must stay so, unless a later stage_want covers it. */
void stage_give(Stage* stage, size_t offset, size_t count, Pattern pattern);

/* Says what part of `recv` must become. */
void stage_want(Stage* stage, size_t offset, size_t count, Pattern pattern);

/* Completes the call that was made with the stage's options, and checks every byte. */
void stage_finish(Stage* stage, convoke_status status);

/* Frees the stages' memory. */
void stage_release(void);

/* ---- GPUs ----------------------------------------------------------------------------------- */

/* These do nothing unless COLLECTIVES_MEMORY is set. The first comes before the job is made. */
void gpu_load(void);
void gpu_start(const Trial* job);

/* Where this rank's stages lie. */
convoke_memory gpu_memory(void);

/* Copies between any memory, after the stream's earlier work, and waits. */
void gpu_copy(const Trial* trial, void* to, const void* from, size_t bytes);

/* Orders some of the asynchronous calls on the stream. */
void gpu_order(Stage* stage);

/* If the stage's call has a stream, makes that wait for the call, and returns true. */
bool gpu_hold_stream(Stage* stage, convoke_status status);

/* Notes the paths that the last call took, and prints all that were noted. */
void gpu_note_paths(const Trial* trial);
void gpu_print_paths(void);

/* ---- Checks --------------------------------------------------------------------------------- */

void check_barrier(const Trial* trial);
void check_broadcast(const Trial* trial);
void check_allreduce(const Trial* trial);
void check_reduce(const Trial* trial);
void check_scan(const Trial* trial);
void check_reduce_scatter(const Trial* trial);
void check_allgather(const Trial* trial);
void check_gather(const Trial* trial);
void check_scatter(const Trial* trial);
void check_alltoall(const Trial* trial);
void check_send(const Trial* trial);
void check_send_to_self(const Trial* trial);
void check_any_source(const Trial* trial);

#endif /* COLLECTIVES_H */
