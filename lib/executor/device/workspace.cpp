#include "executor/device/workspace.hpp"

#include <algorithm>

#include "base/aligned_buffer.hpp"

namespace convoke {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kAlignment = 256;

// Each pair is for all peers together, and then for any one of them.
constexpr size_t kStagingBudget = 16 * kMiB;
constexpr size_t kLargestStaging = 4 * kMiB;
constexpr size_t kWideTileBudget = 32 * kMiB;
constexpr size_t kLargestWideTile = 16 * kMiB;

constexpr size_t kLargestWideMessage = 4 * kMiB;
constexpr size_t kScratchBytes = 32 * kMiB;
constexpr size_t kBounceBytes = kMiB / 4;

size_t per_peer(const WorkspaceShape& shape, size_t budget, size_t most) {
  const size_t share = std::min(most, budget / std::max(shape.size - 1, 1));
  return round_up(std::max(share, shape.largest_message), kAlignment);
}

}  // namespace

Workspace::Workspace(cuda::Gpu& gpu, const WorkspaceShape& shape)
    : gpu(gpu),
      shape(shape),
      staging_bytes_(std::max(per_peer(shape, kStagingBudget, kLargestStaging),
                              round_up(shape.largest_arrival, kAlignment))),
      wide_tile_bytes_(per_peer(shape, kWideTileBudget,
                                shape.reduces ? kLargestWideTile : kLargestWideMessage)) {
  const size_t peers = shape.size - 1;
  pinned_ = gpu.lease(false, kBounceBytes + peers * 2 * staging_bytes_, shape.for_nics);
  device_ = gpu.lease(true, scratch_bytes() + peers * device_share_bytes(), shape.for_nics);
}

size_t Workspace::scratch_bytes() const { return shape.reduces ? kScratchBytes : 0; }

Workspace::Bytes Workspace::scratch() const { return device_->bytes.first(scratch_bytes()); }

Workspace::Bytes Workspace::bounce() const { return pinned_->bytes.first(kBounceBytes); }

Workspace::PeerShare Workspace::share_of(int peer) const {
  const size_t index = peer - (peer > shape.rank ? 1 : 0);
  const Bytes pinned = pinned_->bytes.subspan(kBounceBytes + index * 2 * staging_bytes_);
  const Bytes device = device_->bytes.subspan(scratch_bytes() + index * device_share_bytes());
  return {.staged_out = pinned.first(staging_bytes_),
          .staged_in = pinned.subspan(staging_bytes_, staging_bytes_),
          .outbox = device.first(outbox_bytes()),
          .inbox = device.subspan(outbox_bytes(), inbox_bytes()),
          .assembly = device.subspan(outbox_bytes() + inbox_bytes(), assembly_bytes())};
}

}  // namespace convoke
