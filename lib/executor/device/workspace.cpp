#include "executor/device/workspace.hpp"

#include <algorithm>
#include <numeric>

#include "base/aligned_buffer.hpp"
#include "base/error.hpp"

namespace convoke {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kAlignment = 256;

// A budget is divided among all peers. The limit after it caps any one peer's share.
constexpr size_t kStagingBudget = 16 * kMiB;
constexpr size_t kLargestStaging = 4 * kMiB;
constexpr size_t kWideTileBudget = 32 * kMiB;
constexpr size_t kLargestWideTile = 16 * kMiB;

constexpr size_t kLargestWideMessage = 4 * kMiB;
constexpr size_t kBounceBytes = kMiB / 4;
constexpr int kLargestSmallGroup = 64;

size_t per_peer(const WorkspaceShape& shape, size_t budget, size_t most) {
  const size_t share = std::min(most, budget / std::max(shape.size - 1, 1));
  return round_up(std::max(share, shape.largest_message), kAlignment);
}

Workspace::Bytes take_front(Workspace::Bytes& bytes, size_t count) {
  return std::exchange(bytes, bytes.subspan(count)).first(count);
}

}  // namespace

Workspace::Workspace(Device& device, const WorkspaceShape& shape)
    : device(device),
      shape(shape),
      staging_bytes_(std::max(per_peer(shape, kStagingBudget, kLargestStaging),
                              round_up(shape.largest_arrival, kAlignment))),
      wide_tile_bytes_(
          per_peer(shape, kWideTileBudget, shape.reduces ? kLargestWideTile : kLargestWideMessage)),
      scratch_(shape.reduces ? device.allocate(CONVOKE_MEMORY_DEVICE, kScratchBytes, false)
                             : nullptr),
      bounce_(device.allocate(CONVOKE_MEMORY_PINNED, kBounceBytes, false)),
      share_of_(shape.size),
      shares_lacking_(shape.size - 1) {
  if (shape.size <= kLargestSmallGroup) reserve_all();
}

void Workspace::reserve_all() {
  std::vector<int> ranks(shape.size);
  std::iota(ranks.begin(), ranks.end(), 0);
  reserve(ranks);
}

void Workspace::reserve(std::span<const int> peers) {
  const std::lock_guard lock(reserving_);
  std::vector<int> lacking(peers.begin(), peers.end());
  std::erase_if(lacking,
                [&](int peer) { return peer == shape.rank || share_of_[peer] != nullptr; });
  if (lacking.empty()) return;

  const size_t outbox = 2 * wide_tile_bytes_;
  const size_t inbox = shape.for_nics ? staging_bytes_ : 0;
  const size_t assembly = shape.reduces ? wide_tile_bytes_ : 0;
  const auto allocate = [&](convoke_memory memory, size_t each) {
    return device.allocate(memory, lacking.size() * each, shape.for_nics);
  };
  const auto pinned = allocate(CONVOKE_MEMORY_PINNED, 2 * staging_bytes_);
  const auto on_device = allocate(CONVOKE_MEMORY_DEVICE, outbox + inbox + assembly);
  Bytes pinned_left = pinned->bytes;
  Bytes device_left = on_device->bytes;
  for (const int peer : lacking) {
    shares_.push_back({.staged_out = take_front(pinned_left, staging_bytes_),
                       .staged_in = take_front(pinned_left, staging_bytes_),
                       .outbox = take_front(device_left, outbox),
                       .inbox = take_front(device_left, inbox),
                       .assembly = take_front(device_left, assembly),
                       .pinned = pinned,
                       .on_device = on_device});
    share_of_[peer] = &shares_.back();
  }
  shares_lacking_ -= lacking.size();
}

const Workspace::PeerShare& Workspace::share_of(int peer) const {
  const PeerShare* share = share_of_[peer];
  if (share == nullptr) fail(CONVOKE_ERROR_SYSTEM, "no GPU memory was set aside for peer {}", peer);
  return *share;
}

}  // namespace convoke
