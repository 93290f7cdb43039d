// One block's part in a collective that runs as one kernel. window.hpp has the protocol.
#pragma once

#include "memory/cuda/intrinsics.cuh"
#include "memory/cuda/window.hpp"

namespace convoke::cuda {

class CollectiveBlock {
 public:
  // What the block's threads share.
  struct Shared {
    DeviceTask task;
    uint64_t round;
    bool has_failed;
  };

  CONVOKE_INLINE CollectiveBlock(const KernelCollective& call, Shared& shared)
      : call_(call), shared_(shared), own_(window_of(call.rank)) {}

  CONVOKE_INLINE void run() {
    const size_t first = blockIdx.x * kChunkBytes;
    const size_t stride = gridDim.x * kChunkBytes;
    if (threadIdx.x == 0) begin((call_.bytes - first + stride - 1) / stride);
    __syncthreads();
    uint64_t round = shared_.round;
    bool has_failed = shared_.has_failed;
    for (size_t offset = first; offset < call_.bytes; offset += stride) {
      const size_t bytes = call_.bytes - offset < kChunkBytes ? call_.bytes - offset : kChunkBytes;
      has_failed = has_failed || !exchange(++round, offset, bytes);
      has_failed ? poison(offset, bytes) : deliver(round, offset, bytes);
      __syncthreads();
    }
    if (threadIdx.x == 0 && !has_failed) end(round);
  }

 private:
  static constexpr unsigned kSpinsBetweenChecks = 256;

  CONVOKE_INLINE Window* window_of(int rank) const {
    return reinterpret_cast<Window*>(call_.windows[rank]);
  }

  CONVOKE_INLINE std::byte* slot(int owner, int sender, uint64_t round) const {
    return call_.windows[owner] + Window::slot_offset(round, blockIdx.x, sender, call_.size);
  }

  // Launches on different streams take turns.
  CONVOKE_INLINE void begin(uint64_t rounds) {
    shared_.has_failed = load_relaxed(&own_->has_failed) != 0;
    if (call_.ticket != 0) await_turn(&own_->last_ticket, call_.ticket - 1);
    shared_.round = atomicAdd(&own_->rounds_begun[blockIdx.x], rounds);
    await_turn(&own_->rounds_ended[blockIdx.x], shared_.round);
    __threadfence();  // the input may be the output of the launch before
  }

  CONVOKE_INLINE void await_turn(const uint64_t* word, uint64_t wanted) {
    for (unsigned spins = 1; load_relaxed(word) != wanted; ++spins) {
      if (spins % kSpinsBetweenChecks == 0 && must_stop()) return;
      pause_briefly();
    }
  }

  CONVOKE_INLINE void end(uint64_t round) {
    __threadfence();
    store_relaxed(&own_->rounds_ended[blockIdx.x], round);
    if (call_.ticket == 0) return;
    if (gridDim.x > 1 && atomicInc(&own_->blocks_ended, gridDim.x - 1) != gridDim.x - 1) return;
    store_release(&call_.status->finished, call_.ticket);
    store_relaxed(&own_->last_ticket, call_.ticket);
  }

  // Sends one chunk to every rank, and waits for theirs. False if the call has failed.
  CONVOKE_INLINE bool exchange(uint64_t round, size_t offset, size_t bytes) {
    for (int peer = 0; peer < call_.size; ++peer) {
      copy_bytes(reachable(slot(peer, call_.rank, round), bytes),
                 reachable(call_.input + peer * call_.input_stride + offset, bytes), bytes,
                 block_share());
    }
    if (threadIdx.x == 0) describe_reduction(round, offset, bytes);
    __syncthreads();
    const uint64_t flag = (call_.signature & ~Window::kRoundMask) | (round & Window::kRoundMask);
    for (int peer = threadIdx.x; peer < call_.size; peer += blockDim.x) {
      store_release(&window_of(peer)->flags[round % 2][blockIdx.x][call_.rank], flag);
    }
    for (int peer = threadIdx.x; peer < call_.size; peer += blockDim.x) {
      await_flag(&own_->flags[round % 2][blockIdx.x][peer], flag, peer);
    }
    __syncthreads();
    return !shared_.has_failed;
  }

  CONVOKE_INLINE void await_flag(const uint64_t* word, uint64_t wanted, int peer) {
    KernelStatus* status = call_.status;
    const auto has_come = [&] { return ((load_acquire(word) ^ wanted) & Window::kRoundMask) == 0; };
    uint64_t since = 0;
    for (unsigned spins = 1; !has_come(); ++spins) {
      pause_briefly();
      if (spins % kSpinsBetweenChecks != 0) continue;
      if (since == 0) since = nanoseconds_now();
      store_relaxed(&status->waits_for[peer], 1);
      if (must_stop()) return;
      if (load_acquire(&status->has_departed[peer]) != 0 && !has_come()) {
        return fail(KernelStatus::departure, peer);
      }
      if (nanoseconds_now() - since > call_.timeout_nanoseconds) {
        return fail(KernelStatus::timeout, peer);
      }
    }
    if (since != 0) store_relaxed(&status->waits_for[peer], 0);
    if (load_relaxed(word) != wanted) fail(KernelStatus::mismatch, peer);
  }

  CONVOKE_INLINE bool must_stop() {
    if (load_relaxed(&own_->has_failed) == 0 && load_relaxed(&call_.status->stop) == 0)
      return false;
    fail(KernelStatus::stopped, call_.rank);
    return true;
  }

  // Every later kernel of the group fails too.
  CONVOKE_INLINE void fail(KernelStatus::Failure failure, int peer) {
    shared_.has_failed = true;
    if (failure != KernelStatus::stopped) {
      store_release(&call_.status->failure, failure | static_cast<uint64_t>(peer)
                                                          << KernelStatus::kPeerShift);
    }
    store_release(&own_->has_failed, 1);
  }

  CONVOKE_INLINE void describe_reduction(uint64_t round, size_t offset, size_t bytes) {
    DeviceTask& task = shared_.task;
    task.out = call_.output + offset;
    task.bytes = bytes;
    task.dtype = call_.dtype;
    task.op = call_.op;
    task.divisor = call_.divisor;
    task.source_count = call_.size;
    task.scales = false;
    for (int peer = 0; peer < call_.size; ++peer)
      task.sources[peer] = slot(call_.rank, peer, round);
  }

  CONVOKE_INLINE std::byte* output_of(int rank, size_t offset, size_t bytes) const {
    return reachable(call_.output + rank * call_.output_stride + offset, bytes);
  }

  CONVOKE_INLINE void deliver(uint64_t round, size_t offset, size_t bytes) {
    if (call_.output_stride == 0) return perform(reachable(shared_.task), block_share());
    for (int peer = 0; peer < call_.size; ++peer) {
      copy_bytes(output_of(peer, offset, bytes), reachable(slot(call_.rank, peer, round), bytes),
                 bytes, block_share());
    }
  }

  CONVOKE_INLINE void poison(size_t offset, size_t bytes) {
    for (int peer = 0; peer < (call_.output_stride == 0 ? 1 : call_.size); ++peer) {
      // A block that is in place already may be the only copy of its data.
      const std::byte* own_input = call_.input + peer * call_.input_stride;
      const bool is_in_place = call_.output + peer * call_.output_stride == own_input;
      if (call_.output_stride != 0 && peer == call_.rank && is_in_place) continue;
      fill_bytes(output_of(peer, offset, bytes), kPoisonByte, bytes, block_share());
    }
  }

  const KernelCollective& call_;
  Shared& shared_;
  Window* const own_;
};

}  // namespace convoke::cuda
