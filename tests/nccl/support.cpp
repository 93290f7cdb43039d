#include "support.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <thread>

namespace {

void* driver = nullptr;

template <class... Arguments>
void cuda(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name));
  if (function == nullptr || function(arguments...) != 0) fail(__FILE__, __LINE__, name);
}

void* allocate(size_t bytes) {
  if (driver == nullptr) return std::malloc(bytes);
  void* memory = nullptr;
  OK(ncclMemAlloc(&memory, 2 * bytes));
  return memory;
}

}  // namespace

void fail(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "%s:%d: failed: %s\nNCCL's last error: %s\n", file, line, condition,
               ncclGetLastError(nullptr));
  std::_Exit(1);
}

bool last_error_has(const std::string& text) {
  return std::strstr(ncclGetLastError(nullptr), text.c_str()) != nullptr;
}

ncclResult_t settle(ncclComm_t comm) {
  while (true) {
    ncclResult_t state = ncclInternalError;
    OK(ncclCommGetAsyncError(comm, &state));
    if (state != ncclInProgress) return state;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void use_gpus() {
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  EXPECT(driver != nullptr);
  cuda("cuInit", 0U);
}

int gpu_count() {
  int count = 0;
  if (driver != nullptr) cuda("cuDeviceGetCount", &count);
  return count;
}

void choose_gpu(int ordinal) {
  if (driver == nullptr) return;
  void* context = nullptr;
  cuda("cuDevicePrimaryCtxRetain", &context, ordinal);
  cuda("cuCtxSetCurrent", context);
}

cudaStream_t make_stream() {
  constexpr unsigned kNonBlocking = 1;
  cudaStream_t stream = nullptr;
  if (driver != nullptr) cuda("cuStreamCreate", &stream, kNonBlocking);
  return stream;
}

cudaEvent_t make_event() {
  constexpr unsigned kWithoutTiming = 2;
  cudaEvent_t event = nullptr;
  cuda("cuEventCreate", &event, kWithoutTiming);
  return event;
}

bool has_happened(cudaEvent_t event) {
  return reinterpret_cast<int (*)(cudaEvent_t)>(dlsym(driver, "cuEventQuery"))(event) == 0;
}

Memory::Memory(const void* content, size_t bytes, cudaStream_t stream)
    : data(allocate(bytes)), bytes(bytes), stream_(stream) {
  write(content);
}

Memory::~Memory() {
  if (driver == nullptr) {
    std::free(data);
  } else {
    cuda("cuStreamSynchronize", stream_);
    OK(ncclMemFree(data));
  }
}

// NOLINTNEXTLINE(readability-make-member-function-const)
void Memory::write(const void* content) {
  if (driver == nullptr) {
    std::memcpy(data, content, bytes);
  } else {
    // A copy from pageable memory may end at once. The second one is still to come when NCCL
    // starts.
    void* spare = static_cast<char*>(data) + bytes;
    cuda("cuMemcpyAsync", spare, content, bytes, stream_);
    cuda("cuMemcpyAsync", data, spare, bytes, stream_);
  }
}

void Memory::read(void* content) const {
  if (driver == nullptr) {
    std::memcpy(content, data, bytes);
  } else {
    cuda("cuMemcpyAsync", content, data, bytes, stream_);
    cuda("cuStreamSynchronize", stream_);
  }
}

void World::together(const std::function<ncclResult_t(Rank&)>& call) {
  if (ranks.size() > 1) OK(ncclGroupStart());
  for (Rank& rank : ranks) {
    choose_gpu(rank.gpu);
    OK(call(rank));
  }
  if (ranks.size() > 1) OK(ncclGroupEnd());
}

World world_of(const std::vector<int>& ranks) {
  World world{.size = 3};
  for (const int rank : ranks) {
    const int gpu = gpu_count() > 0 ? rank % gpu_count() : 0;
    choose_gpu(gpu);
    world.ranks.push_back({rank, gpu, make_stream()});
  }
  return world;
}

void expect_sum(World& world) {
  std::map<int, Buffer<int>> buffers;
  world.together([&](Rank& self) {
    void* data =
        buffers.try_emplace(self.rank, std::vector{1 << self.rank}, self.stream).first->second.data;
    return ncclAllReduce(data, data, 1, ncclInt, ncclSum, self.comm, self.stream);
  });
  for (const Rank& self : world.ranks) {
    choose_gpu(self.gpu);
    EXPECT(buffers.at(self.rank).values() == std::vector{(1 << world.size) - 1});
  }
}
