#include "transports/shm/recall.hpp"

#include <poll.h>

#include <thread>

#include "memory/regions.hpp"

namespace convoke::shm {
namespace {

using namespace std::chrono_literals;

// A tile takes microseconds. This allows for a peer that must first wait for its turn on a CPU.
constexpr Duration kLongestClaim = 30ms;

bool has_gone(int socket) {
  pollfd handle{socket, 0, 0};
  return ::poll(&handle, 1, 0) > 0 && (handle.revents & POLLHUP) != 0;
}

}  // namespace

void outlast_claim(const Queue& peer, int socket, const Overwritable& tiles) noexcept {
  const Time limit = from_now(kLongestClaim);
  while (const uint32_t claim = peer.claim.load(std::memory_order_seq_cst)) {
    const std::span tile = tiles[(claim - 1) % kCellsPerQueue];
    if (tile.empty() || has_gone(socket)) return;
    // It was stopped in mid-write, and may wake at any time.
    if (Clock::now() >= limit) return take_back_pages(tile);
    std::this_thread::sleep_for(100us);
  }
}

}  // namespace convoke::shm
