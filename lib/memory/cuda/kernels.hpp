// Launches the kernels in kernels.cu.
#pragma once

#include "memory/cuda/driver.hpp"
#include "memory/cuda/work.hpp"

namespace convoke::cuda {

// One context's kernels. Launches need that context to be current.
class Kernels {
 public:
  // Loads them, since loading one on first use could wait for a held stream.
  Kernels(Context context, int multiprocessors);

  // One stream at a time may use this. The kernel ends by writing `ticket` to pinned memory.
  void perform(Stream stream, const Work& work, uint64_t* finished, uint64_t ticket) const;

  void serve(Stream stream, Mailbox* mailbox, unsigned blocks) const;

  // Few enough that many held streams, and the program's own kernels, fit on the GPU together.
  unsigned serving_blocks() const;

  // The library's own, which waits for no other.
  Stream stream() const { return stream_; }

 private:
  unsigned multiprocessors_;
  Function perform_ = nullptr;
  Function serve_ = nullptr;
  Stream stream_ = nullptr;
  Address blocks_ended_ = 0;
};

// A plain copy, in the widest elements that the addresses allow.
Work copying(std::byte* to, const std::byte* from, size_t bytes);

// At the same address on the host and on every GPU. It needs a current context.
std::byte* allocate_pinned(size_t bytes);

}  // namespace convoke::cuda
