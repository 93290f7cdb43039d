// Runs the library's own kernels.cu on the host. A block has one thread here, which the kernels
// allow for, since they take any shape of grid.
#include <cstring>
#include <map>
#include <thread>
#include <utility>
#include <vector>

#include "memory/device_task.hpp"
#include "simulation.hpp"

// ---- What CUDA C++, and the library's intrinsics.cuh, give a kernel
// NOLINTBEGIN(readability-identifier-naming)

#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ thread_local

namespace convoke::cuda {
namespace {

struct Index {
  unsigned x;
};
constexpr Index threadIdx{0};
constexpr Index blockDim{1};
thread_local Index blockIdx;
thread_local Index gridDim;
thread_local CUcontext running_in;

void __syncthreads() {}
void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __threadfence_system() { __threadfence(); }
void __nanosleep(unsigned) { std::this_thread::sleep_for(std::chrono::microseconds(100)); }
void pause_briefly() { std::this_thread::sleep_for(std::chrono::microseconds(20)); }

uint64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class T>
T* reachable(T* pointer, size_t bytes) {
  return reinterpret_cast<T*>(simulation::reach(running_in, pointer, bytes));
}

DeviceTask reachable(DeviceTask task) {
  task.out = reachable(task.out, task.bytes);
  for (size_t i = 0; i < task.source_count; ++i) {
    task.sources[i] = reachable(task.sources[i], task.bytes);
  }
  return task;
}

// The blocks that use it run one after another.
unsigned atomicInc(unsigned* address, unsigned limit) {
  unsigned& counter = *reachable(address, sizeof(unsigned));
  return std::exchange(counter, counter >= limit ? 0 : counter + 1);
}

unsigned long long atomicAdd(unsigned long long* address, unsigned long long value) {
  return __atomic_fetch_add(reachable(address, sizeof value), value, __ATOMIC_SEQ_CST);
}

uint64_t load_acquire(const uint64_t* word) {
  return __atomic_load_n(reachable(word, sizeof *word), __ATOMIC_ACQUIRE);
}

void store_release(uint64_t* word, uint64_t value) {
  __atomic_store_n(reachable(word, sizeof *word), value, __ATOMIC_RELEASE);
}

uint64_t load_relaxed(const uint64_t* word) { return load_acquire(word); }
void store_relaxed(uint64_t* word, uint64_t value) { store_release(word, value); }

}  // namespace
}  // namespace convoke::cuda
// NOLINTEND(readability-identifier-naming)

#include "memory/cuda/kernels.cu"  // NOLINT(bugprone-suspicious-include)

using namespace convoke;
using namespace convoke::cuda;
using namespace simulation;

struct CUfunc_st {
  CUcontext context;
  std::function<void()> (*bind)(CUcontext context, unsigned blocks, void** arguments);
};

struct CUmod_st {
  std::map<std::string_view, CUfunc_st> kernels;
  CUmod_st* earlier;  // none is ever unloaded
};

namespace {

CUmod_st* last_module = nullptr;

template <class T>
T argument(void** arguments, int index) {
  return *static_cast<T*>(arguments[index]);
}

void enter_block(CUcontext context, unsigned block, unsigned blocks) {
  running_in = context;
  blockIdx = {block};
  gridDim = {blocks};
}

// More blocks would only take more passes over memory.
std::function<void()> performing(CUcontext context, unsigned blocks, void** arguments) {
  return [context, blocks = std::min(blocks, 2U), task = argument<DeviceTask>(arguments, 0),
          blocks_ended = argument<unsigned*>(arguments, 1),
          finished = argument<uint64_t*>(arguments, 2), ticket = argument<uint64_t>(arguments, 3)] {
    for (unsigned block = blocks; block-- > 0;) {
      enter_block(context, block, blocks);
      convoke_perform(task, blocks_ended, finished, ticket);
    }
  };
}

std::function<void()> serving(CUcontext context, unsigned blocks, void** arguments) {
  return [context, blocks, mailbox = argument<Mailbox*>(arguments, 0),
          relay = argument<Relay*>(arguments, 1), origin = argument<uint64_t>(arguments, 2)] {
    const auto run = [=](unsigned block) {
      enter_block(context, block, blocks);
      convoke_serve(mailbox, relay, origin);
    };
    std::vector<std::jthread> others;
    for (unsigned block = 1; block < blocks; ++block) others.emplace_back(run, block);
    run(0);
  };
}

// A block waits only for those of its own index on other ranks, so they can run one after another.
std::function<void()> exchanging(CUcontext context, unsigned blocks, void** arguments) {
  return [context, blocks, call = argument<KernelCollective>(arguments, 0)] {
    for (unsigned block = 0; block < blocks; ++block) {
      enter_block(context, block, blocks);
      convoke_collective(call);
    }
  };
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call([&] {
    constexpr uint32_t kFatBinaryMagic = 0xba55ed50;
    CUcontext context = current_context();
    require(std::memcmp(image, &kFatBinaryMagic, sizeof kFatBinaryMagic) == 0,
            CUDA_ERROR_INVALID_IMAGE);
    const std::lock_guard lock(driver_lock());
    wait_for_streams(context);
    *module = last_module = new CUmod_st{{{"convoke_perform", {context, performing}},
                                          {"convoke_serve", {context, serving}},
                                          {"convoke_collective", {context, exchanging}}},
                                         last_module};
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return call([&] {
    require(module->kernels.contains(name), CUDA_ERROR_NOT_FOUND);
    *function = &module->kernels[name];
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  return call([&] {
    CUcontext context = current_context();
    require(function->context == context, CUDA_ERROR_INVALID_HANDLE);
    require(grid_x > 0 && block_x > 0 && block_x <= kThreadsPerBlock &&
                grid_y * grid_z * block_y * block_z == 1 && shared_bytes == 0 && extra == nullptr,
            CUDA_ERROR_INVALID_VALUE);
    enqueue(stream, function->bind(context, grid_x, arguments),
            setting("CUDA_LAUNCH_BLOCKING", 0) == 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(setting("SIMULATED_CUDA_LAUNCH_MS", 0)));
  });
}
