#include "support.hpp"

#include <utility>

namespace convoke::test {

void ok(CUresult result) {
  expect(result == CUDA_SUCCESS, "the CUDA driver gave error " + std::to_string(result));
}

void use_gpu(int ordinal) {
  CUcontext context = nullptr;
  ok(cuInit(0));
  ok(cuDevicePrimaryCtxRetain(&context, ordinal));
  ok(cuCtxSetCurrent(context));
}

int gpu_count() {
  int count = 0;
  ok(cuDeviceGetCount(&count));
  return count;
}

Memory::Memory(convoke_memory kind, const void* contents, size_t bytes)
    : kind_(kind), bytes_(bytes) {
  CUdeviceptr address = 0;
  void* pinned = nullptr;
  if (kind == CONVOKE_MEMORY_HOST) address = address_of(new uint8_t[bytes]);
  if (kind == CONVOKE_MEMORY_PINNED) ok(cuMemHostAlloc(&pinned, bytes, 0));
  if (kind == CONVOKE_MEMORY_DEVICE) ok(cuMemAlloc(&address, bytes));
  if (kind == CONVOKE_MEMORY_MANAGED) ok(cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL));
  data_ = pinned != nullptr ? static_cast<uint8_t*>(pinned) : reinterpret_cast<uint8_t*>(address);
  ok(cuMemcpyAsync(address_of(data_), address_of(contents), bytes, nullptr));
  ok(cuStreamSynchronize(nullptr));
}

Memory::~Memory() {
  if (kind_ == CONVOKE_MEMORY_HOST) {
    delete[] data_;
  } else {
    kind_ == CONVOKE_MEMORY_PINNED ? cuMemFreeHost(data_) : cuMemFree(address_of(data_));
  }
}

// A copy within the host need not wait for its stream.
void Memory::copy_to(void* destination, CUstream stream) const {
  if (kind_ != CONVOKE_MEMORY_DEVICE) ok(cuStreamSynchronize(stream));
  ok(cuMemcpyAsync(address_of(destination), address_of(data_), bytes_, stream));
  ok(cuStreamSynchronize(stream));
}

Stream::~Stream() {
  unblock();
  cuStreamSynchronize(handle_);
  cuStreamDestroy(handle_);
}

// It gives up in the end, so that a call that wrongly waits for it fails its test and does not
// hang.
void Stream::block() {
  blocked_ = true;
  const auto wait = [](void* blocked) {
    using namespace std::chrono;
    const auto limit = steady_clock::now() + 60s;
    while (*static_cast<std::atomic<bool>*>(blocked) && steady_clock::now() < limit) {
      std::this_thread::sleep_for(1ms);
    }
  };
  ok(cuLaunchHostFunc(handle_, wait, &blocked_));
}

void Stream::fill(const Memory& memory, uint8_t byte, size_t bytes) {
  ok(cuMemsetD8Async(address_of(memory.data()), byte, bytes, handle_));
}

convoke_options Stream::options(uint32_t flag, Request* request) const {
  convoke_options options = CONVOKE_OPTIONS_INIT;
  options.flags = flag;
  options.stream = handle_;
  if (request != nullptr) options.request = &request->handle;
  return options;
}

Numbers ramp(size_t count, int first, int step) {
  Numbers numbers(count);
  for (int32_t& number : numbers) number = std::exchange(first, first + step);
  return numbers;
}

convoke_status sum(convoke_comm* comm, const Memory& memory, size_t count,
                   const convoke_options* options) {
  return convoke_allreduce(comm, memory.data(), memory.data(), count, CONVOKE_INT32, CONVOKE_SUM,
                           options);
}

convoke_status sum_on(const Stream& stream, convoke_comm* comm, const Memory& memory, size_t count,
                      Request* request, int64_t timeout_ms) {
  convoke_options options = stream.options(CONVOKE_OPTION_STREAM, request);
  options.timeout_ms = timeout_ms;
  return sum(comm, memory, count, &options);
}

Graph::Graph(const Stream& stream, const std::function<void()>& enqueue, CUstreamCaptureMode mode) {
  CUgraph graph = nullptr;
  ok(cuStreamBeginCapture(stream, mode));
  enqueue();
  ok(cuStreamEndCapture(stream, &graph));
  ok(cuGraphInstantiate(&executable_, graph, 0));
  ok(cuGraphDestroy(graph));
}

Log::Log(convoke_log_level level) {
  const auto keep = [](void* log, convoke_log_level, const char* line) {
    static_cast<Log*>(log)->lines_.append(line).append("\n");
  };
  ok(convoke_set_log_callback(keep, this, level));
}

std::string Log::stop() {
  convoke_set_log_callback(nullptr, nullptr, CONVOKE_LOG_WARNING);
  return lines_;
}

convoke_gpu_path path_to(convoke_comm* comm, int peer) {
  convoke_peer_info info = CONVOKE_PEER_INFO_INIT;
  ok(convoke_comm_peer_info(comm, peer, &info));
  return info.gpu_path;
}

}  // namespace convoke::test
