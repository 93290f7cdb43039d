/* Rank 1 sends messages back to back. Rank 0 takes some into host memory, and the rest into a
 * GPU's. A transport that fetches ahead begins the first of those before it learns where that goes.
 */
#include <cuda.h>
#include <string.h>

#include "../cluster/programs/checks.h"

/* Too long to be sent eagerly, and too short for the library to register. */
enum { kBytes = 200000 };
enum { kToHost = 5, kToGpu = 2, kMessages = kToHost + kToGpu };
static const size_t kGpuBytes = (size_t)kToGpu * kBytes;

static char sent[kMessages][kBytes];
static char received[kMessages][kBytes];

static CUdeviceptr allocate_on_gpu(void) {
  CUcontext context;
  CUdeviceptr address = 0;
  require(cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS &&
              cuCtxSetCurrent(context) == CUDA_SUCCESS &&
              cuMemAlloc(&address, kGpuBytes) == CUDA_SUCCESS,
          "there is no GPU");
  return address;
}

static void finish(convoke_request* requests[kMessages]) {
  for (int i = 0; i < kMessages; ++i) {
    succeed(convoke_request_wait(requests[i], CONVOKE_NO_TIMEOUT));
    succeed(convoke_request_free(requests[i]));
  }
}

static void send_all(convoke_comm* comm) {
  convoke_request* requests[kMessages];
  succeed(convoke_barrier(comm, NULL));
  for (int i = 0; i < kMessages; ++i) {
    convoke_options options = CONVOKE_OPTIONS_INIT;
    options.request = &requests[i];
    succeed(convoke_send(comm, sent[i], kBytes, CONVOKE_UINT8, 0, i, &options));
  }
  finish(requests);
}

static void receive_all(convoke_comm* comm) {
  const CUdeviceptr on_gpu = allocate_on_gpu();
  convoke_request* requests[kMessages];
  for (int i = 0; i < kMessages; ++i) {
    convoke_options options = CONVOKE_OPTIONS_INIT;
    options.request = &requests[i];
    char* place = i < kToHost ? received[i] : (char*)on_gpu + (size_t)(i - kToHost) * kBytes;
    succeed(convoke_recv(comm, place, kBytes, CONVOKE_UINT8, 1, i, NULL, &options));
  }
  succeed(convoke_barrier(comm, NULL));
  finish(requests);
  require(cuMemcpyDtoH(received[kToHost], on_gpu, kGpuBytes) == CUDA_SUCCESS,
          "the GPU cannot be read");
  require(memcmp(received, sent, sizeof sent) == 0, "a message changed on its way");
}

int main(void) {
  for (int i = 0; i < kMessages * kBytes; ++i) sent[i / kBytes][i % kBytes] = (char)(i % 251 + 1);
  convoke_comm* comm;
  succeed(convoke_comm_create(NULL, &comm));
  require(convoke_comm_size(comm) == 2, "this takes two ranks");
  (convoke_comm_rank(comm) == 0 ? receive_all : send_all)(comm);
  succeed(convoke_comm_destroy(comm));
  return EXIT_SUCCESS;
}
