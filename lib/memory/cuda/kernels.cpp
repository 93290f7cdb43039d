#include "memory/cuda/kernels.hpp"

#include <algorithm>
#include <atomic>

#include "base/aligned_buffer.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "memory/cuda/kernel_image.hpp"
#include "memory/cuda/window.hpp"

namespace convoke::cuda {
namespace {

void launch(Function kernel, unsigned blocks, Stream stream, void** arguments) {
  check(
      driver().launch(kernel, blocks, 1, 1, kThreadsPerBlock, 1, 1, 0, stream, arguments, nullptr),
      "launch a kernel");
}

}  // namespace

Kernels::Kernels(Context context, int multiprocessors) : multiprocessors_(multiprocessors) {
  const Driver& cuda = driver();
  const InContext scope(context);
  Module module = nullptr;
  check(cuda.load_module(&module, kernel_image().data),
        "load the kernels, which need compute capability 7.5 or later");
  check(cuda.find_function(&perform_, module, "convoke_perform"), "find a kernel");
  check(cuda.find_function(&serve_, module, "convoke_serve"), "find a kernel");
  check(cuda.find_function(&collective_, module, "convoke_collective"), "find a kernel");
  check(cuda.create_stream(&stream_, kNonBlocking), "create a stream");
  check(cuda.allocate(&blocks_ended_, sizeof(unsigned)), "allocate GPU memory");
  check(cuda.fill(blocks_ended_, 0, sizeof(unsigned), stream_), "clear GPU memory");
}

void Kernels::perform(const DeviceTask& task, uint64_t* finished, uint64_t ticket) const {
  constexpr size_t kBlocksPerMultiprocessor = 8;
  const size_t blocks =
      std::clamp<size_t>(divide_rounding_up(task.bytes, kThreadsPerBlock * kPackBytes), 1,
                         multiprocessors_ * kBlocksPerMultiprocessor);
  Address blocks_ended = blocks_ended_;
  void* arguments[] = {const_cast<DeviceTask*>(&task), &blocks_ended, &finished, &ticket};
  launch(perform_, static_cast<unsigned>(blocks), stream_, arguments);
}

void Kernels::serve(Stream stream, Mailbox* mailbox, Relay* relay) const {
  // Hashed, so that nothing that was in the relay before looks like an order.
  static std::atomic<uint64_t> launches = 0;
  uint64_t origin = mix(address_of(relay), ++launches);
  void* arguments[] = {&mailbox, &relay, &origin};
  launch(serve_, static_cast<unsigned>(mailbox->blocks), stream, arguments);
}

// The count of blocks depends only on the call, since ranks may have different GPUs. All ranks'
// blocks must fit on one GPU together, since the ranks may share it.
void Kernels::run_collective(Stream stream, const KernelCollective& collective) const {
  constexpr unsigned kMostBlocksInGroup = 128;
  const unsigned most = std::min(kMostCollectiveBlocks, kMostBlocksInGroup / collective.size);
  const size_t chunks = divide_rounding_up(collective.bytes, kChunkBytes);
  void* arguments[] = {const_cast<KernelCollective*>(&collective)};
  launch(collective_, std::min<size_t>(chunks, most), stream, arguments);
}

unsigned Kernels::serving_blocks() const {
  return std::clamp(multiprocessors_ / 8, 1U, kMostServingBlocks);
}

std::byte* allocate_pinned(size_t bytes) {
  void* data = nullptr;
  check(driver().allocate_pinned(&data, bytes, kPortable | kDeviceMap),
        text("allocate {} bytes of pinned memory", bytes));
  return static_cast<std::byte*>(data);
}

std::byte* allocate_on_device(size_t bytes) {
  Address address = 0;
  check(driver().allocate(&address, bytes), text("allocate {} bytes of GPU memory", bytes));
  return pointer_to(address);
}

}  // namespace convoke::cuda
