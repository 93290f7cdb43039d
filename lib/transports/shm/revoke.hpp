#pragma once

#include <array>
#include <span>

#include "transports/shm/segment.hpp"

namespace convoke::shm {

// For each message in the queue, the last tile that the peer was allowed to overwrite.
using Overwritable = std::array<std::span<const std::byte>, kCellsPerQueue>;

// Waits for the peer to finish overwriting one of these tiles. At `limit`, it replaces the tile's
// pages instead. Either way, none of the peer's writes reach the tiles once this returns. This rank
// must have set Queue::revoked first.
void revoke(const Overwritable& tiles, const Queue& peer, int socket, Time limit) noexcept;

}  // namespace convoke::shm
