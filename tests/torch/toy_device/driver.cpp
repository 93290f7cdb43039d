#include "driver.hpp"

#include <c10/util/Exception.h>
#include <dlfcn.h>

#include <atomic>
#include <memory>

namespace toy::driver {
namespace {

constexpr unsigned kNonBlocking = 1;
constexpr int kGlobalCapture = 0;

void* library = nullptr;
std::atomic<void*> captured_stream = nullptr;
thread_local int thread_device = 0;

// Calls by name, so that the toy device needs no header of the toolkit's.
template <class Result, class... Arguments>
Result call(const char* name, Arguments... arguments) {
  void* function = dlsym(library, name);
  TORCH_CHECK(function != nullptr, "the driver lacks ", name);
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

void check(const char* name, auto... arguments) {
  const int result = call<int>(name, arguments...);
  TORCH_CHECK(result == 0, name, " failed with error ", result);
}

void enter_context(int device) {
  void* context = nullptr;
  check("cuDevicePrimaryCtxRetain", &context, device);
  check("cuCtxSetCurrent", context);
}

void check_on(int device, const char* name, auto... arguments) {
  enter_context(device);
  check(name, arguments...);
  enter_context(thread_device);
}

}  // namespace

bool is_used() { return library != nullptr; }

int current_device() { return thread_device; }

void set_device(int device) {
  if (std::exchange(thread_device, device) != device) enter_context(device);
}

void* allocate(int device, size_t bytes) {
  void* address = nullptr;
  check_on(device, "cuMemAlloc_v2", &address, bytes);
  return address;
}

void* backing_of(const void* address) {
  return call<void*>("simulated_cuda_backing", address, size_t{1});
}

void* create_stream(int device) {
  void* stream = nullptr;
  check_on(device, "cuStreamCreate", &stream, kNonBlocking);
  return stream;
}

void enqueue(int device, void* stream, std::function<void()> task) {
  if (stream != nullptr && stream == captured_stream) return;
  using Task = std::function<void()>;
  const auto run = [](void* owned) { (*std::unique_ptr<Task>(static_cast<Task*>(owned)))(); };
  check_on(device, "cuLaunchHostFunc", stream, +run, new Task(std::move(task)));
}

void begin_capture(void* stream) {
  check("cuStreamBeginCapture_v2", stream, kGlobalCapture);
  captured_stream = stream;
}

void* end_capture() {
  void* graph = nullptr;
  void* executable = nullptr;
  check("cuStreamEndCapture", captured_stream.exchange(nullptr), &graph);
  check("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
  return executable;
}

void replay(void* graph, void* stream) { check("cuGraphLaunch", graph, stream); }

void check_not_capturing() { TORCH_CHECK(captured_stream == nullptr, "this spoils a capture"); }

extern "C" C10_EXPORT void toy_use_driver(const char* path) {
  library = dlopen(path, RTLD_NOW);
  TORCH_CHECK(library != nullptr, dlerror());
  check("cuInit", 0U);
  enter_context(0);
}

}  // namespace toy::driver
