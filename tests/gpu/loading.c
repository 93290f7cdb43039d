/* loading DRIVER [PROBLEM]
 *
 * A program that loads CUDA only after it has made a communicator. Its calls on GPU memory must
 * then work or, given a PROBLEM, be refused with those words. A driver that cannot start, such as
 * the toolkit's stub, must leave it with host memory. */
#include <convoke.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void* driver;
static convoke_comm* comm;

static void expect(int condition, const char* claim) {
  if (condition) return;
  fprintf(stderr, "it is not so that %s. The last error: %s\n", claim, convoke_last_error());
  exit(EXIT_FAILURE);
}

static void find(void* function, const char* name) {
  void* symbol = dlsym(driver, name);
  memcpy(function, &symbol, sizeof symbol);
}

static convoke_status reduce(const void* send, void* recv) {
  return convoke_allreduce(comm, send, recv, 1, CONVOKE_INT32, CONVOKE_SUM, NULL);
}

static void expect_host_only(void) {
  int number = 5;
  int result = 0;
  void* buffer;
  expect(reduce(&number, &result) == CONVOKE_OK && result == 5, "host memory works");
  expect(convoke_buffer_allocate(CONVOKE_MEMORY_DEVICE, 4, &buffer) == CONVOKE_ERROR_UNSUPPORTED,
         "device memory is unsupported");
}

int main(int argc, char** argv) {
  expect(argc > 1 && convoke_comm_create(NULL, &comm) == CONVOKE_OK, "there is a communicator");
  expect_host_only();
  driver = dlopen(argv[1], RTLD_NOW);
  expect(driver != NULL, "the driver loads");
  expect_host_only();

  int (*init)(unsigned);
  int (*count_devices)(int*);
  int (*retain_context)(void**, int);
  int (*set_context)(void*);
  int (*allocate)(void**, size_t);
  find(&init, "cuInit");
  find(&count_devices, "cuDeviceGetCount");
  find(&retain_context, "cuDevicePrimaryCtxRetain");
  find(&set_context, "cuCtxSetCurrent");
  find(&allocate, "cuMemAlloc_v2");
  int devices;
  expect(count_devices(&devices) != 0, "the library has left CUDA uninitialised");

  if (init(0) == 0) {
    void* context;
    void* device = NULL;
    expect(
        retain_context(&context, 0) == 0 && set_context(context) == 0 && allocate(&device, 4) == 0,
        "the driver gives memory");
    int number = 7;
    const convoke_status status = reduce(&number, device);
    if (argc > 2) {
      expect(status == CONVOKE_ERROR_UNSUPPORTED && strstr(convoke_last_error(), argv[2]), argv[2]);
    } else {
      number = 0;
      expect(status == CONVOKE_OK && reduce(device, &number) == CONVOKE_OK && number == 7,
             "a number comes back from the GPU");
    }
  } else {
    expect(argc > 2 && strcmp(argv[2], "none") == 0, "the driver starts");
    expect_host_only();
  }
  return convoke_comm_destroy(comm);
}
