/* Convoke: collective communication for heterogeneous clusters. The C ABI.
 *
 * Rules that hold for every function:
 *
 * - Any thread may call. The caller orders one communicator's collectives, the same on every rank.
 *   Sends, receives and different communicators may run concurrently.
 * - A struct starts with its own size and grows only at the end. Start from its _INIT macro. Zero
 *   means the default; where zero is a real value, a flag says that the field is set. Unknown flags
 *   and non-zero unknown bytes are refused.
 * - Structs, strings and count arrays are copied before a call returns. Data buffers are not: they
 *   belong to the library until the operation ends, and nothing touches them after it. The one
 *   exception is a call on a stream that fails: its stream may yet fill its outputs with poison.
 * - The library never exits, aborts, throws or installs a signal handler.
 */
#ifndef CONVOKE_H
#define CONVOKE_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C99. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CONVOKE_API __attribute__((visibility("default")))

/* ---- Version -------------------------------------------------------------------------------- */

#define CONVOKE_VERSION_MAJOR 2
#define CONVOKE_VERSION_MINOR 0
#define CONVOKE_VERSION_PATCH 0
#define CONVOKE_VERSION \
  (CONVOKE_VERSION_MAJOR * 10000 + CONVOKE_VERSION_MINOR * 100 + CONVOKE_VERSION_PATCH)

/* The loaded library's version, in the form of CONVOKE_VERSION. */
CONVOKE_API int convoke_version(void);

/* The loaded library's version as "major.minor.patch". */
CONVOKE_API const char* convoke_version_string(void);

/* ---- Statuses ------------------------------------------------------------------------------- */

typedef enum convoke_status {
  CONVOKE_OK = 0,
  CONVOKE_ERROR_INVALID_ARGUMENT = 1, /* a bad argument or setting; no buffer was written */
  CONVOKE_ERROR_UNSUPPORTED = 2,      /* well formed, but this type, build or machine lacks it */
  CONVOKE_ERROR_TIMEOUT = 3,          /* a rank missed the deadline */
  CONVOKE_ERROR_PEER_LOST = 4,        /* a rank died, left or fell silent */
  CONVOKE_ERROR_MISMATCH = 5,         /* ranks made different calls or hold different settings */
  CONVOKE_ERROR_ABORTED = 6,          /* a rank aborted the communicator */
  CONVOKE_ERROR_EXCLUDED = 7,         /* a shrink or an agreement left this rank out */
  CONVOKE_ERROR_SYSTEM = 8,           /* the operating system, a store or a callback failed */
  CONVOKE_PENDING = 100,              /* no failure: the request has not ended yet */
  CONVOKE_STATUS_32_BITS = 0x7fffffff
} convoke_status;

/* The status's name, such as "CONVOKE_ERROR_TIMEOUT". Never null. */
CONVOKE_API const char* convoke_status_name(convoke_status status);

/* This thread's last failure, as a sentence. Never null; valid until the thread's next failure. */
CONVOKE_API const char* convoke_last_error(void);

/* How a request ended, or why a communicator failed. Its pointers live as long as that handle. */
typedef struct convoke_outcome {
  uint32_t struct_size;
  convoke_status status;
  const char* message;       /* empty unless the status is an error */
  const int* ranks_at_fault; /* ascending */
  size_t fault_count;
} convoke_outcome;
#define CONVOKE_OUTCOME_INIT \
  { sizeof(convoke_outcome), CONVOKE_OK, NULL, NULL, 0 }

/* This thread's last failure in full. Its pointers are valid until the thread's next failure. */
CONVOKE_API convoke_status convoke_last_outcome(convoke_outcome* outcome);

/* ---- Types and operators -------------------------------------------------------------------- */

typedef enum convoke_dtype {
  CONVOKE_INT8 = 1,
  CONVOKE_INT16 = 2,
  CONVOKE_INT32 = 3,
  CONVOKE_INT64 = 4,
  CONVOKE_UINT8 = 5,
  CONVOKE_UINT16 = 6,
  CONVOKE_UINT32 = 7,
  CONVOKE_UINT64 = 8,
  CONVOKE_BOOL = 9,         /* one byte; any non-zero value is true, and reductions give 0 or 1 */
  CONVOKE_FLOAT8_E4M3 = 10, /* OCP's E4M3FN: it has no infinity, so overflow gives NaN */
  CONVOKE_FLOAT8_E5M2 = 11,
  CONVOKE_FLOAT16 = 12,
  CONVOKE_BFLOAT16 = 13,
  CONVOKE_FLOAT32 = 14,
  CONVOKE_FLOAT64 = 15,
  CONVOKE_COMPLEX64 = 16, /* two float32: real, imaginary */
  CONVOKE_COMPLEX128 = 17,
  CONVOKE_DTYPE_32_BITS = 0x7fffffff
} convoke_dtype;

/* Bytes in one element, or 0 for an unknown type. */
CONVOKE_API size_t convoke_dtype_size(convoke_dtype dtype);

/* A built-in operator, or an id from convoke_op_create or convoke_op_create_prescaled_sum.
 *
 * Integers wrap. 8- and 16-bit floats are combined in float32 and rounded to nearest even. A NaN
 * result is the type's positive quiet NaN. The caller's floating-point modes have no effect. An
 * operator that the type lacks gives CONVOKE_ERROR_UNSUPPORTED. */
typedef int32_t convoke_op;
enum {
  CONVOKE_SUM = 1,  /* OR on bool */
  CONVOKE_PROD = 2, /* AND on bool; the unfused textbook formula on complex */
  CONVOKE_MIN = 3,  /* AND on bool; propagates NaN and puts -0 below +0; not on complex */
  CONVOKE_MAX = 4,  /* OR on bool; otherwise as MIN */
  CONVOKE_AVG = 5,  /* the sum, divided once at the end; integers truncate; not on bool */
  CONVOKE_BAND = 6, /* these three take integers and bool */
  CONVOKE_BOR = 7,
  CONVOKE_BXOR = 8
};

/* ---- Handles -------------------------------------------------------------------------------- */

typedef struct convoke_comm convoke_comm;       /* a group of ranks */
typedef struct convoke_request convoke_request; /* an asynchronous call */
typedef struct convoke_store convoke_store;     /* where ranks meet */

/* ---- Options of one call -------------------------------------------------------------------- */

#define CONVOKE_NO_TIMEOUT (-1)

enum {
  /* Orders the call on `stream`: it starts after the stream's earlier work, the stream's later work
   * waits for it, and it returns at once. If it fails, so does the communicator. Its outputs are
   * then filled with 0xff bytes, a NaN in every floating-point type, and the stream is released. */
  CONVOKE_OPTION_STREAM = 1,
  /* Reduces in `exact` mode, whatever CONVOKE_EXACT says. */
  CONVOKE_OPTION_EXACT = 2,
  /* As CONVOKE_OPTION_STREAM, but the stream does not wait, so that several calls can run side by
   * side. It needs a request, which convoke_request_hold_stream can take later. */
  CONVOKE_OPTION_AFTER_STREAM = 4,
  /* A hint that the caller will wait for its request at once, as one does that looks for signals
   * between short waits. The library then saves waking a thread to start on a large call. */
  CONVOKE_OPTION_AWAITED = 8,
  /* With CONVOKE_OPTION_STREAM, promises that every rank sets this flag and has its buffers on a
   * GPU. On one host, a small allreduce, reduce-scatter, allgather or alltoall then runs as one
   * kernel, and follows only its stream's earlier work. The first such call waits for every rank.
   */
  CONVOKE_OPTION_ONE_KERNEL = 16
};

/* A null pointer to options means a blocking call with the communicator's defaults. */
typedef struct convoke_options {
  uint32_t struct_size;
  uint32_t flags;
  /* Non-null makes the call asynchronous: it returns at once and leaves a request here, or null if
   * it was refused. */
  convoke_request** request;
  /* The deadline, counted from the call. 0: CONVOKE_TIMEOUT. CONVOKE_NO_TIMEOUT: none. */
  int64_t timeout_ms;
  /* An algorithm's name, the same on every rank. Null: CONVOKE_ALGORITHM, or the best one. */
  const char* algorithm;
  /* A CUstream or cudaStream_t, read only if a flag says so. CONVOKE_ERROR_UNSUPPORTED without a
   * CUDA driver. A call with no stream expects device buffers to be ready. */
  void* stream;
} convoke_options;
#define CONVOKE_OPTIONS_INIT \
  { sizeof(convoke_options), 0, NULL, 0, NULL, NULL }

/* ---- Requests ------------------------------------------------------------------------------- */

/* CONVOKE_PENDING, or the status that the operation ended with. Never blocks. */
CONVOKE_API convoke_status convoke_request_test(convoke_request* request);

/* Waits up to timeout_ms, or without limit for CONVOKE_NO_TIMEOUT, and answers as
 * convoke_request_test does. A wait that times out leaves the operation pending. */
CONVOKE_API convoke_status convoke_request_wait(convoke_request* request, int64_t timeout_ms);

typedef void (*convoke_completion_fn)(void* context, convoke_status status);

/* Calls `callback` once when the operation has ended, or before this returns if it has ended
 * already. Otherwise it runs on one of the library's threads, or inside a blocking call, test, wait
 * or destroy on the same communicator, so hold no lock there that it needs. A wait may return
 * before it has run. It may call the library and free the request, but later calls on the
 * communicator, or their callbacks, may wait until it returns. A request takes one callback. */
CONVOKE_API convoke_status convoke_request_on_completion(convoke_request* request,
                                                         convoke_completion_fn callback,
                                                         void* context);

/* Makes the later work of a CUDA stream wait until the operation has ended, however it ends. */
CONVOKE_API convoke_status convoke_request_hold_stream(convoke_request* request, void* stream);

/* Fills in the request's status (CONVOKE_PENDING before it ends), message and ranks at fault. */
CONVOKE_API convoke_status convoke_request_outcome(const convoke_request* request,
                                                   convoke_outcome* outcome);

/* Frees the handle, which may be null and may outlive its communicator. A pending operation goes
 * on: it still owns its buffers, and still calls its callback. */
CONVOKE_API convoke_status convoke_request_free(convoke_request* request);

/* ---- Stores --------------------------------------------------------------------------------- */

/* Names a store as CONVOKE_STORE does: "host:port", "tcp://host:port" or "tcp://[v6]:port" (rank 0
 * serves it), "file:///dir" or "redis://[[user]:password@]host:port[/db]". It is contacted only
 * while ranks meet. */
CONVOKE_API convoke_status convoke_store_create(const char* url, convoke_store** store);

/* A key-value store that the caller provides. Callbacks may run on any thread, and at the same time
 * for different ranks. Any status but those named fails the creation. */
typedef struct convoke_store_callbacks {
  uint32_t struct_size;
  uint32_t flags;
  void* context;
  /* Sets the key, replacing any earlier value. */
  convoke_status (*set)(void* context, const char* key, const void* value, size_t size);
  /* Puts the value's size in *size and, if it fits in `capacity`, its bytes in `value`; the library
   * asks again when it did not fit. CONVOKE_PENDING says that the key is absent, at once or after
   * waiting up to wait_ms for it. */
  convoke_status (*get)(void* context, const char* key, int64_t wait_ms, void* value,
                        size_t capacity, size_t* size);
  /* Optional: drops a key that is no longer needed. It may be absent. */
  convoke_status (*remove)(void* context, const char* key);
  /* Optional: called once, when the library has finished with `context`. */
  void (*release)(void* context);
} convoke_store_callbacks;
#define CONVOKE_STORE_CALLBACKS_INIT \
  { sizeof(convoke_store_callbacks), 0, NULL, NULL, NULL, NULL, NULL }

/* Makes a store that is backed by the caller's callbacks. */
CONVOKE_API convoke_status convoke_store_create_custom(const convoke_store_callbacks* callbacks,
                                                       convoke_store** store);

/* Leads to a store, and admits whoever holds it, so pass it to the ranks by a private way. */
typedef struct convoke_ticket {
  char bytes[128];
} convoke_ticket;

/* Gives a ticket for one meeting. The calling process serves its store, within CONVOKE_PORTS and
 * CONVOKE_INTERFACES, and must run until the ranks have met. It need not be a rank. */
CONVOKE_API convoke_status convoke_ticket_issue(convoke_ticket* ticket);

/* Names the store that a ticket leads to. */
CONVOKE_API convoke_status convoke_store_create_from_ticket(const convoke_ticket* ticket,
                                                            convoke_store** store);

/* Frees the handle, which may be null. Creations that are using the store carry on. */
CONVOKE_API convoke_status convoke_store_destroy(convoke_store* store);

/* ---- Communicators -------------------------------------------------------------------------- */

/* A setting that overrides the environment, such as {"CONVOKE_TIMEOUT", "30s"}. The name ignores
 * case, and may drop its prefix: "timeout". */
typedef struct convoke_setting {
  const char* name;
  const char* value;
} convoke_setting;

enum { CONVOKE_CONFIG_RANK = 1 /* `rank` is set */ };

typedef struct convoke_comm_config {
  uint32_t struct_size;
  uint32_t flags;
  int rank;
  int size;
  convoke_store* store;
  const convoke_setting* settings;
  size_t setting_count;
  convoke_request** request; /* non-null makes the creation asynchronous */
} convoke_comm_config;
#define CONVOKE_COMM_CONFIG_INIT \
  { sizeof(convoke_comm_config), 0, 0, 0, NULL, NULL, 0, NULL }

/* Meets the other ranks. What `config` leaves out, or all if it is null, comes from the
 * environment; with no launcher's variables set, that is a group of one. One process may hold many
 * ranks.
 *
 * Here and in split, subgroup, shrink and grow, a call that fails leaves a null handle. An
 * asynchronous one gives its handle at once: until its request succeeds the handle can only be
 * aborted, and whatever happens it must be destroyed. Its request tells the ranks at fault. */
CONVOKE_API convoke_status convoke_comm_create(const convoke_comm_config* config,
                                               convoke_comm** comm);

#define CONVOKE_NO_COLOR (-1)

/* A collective: ranks of one color (0 or more) form a group, ordered by key and then by rank.
 * CONVOKE_NO_COLOR takes part, and gets null. */
CONVOKE_API convoke_status convoke_comm_split(convoke_comm* comm, int color, int key,
                                              const convoke_options* options, convoke_comm** part);

/* Makes the group of `members`, ranks of `comm` in their new order. Only they call, and none waits
 * for another. A group is known by its parent, its ordered members and its tag; making the same one
 * again gives a new communicator, which meets the other members' next one. */
CONVOKE_API convoke_status convoke_comm_subgroup(convoke_comm* comm, const int* members,
                                                 size_t member_count, uint64_t tag,
                                                 const convoke_options* options,
                                                 convoke_comm** subgroup);

/* Ends a step. Each rank passes in *ok whether its part succeeded (any value but 0 counts as 1).
 * Every rank that returns CONVOKE_OK gets the same *ok: 1 only if all of them passed 1. So the
 * survivors of a failure all repeat the step, or all move on.
 *
 * It is ordered as a collective, but also works on a failed communicator, and through a failure.
 * It then leaves out the ranks that a shrink would drop, and they get CONVOKE_ERROR_EXCLUDED. An
 * error leaves *ok as it was. After a timeout or an abort, the next call resumes this one, and must
 * pass the same value. *ok belongs to the library until the call ends, and only one call may be
 * pending. */
CONVOKE_API convoke_status convoke_comm_agree(convoke_comm* comm, int* ok,
                                              const convoke_options* options);

/* Drops the ranks that failed, and those in `exclude` (which may be null). Every survivor calls it,
 * and they keep their order. It needs no store, but a majority of the ranks not known to be dead:
 * those that left, that a rank on their host saw end, or that `exclude` names. The rest get
 * CONVOKE_ERROR_EXCLUDED, and may call again with more in `exclude`. A rank that dies meanwhile may
 * remain: shrink again. `comm` is unusable afterwards, and must still be destroyed. */
CONVOKE_API convoke_status convoke_comm_shrink(convoke_comm* comm, const int* exclude,
                                               size_t exclude_count, const convoke_options* options,
                                               convoke_comm** survivors);

/* Makes a group of `size` ranks, in which this one's ranks keep their numbers. Every rank calls it,
 * while each newcomer calls convoke_comm_create with that size, the same store and one of the
 * remaining ranks. A null store means the one that these ranks met through. `comm` stays usable. */
CONVOKE_API convoke_status convoke_comm_grow(convoke_comm* comm, int size, convoke_store* store,
                                             const convoke_options* options, convoke_comm** grown);

/* Fails the communicator on every rank, which releases its blocked calls and its requests. */
CONVOKE_API convoke_status convoke_comm_abort(convoke_comm* comm);

/* Frees the handle, which may be null, and its operators. It works after a failure, and waits only
 * for callbacks that are running. The last handle of a job also waits while finished sends are
 * delivered, and up to 10 s for a peer that takes nothing. A normal exit does the same.
 * Requests still pending end as CONVOKE_ERROR_ABORTED. No other thread may be in a call that was
 * given `comm`. A parent may be destroyed before its children. */
CONVOKE_API convoke_status convoke_comm_destroy(convoke_comm* comm);

/* This rank's number, from 0. -1 for a handle that is null or not created yet. */
CONVOKE_API int convoke_comm_rank(const convoke_comm* comm);

/* The number of ranks. -1 for a handle that is null or not created yet. */
CONVOKE_API int convoke_comm_size(const convoke_comm* comm);

/* Fills in the failure that made the communicator unusable: CONVOKE_OK while there is none, and
 * CONVOKE_PENDING while it is being created. A call refused for its arguments is no such failure.
 */
CONVOKE_API convoke_status convoke_comm_outcome(const convoke_comm* comm, convoke_outcome* outcome);

/* Copies the message of the last call on `comm` that returned an error, on any thread, as snprintf
 * does: it returns the full length, and writes at most `capacity` bytes with the NUL. A request's
 * failure is in its own outcome. */
CONVOKE_API size_t convoke_comm_last_error(const convoke_comm* comm, char* message,
                                           size_t capacity);

/* ---- Collectives ----------------------------------------------------------------------------
 *
 * Only `recv` is written. In place is send == recv; where the two differ in size, it is the smaller
 * one lying at this rank's block of the larger. Any other overlap is refused. A buffer or count
 * array that this rank does not use may be null. Buffers need only their element's alignment. Each
 * may be in any kind of convoke_memory, whatever the other ranks pass.
 *
 * A collective refused for its arguments still takes its turn. If every rank refused it, the
 * communicator stays usable; otherwise the others get CONVOKE_ERROR_MISMATCH.
 *
 * In the `v` forms, `counts` and `offsets` hold one entry a rank, in elements. Null offsets lay the
 * blocks end to end. */

/* Returns once every rank has called it. */
CONVOKE_API convoke_status convoke_barrier(convoke_comm* comm, const convoke_options* options);

/* Copies the root's buffer to every other rank's. */
CONVOKE_API convoke_status convoke_broadcast(convoke_comm* comm, void* buffer, size_t count,
                                             convoke_dtype dtype, int root,
                                             const convoke_options* options);

/* Combines all ranks' `send`, element by element. Every rank gets the same bits. */
CONVOKE_API convoke_status convoke_allreduce(convoke_comm* comm, const void* send, void* recv,
                                             size_t count, convoke_dtype dtype, convoke_op op,
                                             const convoke_options* options);

/* As allreduce, but only the root gets the result. */
CONVOKE_API convoke_status convoke_reduce(convoke_comm* comm, const void* send, void* recv,
                                          size_t count, convoke_dtype dtype, convoke_op op,
                                          int root, const convoke_options* options);

/* Rank r gets the reduction of ranks 0 to r. CONVOKE_AVG divides it by r + 1. */
CONVOKE_API convoke_status convoke_scan(convoke_comm* comm, const void* send, void* recv,
                                        size_t count, convoke_dtype dtype, convoke_op op,
                                        const convoke_options* options);

/* `send` holds one block of `count` elements a rank. Rank r gets the reduction of every block r. */
CONVOKE_API convoke_status convoke_reduce_scatter(convoke_comm* comm, const void* send, void* recv,
                                                  size_t count, convoke_dtype dtype, convoke_op op,
                                                  const convoke_options* options);

/* As reduce-scatter, with uneven blocks. Every rank passes the same counts. */
CONVOKE_API convoke_status convoke_reduce_scatterv(convoke_comm* comm, const void* send,
                                                   const size_t* counts, const size_t* offsets,
                                                   void* recv, convoke_dtype dtype, convoke_op op,
                                                   const convoke_options* options);

/* Block r of every rank's `recv` becomes rank r's `send`, of `count` elements. */
CONVOKE_API convoke_status convoke_allgather(convoke_comm* comm, const void* send, void* recv,
                                             size_t count, convoke_dtype dtype,
                                             const convoke_options* options);

/* As allgather, with uneven blocks. Every rank passes the same counts. */
CONVOKE_API convoke_status convoke_allgatherv(convoke_comm* comm, const void* send, void* recv,
                                              const size_t* counts, const size_t* offsets,
                                              convoke_dtype dtype, const convoke_options* options);

/* Block r of the root's `recv` becomes rank r's `send`, of `count` elements. */
CONVOKE_API convoke_status convoke_gather(convoke_comm* comm, const void* send, void* recv,
                                          size_t count, convoke_dtype dtype, int root,
                                          const convoke_options* options);

/* As gather, with uneven blocks. Only the root reads the arrays. */
CONVOKE_API convoke_status convoke_gatherv(convoke_comm* comm, const void* send, size_t send_count,
                                           void* recv, const size_t* counts, const size_t* offsets,
                                           convoke_dtype dtype, int root,
                                           const convoke_options* options);

/* Rank r's `recv`, of `count` elements, becomes block r of the root's `send`. */
CONVOKE_API convoke_status convoke_scatter(convoke_comm* comm, const void* send, void* recv,
                                           size_t count, convoke_dtype dtype, int root,
                                           const convoke_options* options);

/* As scatter, with uneven blocks. Only the root reads the arrays. */
CONVOKE_API convoke_status convoke_scatterv(convoke_comm* comm, const void* send,
                                            const size_t* counts, const size_t* offsets, void* recv,
                                            size_t recv_count, convoke_dtype dtype, int root,
                                            const convoke_options* options);

/* Block j of rank i's `send` becomes block i of rank j's `recv`. A block has `count` elements. */
CONVOKE_API convoke_status convoke_alltoall(convoke_comm* comm, const void* send, void* recv,
                                            size_t count, convoke_dtype dtype,
                                            const convoke_options* options);

/* As alltoall, with uneven blocks. It has no in-place form. */
CONVOKE_API convoke_status convoke_alltoallv(convoke_comm* comm, const void* send,
                                             const size_t* send_counts, const size_t* send_offsets,
                                             void* recv, const size_t* recv_counts,
                                             const size_t* recv_offsets, convoke_dtype dtype,
                                             const convoke_options* options);

/* ---- Point to point ------------------------------------------------------------------------- */

#define CONVOKE_ANY_SOURCE (-1)
#define CONVOKE_ANY_TAG (-1)

/* Sends to a rank, which may be this one, under a tag of 0 or more. Messages between two ranks are
 * matched in the order sent. A send has ended when its buffer can be reused: a small one need not
 * wait for its receive, but a large one does. */
CONVOKE_API convoke_status convoke_send(convoke_comm* comm, const void* buffer, size_t count,
                                        convoke_dtype dtype, int destination, int tag,
                                        const convoke_options* options);

/* What a receive got. */
typedef struct convoke_envelope {
  uint32_t struct_size;
  uint32_t flags;
  int source;
  int tag;
  size_t count;
} convoke_envelope;
#define CONVOKE_ENVELOPE_INIT \
  { sizeof(convoke_envelope), 0, 0, 0, 0 }

/* Receives a message of at most `count` elements; a longer one, or one of another type, is a
 * mismatch. `envelope` may be null. Like `buffer`, it must last until the operation ends. A
 * missed deadline fails the communicator, so give an open-ended receive CONVOKE_NO_TIMEOUT. */
CONVOKE_API convoke_status convoke_recv(convoke_comm* comm, void* buffer, size_t count,
                                        convoke_dtype dtype, int source, int tag,
                                        convoke_envelope* envelope, const convoke_options* options);

/* ---- User operators ------------------------------------------------------------------------- */

/* Sets out[i] = left[i] op right[i] for `count` elements; `out` overlaps neither. The operator must
 * be associative. It may run on any thread, and must not call the library. Any status but
 * CONVOKE_OK fails the communicator. */
typedef convoke_status (*convoke_reduce_fn)(void* context, const void* left, const void* right,
                                            void* out, size_t count, convoke_dtype dtype);

/* Makes an operator for this communicator alone, with no communication. Unless it commutes, ranks
 * are combined in ascending order. `context` must last until the calls made with it have ended. */
CONVOKE_API convoke_status convoke_op_create(convoke_comm* comm, convoke_reduce_fn function,
                                             void* context, int commutes, convoke_op* op);

/* Makes a sum for one type, in which this rank's input is first multiplied by `factor`, a single
 * element of that type. Ranks may use different factors. Not on bool. A factor in host memory is
 * copied now; one in device memory is read as each call starts. */
CONVOKE_API convoke_status convoke_op_create_prescaled_sum(convoke_comm* comm, const void* factor,
                                                           convoke_dtype dtype, convoke_op* op);

/* Frees an operator's id. Calls already made with it carry on. */
CONVOKE_API convoke_status convoke_op_destroy(convoke_comm* comm, convoke_op op);

/* ---- Buffers -------------------------------------------------------------------------------- */

typedef enum convoke_memory {
  CONVOKE_MEMORY_HOST = 1,
  CONVOKE_MEMORY_PINNED = 2, /* host memory that the CUDA driver has locked */
  CONVOKE_MEMORY_DEVICE = 3,
  CONVOKE_MEMORY_MANAGED = 4,
  CONVOKE_MEMORY_32_BITS = 0x7fffffff
} convoke_memory;

/* Allocates zeroed memory that is registered already, for any call on any communicator. Host memory
 * is page-aligned, and may be resident at once. During a call, the host's other ranks read and
 * write large buffers in place, which saves copies, and a forked child shares those until its
 * parent frees them. A failed call may move its output to new pages at the same address, so another
 * library that has pinned it must then pin it again. Device memory is on the thread's current GPU.
 * Zero bytes give null. */
CONVOKE_API convoke_status convoke_buffer_allocate(convoke_memory memory, size_t bytes,
                                                   void** buffer);

/* Frees a buffer, which may be null. */
CONVOKE_API convoke_status convoke_buffer_free(void* buffer);

/* Says what kind of memory an address is in. Without a CUDA driver, all is host memory. */
CONVOKE_API convoke_status convoke_buffer_memory(const void* buffer, convoke_memory* memory);

typedef struct convoke_registration convoke_registration;

/* Promises that this memory stays mapped until it is deregistered, so that RDMA transports can pin
 * it once instead of in every call. It is local, and holds for all communicators. Ranges may
 * overlap. */
CONVOKE_API convoke_status convoke_buffer_register(const void* buffer, size_t bytes,
                                                   convoke_registration** registration);

/* Ends a registration, which may be null. Calls that are using the memory carry on. */
CONVOKE_API convoke_status convoke_buffer_deregister(convoke_registration* registration);

/* ---- Topology ------------------------------------------------------------------------------- */

typedef struct convoke_topology convoke_topology; /* one machine; it never changes */

/* Reads an hwloc XML export or, given null, the part of this machine that the process may use. */
CONVOKE_API convoke_status convoke_topology_create(const char* xml_file,
                                                   convoke_topology** topology);

/* Frees the handle, which may be null. */
CONVOKE_API convoke_status convoke_topology_destroy(convoke_topology* topology);

/* Later versions may add kinds. */
typedef enum convoke_part_kind {
  CONVOKE_PART_MACHINE = 1,
  CONVOKE_PART_PACKAGE = 2,
  CONVOKE_PART_NUMA_NODE = 3,
  CONVOKE_PART_CACHE = 4,
  CONVOKE_PART_CORE = 5,
  CONVOKE_PART_BRIDGE = 6, /* a PCIe host bridge or switch */
  CONVOKE_PART_NIC = 7,
  CONVOKE_PART_GPU = 8,
  CONVOKE_PART_KIND_32_BITS = 0x7fffffff
} convoke_part_kind;

#define CONVOKE_NO_PART (-1)

enum { CONVOKE_PART_RDMA = 1 /* a NIC that does RDMA */ };

/* A node of the machine's tree. Parts are numbered from 0, parents first, and refer to each other
 * by number or CONVOKE_NO_PART. Strings live as long as the topology, and are never null. */
typedef struct convoke_part {
  uint32_t struct_size;
  uint32_t flags;
  convoke_part_kind kind;
  int parent;
  int numa_node;            /* the nearest */
  int nearest_nic;          /* of a core or a GPU */
  const char* name;         /* "NUMA 1", "L3", "mlx5_0", "GPU 2" */
  const char* devices;      /* the system's names for it, with commas between: "mlx5_0,ib0" */
  const char* pci_address;  /* "0000:3b:00.0" */
  uint64_t bytes;           /* of a NUMA node or a cache; 0 if unknown */
  uint64_t bits_per_second; /* of a NIC or a bridge; 0 if unknown */
} convoke_part;
#define CONVOKE_PART_INIT \
  { sizeof(convoke_part), 0, CONVOKE_PART_MACHINE, 0, 0, 0, NULL, NULL, NULL, 0, 0 }

/* The number of parts. -1 for a null handle. */
CONVOKE_API int convoke_topology_size(const convoke_topology* topology);

/* Describes one part. */
CONVOKE_API convoke_status convoke_topology_part(const convoke_topology* topology, int number,
                                                 convoke_part* part);

/* The worst thing that the best path between two parts crosses. Nearer is smaller. */
typedef enum convoke_distance {
  CONVOKE_DISTANCE_SELF = 10,
  CONVOKE_DISTANCE_NVLINK = 20,
  CONVOKE_DISTANCE_ONE_SWITCH = 30,  /* at most one PCIe switch */
  CONVOKE_DISTANCE_SWITCHES = 40,    /* several, but no host bridge */
  CONVOKE_DISTANCE_HOST_BRIDGE = 50, /* one PCIe host bridge */
  CONVOKE_DISTANCE_NUMA_NODE = 60,   /* the paths inside one NUMA node */
  CONVOKE_DISTANCE_MACHINE = 70,     /* the links between NUMA nodes */
  CONVOKE_DISTANCE_32_BITS = 0x7fffffff
} convoke_distance;

/* Says how far apart two parts are. */
CONVOKE_API convoke_status convoke_topology_distance(const convoke_topology* topology, int from,
                                                     int to, convoke_distance* distance);

/* ---- Seeing inside -------------------------------------------------------------------------- */

typedef enum convoke_transport {
  CONVOKE_TRANSPORT_NONE = 0, /* this rank itself, or a peer that no call has needed yet */
  CONVOKE_TRANSPORT_SHM = 1,
  CONVOKE_TRANSPORT_TCP = 2,
  CONVOKE_TRANSPORT_VERBS = 3,
  CONVOKE_TRANSPORT_FABRIC = 4,
  CONVOKE_TRANSPORT_32_BITS = 0x7fffffff
} convoke_transport;

/* How this rank's device memory last reached a peer. */
typedef enum convoke_gpu_path {
  CONVOKE_GPU_PATH_NONE = 0,   /* no call has needed one yet */
  CONVOKE_GPU_PATH_IPC = 1,    /* the peer reads it in place, by CUDA IPC or a peer copy */
  CONVOKE_GPU_PATH_DIRECT = 2, /* the NIC reads it: GPUDirect RDMA */
  CONVOKE_GPU_PATH_STAGED = 3, /* through pinned host memory */
  CONVOKE_GPU_PATH_32_BITS = 0x7fffffff
} convoke_gpu_path;

enum { CONVOKE_PEER_ENCRYPTED = 1 /* the transport carries the pair's data in TLS */ };

typedef struct convoke_peer_info {
  uint32_t struct_size;
  convoke_transport transport;
  int host; /* the communicator's hosts are numbered from 0, in the order of their first ranks */
  int pid;
  const char* host_name; /* lives as long as the communicator */
  int numa_node;         /* the system's number for it; -1 if the rank may run on several */
  int rack;              /* numbered as hosts are; 0 without a cluster file */
  convoke_gpu_path gpu_path;
  uint32_t flags; /* CONVOKE_PEER_*; 0 until a call has needed the transport */
} convoke_peer_info;
#define CONVOKE_PEER_INFO_INIT \
  { sizeof(convoke_peer_info), CONVOKE_TRANSPORT_NONE, 0, 0, NULL, 0, 0, CONVOKE_GPU_PATH_NONE, 0 }

/* Says where a rank runs, and what carries the data between it and this one. */
CONVOKE_API convoke_status convoke_comm_peer_info(const convoke_comm* comm, int rank,
                                                  convoke_peer_info* info);

typedef enum convoke_counter {
  CONVOKE_COUNTER_COLLECTIVES = 1, /* calls made; these three ignore the filters */
  CONVOKE_COUNTER_SENDS = 2,
  CONVOKE_COUNTER_RECEIVES = 3,
  CONVOKE_COUNTER_BYTES_SENT = 4, /* payload, without headers */
  CONVOKE_COUNTER_BYTES_RECEIVED = 5,
  CONVOKE_COUNTER_WAIT_NANOSECONDS = 6, /* spent waiting for the peer, beyond a brief spin */
  CONVOKE_COUNTER_32_BITS = 0x7fffffff
} convoke_counter;

#define CONVOKE_ALL_PEERS (-1)

/* Reads one of this rank's counters, for one peer or CONVOKE_ALL_PEERS, and for one transport or
 * (with CONVOKE_TRANSPORT_NONE) all of them. */
CONVOKE_API convoke_status convoke_comm_counter(const convoke_comm* comm, convoke_counter counter,
                                                int peer, convoke_transport transport,
                                                uint64_t* value);

/* What `convoke status` shows: a verdict, and each rank's figures over the last ten seconds. A job
 * is a communicator from convoke_comm_create or _grow with all that derive from it, and its ranks
 * are numbered as in that one. Pointers from a job status live as long as it does. */
typedef struct convoke_job_status convoke_job_status;

/* Asks every rank's control thread, so the other ranks need make no call. It takes under 2 s, even
 * if some are stopped or dead, and works on a failed communicator. */
CONVOKE_API convoke_status convoke_job_status_create(const convoke_comm* comm,
                                                     convoke_job_status** status);

/* Frees a job status, which may be null. */
CONVOKE_API convoke_status convoke_job_status_destroy(convoke_job_status* status);

typedef enum convoke_health {
  CONVOKE_HEALTH_GOOD = 0,
  CONVOKE_HEALTH_STRAGGLER = 1, /* ranks wait for one that spends longer outside its calls */
  CONVOKE_HEALTH_SLOW_LINK = 2,
  CONVOKE_HEALTH_LOSSY_LINK = 3,
  CONVOKE_HEALTH_DEAD_LINK = 4,
  CONVOKE_HEALTH_STUCK = 5,  /* a call does not move, or a rank does not answer */
  CONVOKE_HEALTH_FAILED = 6, /* a communicator has failed */
  CONVOKE_HEALTH_32_BITS = 0x7fffffff
} convoke_health;

typedef struct convoke_verdict {
  uint32_t struct_size;
  convoke_health health;
  const char* message;   /* one sentence */
  const char* job_name;  /* empty if it has none */
  double lost_share;     /* of the ranks' time, that a straggler or a link costs: from 0 to 1 */
  const int* stragglers; /* the worst first */
  size_t straggler_count;
  const int* waiting_for; /* the ranks that a stalled call needs, ascending */
  size_t waiting_for_count;
  const char* host_name; /* of a link's interface; these four are otherwise empty */
  const char* interface_name;
  const char* peer_host_name; /* empty unless the fault may be at this other end */
  const char* peer_interface_name;
  size_t rank_count;
} convoke_verdict;
#define CONVOKE_VERDICT_INIT                                                                   \
  {                                                                                            \
    sizeof(convoke_verdict), CONVOKE_HEALTH_GOOD, NULL, NULL, 0, NULL, 0, NULL, 0, NULL, NULL, \
        NULL, NULL, 0                                                                          \
  }

/* Says who or what slows the job. */
CONVOKE_API convoke_status convoke_job_status_verdict(const convoke_job_status* status,
                                                      convoke_verdict* verdict);

typedef enum convoke_rank_state {
  CONVOKE_RANK_RUNNING = 0,
  CONVOKE_RANK_STOPPED = 1,     /* its host answers, but the process does not */
  CONVOKE_RANK_UNREACHABLE = 2, /* neither does */
  CONVOKE_RANK_DEAD = 3,
  CONVOKE_RANK_LEFT = 4,
  CONVOKE_RANK_32_BITS = 0x7fffffff
} convoke_rank_state;

enum { CONVOKE_RANK_IN_CALL = 1 /* `call` is under way, rather than its last */ };

typedef struct convoke_rank_status {
  uint32_t struct_size;
  convoke_rank_state state; /* the fields from `flags` on are zero or empty unless it is running */
  const char* host_name;
  int pid;
  uint32_t flags; /* CONVOKE_RANK_IN_CALL */
  const char* call;
  double stalled_seconds; /* for which that call has not moved */
  double calls_per_second;
  double waiting_share;   /* of its time, in calls that could not move */
  double computing_share; /* outside calls */
  size_t rail_count;
} convoke_rank_status;
#define CONVOKE_RANK_STATUS_INIT \
  { sizeof(convoke_rank_status), CONVOKE_RANK_RUNNING, NULL, 0, 0, NULL, 0, 0, 0, 0, 0 }

/* Gives one rank's figures. */
CONVOKE_API convoke_status convoke_job_status_rank(const convoke_job_status* status, int rank,
                                                   convoke_rank_status* figures);

/* What a rank sends through one interface over TCP, or else over one transport. */
typedef struct convoke_rail_status {
  uint32_t struct_size;
  convoke_transport transport;
  const char* interface_name; /* empty, and the last two zero, except for TCP between hosts */
  double bits_per_second;
  double round_trip_seconds;  /* with the queues on the way; the longest to any host */
  double retransmitted_share; /* of its packets */
} convoke_rail_status;
#define CONVOKE_RAIL_STATUS_INIT \
  { sizeof(convoke_rail_status), CONVOKE_TRANSPORT_NONE, NULL, 0, 0, 0 }

/* Gives the figures of one of a rank's rails, which are numbered from 0. */
CONVOKE_API convoke_status convoke_job_status_rail(const convoke_job_status* status, int rank,
                                                   int rail, convoke_rail_status* figures);

typedef enum convoke_log_level {
  CONVOKE_LOG_OFF = 1,
  CONVOKE_LOG_ERROR = 2,
  CONVOKE_LOG_WARNING = 3, /* the default */
  CONVOKE_LOG_INFO = 4,
  CONVOKE_LOG_DEBUG = 5,
  CONVOKE_LOG_LEVEL_32_BITS = 0x7fffffff
} convoke_log_level;

typedef void (*convoke_log_fn)(void* context, convoke_log_level level, const char* message);

/* Sends the process's log, up to `level`, to `callback` in place of stderr. It runs on any thread,
 * one line at a time, and must not call the library. A null callback restores stderr and
 * CONVOKE_LOG's level. Once this returns, the earlier callback is not called again. */
CONVOKE_API convoke_status convoke_set_log_callback(convoke_log_fn callback, void* context,
                                                    convoke_log_level level);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* CONVOKE_H */
