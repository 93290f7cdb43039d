#include "memory/cuda/kernels.hpp"

#include <algorithm>

#include "base/aligned_buffer.hpp"
#include "base/text.hpp"
#include "memory/cuda/kernel_image.hpp"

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
  check(cuda.create_stream(&stream_, kNonBlocking), "create a stream");
  check(cuda.allocate(&blocks_ended_, sizeof(unsigned)), "allocate GPU memory");
  check(cuda.fill(blocks_ended_, 0, sizeof(unsigned), stream_), "clear GPU memory");
}

void Kernels::perform(Stream stream, const Work& work, uint64_t* finished, uint64_t ticket) const {
  constexpr size_t kBlocksPerMultiprocessor = 8;
  const size_t blocks =
      std::clamp<size_t>(divide_rounding_up(work.bytes, kThreadsPerBlock * kPackBytes), 1,
                         multiprocessors_ * kBlocksPerMultiprocessor);
  Address blocks_ended = blocks_ended_;
  void* arguments[] = {const_cast<Work*>(&work), &blocks_ended, &finished, &ticket};
  launch(perform_, static_cast<unsigned>(blocks), stream, arguments);
}

void Kernels::serve(Stream stream, Mailbox* mailbox, unsigned blocks) const {
  void* arguments[] = {&mailbox};
  launch(serve_, blocks, stream, arguments);
}

unsigned Kernels::serving_blocks() const {
  return std::clamp(multiprocessors_ / 8, 1U, kMostServingBlocks);
}

Work copying(std::byte* to, const std::byte* from, size_t bytes) {
  const bool in_words = (address_of(to) | address_of(from) | bytes) % sizeof(uint32_t) == 0;
  return {.out = to,
          .bytes = bytes,
          .dtype = in_words ? CONVOKE_UINT32 : CONVOKE_UINT8,
          .op = CONVOKE_BOR,
          .divisor = 1,
          .source_count = 1,
          .sources = {from}};
}

std::byte* allocate_pinned(size_t bytes) {
  void* data = nullptr;
  check(driver().allocate_pinned(&data, bytes, kPortable | kDeviceMap),
        text("allocate {} bytes of pinned memory", bytes));
  return static_cast<std::byte*>(data);
}

}  // namespace convoke::cuda
