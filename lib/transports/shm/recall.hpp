#pragma once

#include <array>
#include <span>

#include "transports/shm/segment.hpp"

namespace convoke::shm {

// By cell: the last tile that it lent to overwrite.
using Overwritable = std::array<std::span<const std::byte>, kCellsPerQueue>;

// Follows a recall. Once it returns, the peer's writes no longer reach any of these tiles.
void outlast_claim(const Queue& peer, int socket, const Overwritable& tiles) noexcept;

}  // namespace convoke::shm
