// Launches the kernels in kernels.cu.
#pragma once

#include "memory/cuda/driver.hpp"
#include "memory/cuda/mailbox.hpp"

namespace convoke::cuda {

// One context's kernels. Launches need that context to be current.
class Kernels {
 public:
  // Loads them, since loading one on first use could wait for a held stream.
  Kernels(Context context, int multiprocessors);

  // Runs on the library's stream. The kernel ends by writing `ticket` to pinned memory.
  void perform(const DeviceTask& task, uint64_t* finished, uint64_t ticket) const;

  void serve(Stream stream, Mailbox* mailbox, Relay* relay) const;
  void run_collective(Stream stream, const KernelCollective& collective) const;

  // Few enough that many held streams, and the program's own kernels, fit on the GPU together.
  unsigned serving_blocks() const;

  // The library's own, which waits for no other.
  Stream stream() const { return stream_; }

 private:
  unsigned multiprocessors_;
  Function perform_ = nullptr;
  Function serve_ = nullptr;
  Function collective_ = nullptr;
  Stream stream_ = nullptr;
  Address blocks_ended_ = 0;
};

// These need a current context. Pinned memory has the same address on the host and on every GPU.
std::byte* allocate_pinned(size_t bytes);
std::byte* allocate_on_device(size_t bytes);

}  // namespace convoke::cuda
