// The kernel that holds a stream, and performs the host's tasks until it is released.
//
// Reads of pinned memory cross the PCI bus one at a time, so only the first block, the leader,
// reads the mailbox. It does a small task alone, and passes a large one on through device memory.
#pragma once

#include "memory/cuda/intrinsics.cuh"

namespace convoke::cuda {

class ServingBlock {
 public:
  // What the block's threads share.
  struct Shared {
    DeviceTask task;
    uint64_t ending;
  };

  // The relay's counts start from `origin`, which differs from launch to launch.
  CONVOKE_INLINE ServingBlock(Mailbox* mailbox, Relay* relay, uint64_t origin, Shared& shared)
      : mailbox_(mailbox), relay_(relay), origin_(origin), shared_(shared) {}

  CONVOKE_INLINE void run() {
    blockIdx.x == 0 ? lead() : follow();
    if ((shared_.ending & Mailbox::kPoisons) != 0) poison_outputs();
    if (threadIdx.x != 0) return;
    if ((shared_.ending & Mailbox::kFollows) != 0) await_end_of(mailbox_->followed);
    store_release(&mailbox_->finished[blockIdx.x], Mailbox::kGone);
  }

 private:
  static constexpr size_t kLargestLoneTask = 32 << 10;

  CONVOKE_INLINE void lead() {
    if (threadIdx.x == 0 && gridDim.x > 1) {
      store_relaxed(&relay_->ending, 0);
      *reachable(&relay_->blocks_ended, sizeof relay_->blocks_ended) = 0;
    }
    for (uint64_t order = 2;; ++order) {
      if (threadIdx.x == 0) {
        store_relaxed(&mailbox_->finished[0], order - 1);
        // Either the host sees that this has begun, or this sees the host's order to poison.
        if (order == 2) __threadfence_system();
        shared_.ending = await_order(order);
      }
      __syncthreads();
      if (shared_.ending != 0) break;
      copy_task(&shared_.task, &mailbox_->task);
      const bool is_alone = gridDim.x == 1 || shared_.task.bytes <= kLargestLoneTask;
      if (!is_alone) {
        copy_task(reachable(&relay_->task, sizeof(DeviceTask)), &shared_.task);
        if (threadIdx.x == 0) store_release(&relay_->posted, origin_ + ++relayed_);
      }
      perform(reachable(shared_.task), is_alone ? block_share() : grid_share());
      if (threadIdx.x == 0 && !is_alone) await_followers();
      publish_block();
    }
    if (threadIdx.x == 0 && gridDim.x > 1) {
      store_relaxed(&relay_->ending, shared_.ending);
      store_release(&relay_->posted, origin_ + ++relayed_);
    }
  }

  CONVOKE_INLINE void follow() {
    if (threadIdx.x == 0) store_relaxed(&mailbox_->finished[blockIdx.x], 1);
    while (true) {
      if (threadIdx.x == 0) {
        for (++relayed_; load_acquire(&relay_->posted) != origin_ + relayed_;) __nanosleep(200);
        shared_.ending = load_relaxed(&relay_->ending);
      }
      __syncthreads();
      if (shared_.ending != 0) return;
      copy_task(&shared_.task, reachable(&relay_->task, sizeof(DeviceTask)));
      perform(reachable(shared_.task), grid_share());
      publish_block();
      if (threadIdx.x == 0) atomicAdd(&relay_->blocks_ended, 1);
    }
  }

  // Gives 0 once the order has come, or else how to end.
  CONVOKE_INLINE uint64_t await_order(uint64_t order) const {
    while (true) {
      const uint64_t command = load_acquire(&mailbox_->command);
      if (command / Mailbox::kOrder >= order) return 0;
      if ((command & Mailbox::kReleased) != 0) return command % Mailbox::kOrder;
      __nanosleep(100);
    }
  }

  CONVOKE_INLINE void await_followers() const {
    const auto* ended = reinterpret_cast<const uint64_t*>(&relay_->blocks_ended);
    while (load_acquire(ended) != relayed_ * (gridDim.x - 1)) __nanosleep(100);
  }

  // Most tasks have few sources, so the rest of their list is read only if it is needed.
  CONVOKE_INLINE static void copy_task(DeviceTask* to, const DeviceTask* from) {
    constexpr size_t kFewSources = 10;
    constexpr size_t kHead = offsetof(DeviceTask, sources) + kFewSources * sizeof(void*);
    auto* bytes_to = reinterpret_cast<std::byte*>(to);
    const auto* bytes_from = reinterpret_cast<const std::byte*>(from);
    copy_bytes(bytes_to, bytes_from, kHead, block_share());
    __syncthreads();
    if (to->source_count <= kFewSources) return;
    copy_bytes(bytes_to + kHead, bytes_from + kHead, sizeof *to - kHead, block_share());
    __syncthreads();
  }

  CONVOKE_INLINE void poison_outputs() const {
    for (const Output* output = mailbox_->outputs; output != nullptr; output = output->next) {
      fill_bytes(reachable(output->data, output->bytes), kPoisonByte, output->bytes, grid_share());
    }
    publish_block();
  }

  CONVOKE_INLINE static void await_end_of(const Mailbox* other) {
    for (uint64_t block = 0; block < other->blocks; ++block) {
      while (load_acquire(&other->finished[block]) != Mailbox::kGone) __nanosleep(1000);
    }
  }

  Mailbox* const mailbox_;
  Relay* const relay_;
  const uint64_t origin_;
  Shared& shared_;
  uint64_t relayed_ = 0;  // only thread 0 counts
};

}  // namespace convoke::cuda
