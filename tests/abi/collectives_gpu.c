/* Puts the stages in a GPU's memory. It loads the driver itself, and so needs no toolkit.
 *
 * COLLECTIVES_MEMORY has a letter for each rank, and repeats if there are more ranks: h for host
 * memory, p for pinned, d for device and m for managed. Ranks take the GPUs in turn. The program
 * then also prints the paths that its GPU memory took: "paths: ipc staged". */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collectives.h"

static const char* letters;
static convoke_memory memory = CONVOKE_MEMORY_HOST;
static void* driver;
static void* stream;
static bool path_taken[CONVOKE_GPU_PATH_STAGED + 1];

static int (*copy_on_stream)(void* to, const void* from, size_t bytes, void* stream);
static int (*synchronize)(void* stream);

/* ISO C has no cast from dlsym's result to a function. */
static void find(void* function, const char* name) {
  void* symbol = dlsym(driver, name);
  memcpy(function, &symbol, sizeof symbol);
}

static void check(const Trial* trial, int result) {
  if (result != 0) fail(trial, "the CUDA driver gave error %d", result);
}

void gpu_load(void) {
  letters = getenv("COLLECTIVES_MEMORY");
  if (letters != NULL) driver = dlopen("libcuda.so.1", RTLD_NOW);
}

void gpu_start(const Trial* job) {
  if (letters == NULL) return;
  if (driver == NULL) fail(job, "there is no libcuda.so.1");
  static const char kLetters[] = "hpdm"; /* in the order of convoke_memory */
  if (*letters == '\0' || strspn(letters, kLetters) != strlen(letters)) {
    fail(job, "COLLECTIVES_MEMORY takes the letters %s", kLetters);
  }
  const char letter = letters[(size_t)job->rank % strlen(letters)];
  memory = (convoke_memory)(CONVOKE_MEMORY_HOST + (strchr(kLetters, letter) - kLetters));
  if (memory == CONVOKE_MEMORY_HOST) return;

  int (*init)(unsigned);
  int (*count_devices)(int*);
  int (*retain_context)(void**, int);
  int (*set_context)(void*);
  int (*create_stream)(void**, unsigned);
  find(&init, "cuInit");
  find(&count_devices, "cuDeviceGetCount");
  find(&retain_context, "cuDevicePrimaryCtxRetain");
  find(&set_context, "cuCtxSetCurrent");
  find(&create_stream, "cuStreamCreate");
  find(&copy_on_stream, "cuMemcpyAsync");
  find(&synchronize, "cuStreamSynchronize");

  int devices;
  void* context;
  check(job, init(0));
  check(job, count_devices(&devices));
  check(job, retain_context(&context, job->rank % devices));
  check(job, set_context(context));
  check(job, create_stream(&stream, 0));
}

convoke_memory gpu_memory(void) { return memory; }

void gpu_copy(const Trial* trial, void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  check(trial, copy_on_stream(to, from, bytes, stream));
  check(trial, synchronize(stream));
}

void gpu_order(Stage* stage) {
  static const uint32_t kFlags[] = {0, CONVOKE_OPTION_STREAM, CONVOKE_OPTION_AFTER_STREAM};
  const Trial* trial = stage->trial;
  if (memory == CONVOKE_MEMORY_HOST || !trial->asynchronous) return;
  stage->options.flags = kFlags[(draw(trial, 0, 4) % 3 + (uint32_t)trial->rank) % 3];
  stage->options.stream = stream;
}

bool gpu_hold_stream(Stage* stage, convoke_status status) {
  if (status != CONVOKE_OK || stage->request == NULL) return false;
  if (stage->options.flags == CONVOKE_OPTION_AFTER_STREAM) {
    complete(stage->trial, convoke_request_hold_stream(stage->request, stream), NULL);
  }
  return stage->options.flags != 0;
}

void gpu_note_paths(const Trial* trial) {
  for (int rank = 0; letters != NULL && rank < trial->size; ++rank) {
    convoke_peer_info peer = CONVOKE_PEER_INFO_INIT;
    complete(trial, convoke_comm_peer_info(trial->comm, rank, &peer), NULL);
    path_taken[peer.gpu_path] = true;
  }
}

void gpu_print_paths(void) {
  if (letters == NULL) return;
  printf("paths:%s%s%s\n", path_taken[CONVOKE_GPU_PATH_IPC] ? " ipc" : "",
         path_taken[CONVOKE_GPU_PATH_DIRECT] ? " direct" : "",
         path_taken[CONVOKE_GPU_PATH_STAGED] ? " staged" : "");
}
