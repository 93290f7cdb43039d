#pragma once

#include <array>
#include <span>

#include "transports/shm/segment.hpp"

namespace convoke::shm {

// By turn in the queue: the last tile that was lent to overwrite.
using Overwritable = std::array<std::span<const std::byte>, kCellsPerQueue>;

// The peer must have been told already. Once this returns, its writes reach none of these tiles.
void recall(const Overwritable& tiles, const Queue& peer, int socket, Time limit) noexcept;

}  // namespace convoke::shm
