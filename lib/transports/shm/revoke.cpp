#include "transports/shm/revoke.hpp"

#include <poll.h>

#include <thread>

#include "memory/regions.hpp"

namespace convoke::shm {
namespace {

using namespace std::chrono_literals;

bool has_gone(int socket) {
  pollfd handle{socket, 0, 0};
  return ::poll(&handle, 1, 0) > 0 && (handle.revents & POLLHUP) != 0;
}

}  // namespace

void revoke(const Overwritable& tiles, const Queue& peer, int socket, Time limit) noexcept {
  while (const uint32_t overwriting = peer.overwriting.load(std::memory_order_seq_cst)) {
    const std::span tile = tiles[(overwriting - 1) % kCellsPerQueue];
    if (tile.empty() || has_gone(socket)) return;
    // The peer was stopped in mid-write, and may go on at any time.
    if (Clock::now() >= limit) return take_back_pages(tile);
    std::this_thread::sleep_for(100us);
  }
}

}  // namespace convoke::shm
